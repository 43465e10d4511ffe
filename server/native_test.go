package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

// runOn runs a graph on a thread to its end or its pause, and returns the thread's native path.
func (a api) runOn(thread, graph, members string) string {
	a.t.Helper()
	thread = "/threads/" + url.PathEscape(thread)
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':%q,'if_not_exists':'create',%s}`, graph, quoted(members))
	return "GET /fermata" + thread
}

func TestNativeLists(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		for _, id := range []string{"a", "b", "b%/1", "bé", "c"} {
			a.runOn(id, "steps", `'input':{}`)
		}
		a.runOn("b-pair", "pair", `'input':{'text':'both'}`)
		nested := a.runOn("nested", "nested", `'input':{'text':'deep'}`)

		a.do("GET /fermata/inbox", "").has("total", `2`).has("entries.*.thread.thread_id", `['nested','b-pair']`).
			has("entries.*.questions.*.question", `[['deep?'],['both?','both?']]`).has("entries.0.questions.0.path.*.node", `['sub','ask']`)
		a.do("GET /fermata/inbox?limit=1&offset=1", "").has("total", `2`).has("entries.*.thread.graph", `['pair']`)
		a.do("GET /fermata/inbox?graph=steps", "").has("entries", `[]`)
		a.do(nested, "").has("status", `'paused'`).has("questions", `1`)

		for query, want := range map[string]string{
			"limit=2":                  `['nested','b-pair'],'total':7`,
			"status=paused&graph=pair": `['b-pair'],'total':1`,
			"thread_id=a&thread_id=z":  `['a'],'total':1`,
			"prefix=b":                 `['b','b%/1','b-pair','bé'],'total':4`,
			"prefix=b&offset=3":        `['bé'],'total':4`,
			"prefix=b&status=paused":   `['b-pair'],'total':1`,
			"prefix=b%25":              `['b%/1'],'total':1`,
			"prefix=b%C3%A9":           `['bé'],'total':1`,
			"prefix=%01":               `[],'total':0`,
		} {
			page := a.do("GET /fermata/threads?"+query, "")
			got := wire.Raw(map[string]any{"ids": page.at("threads.*.thread_id"), "total": page.at("total")})
			equal(t, query, string(got), quoted(`{'ids':`+want+`}`))
		}
	})
}

func TestNativeHistoryAndDiff(t *testing.T) {
	onEachStore(t, server.Config{}, func(_ *testing.T, a api) {
		thread := a.runOn("t", "nested", `'input':{'big':18446744073709551615}`)
		a.do(thread+"/snapshot", "").has("status", `'paused'`).has("values.big", `18446744073709551615`).
			has("tasks.0.subgraphs.0.next", `['ask']`)
		first := a.do(thread+"/history", "").has("checkpoints.*.next", `[['sub'],['first']]`).at("checkpoints.1.id")
		inner := a.do(thread+"/history?subgraphs=true", "").has("checkpoints.*.graph", `['inner','inner','nested','nested']`).at("checkpoints.0.id")
		a.do(fmt.Sprint(thread, "/snapshot?checkpoint=", inner), "").has("values.log", `['first','inner-first']`)
		a.do(fmt.Sprint(thread, "/diff?to=", inner), "").has("changes", `[{'path':['log','1'],'after':'inner-first'}]`)
		a.do(fmt.Sprint(thread, "/diff?to=", first), "").has("from", `0`).has("changes", `[{'path':['big'],'after':18446744073709551615}]`)

		a.runOn("t", "nested", fmt.Sprintf(`'checkpoint_id':'%v','command':{'update':{'big':1}}`, first))
		const all = "/history?all_branches=true&limit=3"
		page := a.do(thread+all, "").has("checkpoints.*.source", `['step','fork','step']`).has("checkpoints.1.parent", "%v", first)
		a.do(fmt.Sprint(thread, all, "&before=", page.at("next")), "").has("checkpoints.*.source", `['input']`).has("next", `null`)
		a.do(fmt.Sprint(thread, "/diff?from=", page.at("checkpoints.2.id"), "&to=", page.at("checkpoints.0.id")), "").
			has("changes", `[{'path':['big'],'before':18446744073709551615,'after':1}]`)
	})
}

func TestNativeDiffAfterPruning(t *testing.T) {
	threads := stores.Memory(t).Open(t)
	a := inMemory(t, server.Config{Store: threads})
	thread := a.runOn("t", "steps", `'input':{}`)
	must(t, fermata.Prune(t.Context(), threads, "t", 1))
	only := a.do(thread+"/history", "").at("checkpoints.0.id")
	a.do(fmt.Sprint(thread, "/diff?to=", only), "").has("from", `0`).has("changes.*.after", `[['first','middle','last']]`)
}

func TestNativeTrace(t *testing.T) {
	a := inMemory(t, server.Config{})
	thread := a.runOn("t", "panic", `'input':{}`)
	a.runOn("t", "panic", `'input':null`)
	all := a.do(thread+"/trace", "").has("actions.*.attempt", `[1,1,2]`).has("runs.*.actions", `[2,1]`).has("runs.*.failed", `[1,1]`)
	a.do(thread+"/trace?outcome=failed&offset=1", "").has("total", `2`).has("actions.*.attempt", `[2]`)
	a.do(thread+"/trace?limit=1&run_id="+all.text("runs.0.run_id"), "").has("total", `2`).has("actions.*.name", `['first']`)
	for _, r := range []reply{all, a.do(thread+"/snapshot", "")} {
		if body := string(r.body); !strings.Contains(body, "oops") || strings.Contains(body, ".go:") {
			t.Errorf("want the panic without its stack, got %s", body)
		}
	}
}

func TestNativeRefusals(t *testing.T) {
	a := inMemory(t, server.Config{})
	thread := a.runOn("t", "steps", `'input':{}`)
	for _, request := range []string{
		"GET /fermata/threads?status=idle", "GET /fermata/threads?prefix=%00", "GET /fermata/inbox?limit=1001", "GET /fermata/inbox?offset=-1",
		thread + "/history?subgraphs=maybe", thread + "/diff", thread + "/trace?outcome=fine",
	} {
		a.try(request, "").refused(422, wire.CodeInvalid)
	}
	for _, request := range []string{
		"GET /fermata/graphs/none", "GET /fermata/threads/none/trace",
		thread + "/snapshot?checkpoint=x", thread + "/snapshot?checkpoint=999", thread + "/history?before=999", thread + "/diff?to=999",
	} {
		a.try(request, "").refused(404, wire.CodeNotFound)
	}
	a.do("GET /fermata/graphs/nested", "").has("nodes.2.subgraphs.*.name", `['inner']`).has("fields.0.kind", `'list'`)
}

// The check over every route sends no query, which these need.
func TestNativeQueriesStayWithTheirCaller(t *testing.T) {
	a := inMemory(t, server.Config{Authenticate: byHeader})
	ada, bob := a.with("User", "ada"), a.with("User", "bob")
	thread := ada.runOn("hers", "ask", `'input':{'text':'secret'}`)
	first := fmt.Sprint(ada.do(thread+"/history", "").at("checkpoints.1.id"))
	for _, request := range []string{thread + "/diff?to=" + first, thread + "/snapshot?checkpoint=" + first, thread + "/history"} {
		ada.do(request, "")
		bob.try(request, "").refused(404, wire.CodeNotFound)
	}
	for _, request := range []string{"GET /fermata/inbox?thread_id=hers", "GET /fermata/threads?thread_id=hers", "GET /fermata/threads?prefix=h"} {
		ada.do(request, "").has("total", `1`)
		bob.do(request, "").has("total", `0`)
	}
}

func TestInspectorPageNeedsNoKey(t *testing.T) {
	s := inMemory(t, server.Config{APIKeys: []string{"k"}}).server
	get := func(path, etag string) *httptest.ResponseRecorder {
		recorder, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
		request.Header.Set("If-None-Match", etag)
		s.ServeHTTP(recorder, request)
		return recorder
	}
	equal(t, "where / leads", get("/", "").Header().Get("Location"), "ui/")
	equal(t, "a missing file", get("/ui/none.js", "").Code, http.StatusNotFound)
	page := get("/ui/", "")
	html, _ := io.ReadAll(page.Body)
	if policy := page.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none';") ||
		strings.ContainsAny(strings.Replace(policy, "img-src 'self' data:", "", 1), "*:") || strings.Contains(policy, "unsafe") || !strings.Contains(string(html), "app.js") {
		t.Errorf("the page is %s under the policy %s", html, policy)
	}
	equal(t, "an unchanged page", get("/ui/", page.Header().Get("Etag")).Code, http.StatusNotModified)
}
