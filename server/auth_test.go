package server_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

// byHeader believes the header User.
func byHeader(r *http.Request) (server.Caller, error) {
	switch user := r.Header.Get("User"); user {
	case "":
		return server.Caller{}, errors.New("no user")
	case "nameless":
		return server.Caller{}, nil
	default:
		return server.Caller{ID: user, Admin: user == "root"}, nil
	}
}

func TestEveryRouteNeedsCredentials(t *testing.T) {
	a := inMemory(t, server.Config{APIKeys: []string{"sesame\n"}, Authenticate: byHeader})
	for _, operation := range openAPISpec().operations() {
		r := a.with(wire.HeaderAPIKey, "wrong").try(pathParameters.ReplaceAllString(operation, "x"), "")
		if public := operation == "GET /ok" || operation == "GET /ready"; public != (r.status != http.StatusUnauthorized) {
			t.Errorf("%s: %d %s", operation, r.status, r.body)
		}
	}
	a.try("GET /info", "").refused(401, wire.CodeUnauthorized)
	a.with("User", "nameless").try("GET /info", "").refused(401, wire.CodeUnauthorized)
	a.with(wire.HeaderAPIKey, "sesame").do("GET /info", "").has("server", `'fermata'`)
	a.with("Authorization", "bearer sesame").do("GET /info", "")
}

// holdings are one caller's things. Each has the word "secret" in it.
type holdings struct {
	ids  *strings.Replacer
	body string
	// look reads them all.
	look func() string
}

func makeHoldings(a api) holdings {
	const labelled = `'metadata':{'note':'secret'}`
	assistant := a.do("POST /assistants", `{'graph_id':'nested','name':'secret',`+labelled+`}`).text("assistant_id")
	id := a.do("POST /threads", `{`+labelled+`}`).text("thread_id")
	thread, run := "/threads/"+id, `{'assistant_id':'`+assistant+`','input':{'text':'secret'},`+labelled
	paused := a.do("POST "+thread+"/runs", run+`}`).text("run_id")
	question := a.do("GET /runs/"+paused+"/join", "").text("__interrupt__.0.id")
	pending := a.do("POST "+thread+"/runs", run+`,'after_seconds':3600}`).text("run_id")
	cron := a.do("POST "+thread+"/runs/crons", run+`,'schedule':'@yearly'}`).text("cron_id")
	a.do("PUT /store/items", `{'namespace':['notes'],'key':'k','value':{'note':'secret'}}`)
	a.do("PUT /store/items", `{'namespace':['notes','secret'],'key':'k','value':{}}`)
	return holdings{
		ids: strings.NewReplacer("{thread_id}", id, "{run_id}", paused, "{assistant_id}", assistant, "{cron_id}", cron,
			"{checkpoint_id}", a.do("GET "+thread+"/state", "").text("checkpoint.checkpoint_id"), "{namespace}", "sub", "{graph_id}", "nested"),
		// One body serves every route, as each ignores the members that it does not know.
		body: `{'assistant_id':'nested','graph_id':'nested','thread_id':'` + id + `','thread_ids':['` + id + `'],'run_ids':['` + pending + `'],
			'if_exists':'do_nothing','if_not_exists':'create','input':{},'version':1,'keep':1,'schedule':'@yearly','enabled':false,'namespace':['notes'],'key':'k','value':{},
			'id':1,'method':'input.respond','params':{'interrupt_id':'` + question + `','response':'yes'},'channels':['values','input']}`,
		look: func() (all string) {
			for _, request := range []string{
				"POST /threads/search", "GET " + thread + "/history", "GET " + thread + "/runs", "POST /runs/crons/search",
				"POST /assistants/search", "POST /store/items/search",
			} {
				all += string(a.do(request, "").body)
			}
			return all
		},
	}
}

// peek returns what a request is sent, giving a stream that stays open a moment to show something.
func (a api) peek(request, body string) (status int, text string) {
	a.t.Helper()
	ctx, cancel := context.WithCancel(a.t.Context())
	defer cancel()
	response, err := a.with(wire.HeaderLastEventID, "-1").send(ctx, request, "%s", quoted(body))
	must(a.t, err)
	defer response.Body.Close()
	if response.Header.Get("Content-Type") == "text/event-stream" {
		defer time.AfterFunc(100*time.Millisecond, cancel).Stop()
	}
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

func TestNoRouteReachesAnotherCallersData(t *testing.T) {
	const query = "?namespace=notes&key=k"
	onEachStore(t, server.Config{Authenticate: byHeader}, func(t *testing.T, a api) {
		ada, bob := a.with("User", "ada"), a.with("User", "*") // which a namespace query takes for any label
		hers := makeHoldings(ada)
		before, shown := hers.look(), 0
		for _, operation := range openAPISpec().operations() {
			request := hers.ids.Replace(operation) + query
			for _, body := range []string{hers.body, `{}`, `{'status':'all'}`, `{'namespace_prefix':['callers','ada'],'prefix':['*']}`} {
				status, text := bob.peek(request, body)
				if strings.Contains(text, "secret") || status >= 500 {
					t.Errorf("%s with %.30s: %d %s", operation, body, status, text)
				}
			}
			if strings.HasPrefix(operation, "GET") || strings.HasSuffix(operation, "/search") {
				if _, text := ada.peek(request, `{}`); strings.Contains(text, "secret") {
					shown++
				}
			}
		}
		equal(t, "her data", hers.look(), before)
		if shown < 15 {
			t.Errorf("only %d routes showed the owner her data, so the check proves little", shown)
		}

		assistant := hers.ids.Replace("{assistant_id}")
		bob.try("POST /runs", `{'assistant_id':%q}`, assistant).refused(404, wire.CodeNotFound)
		bob.try("POST /assistants", `{'graph_id':'ask','assistant_id':%q,'if_exists':'do_nothing'}`, assistant).refused(409, wire.CodeExists)
		bob.try("PATCH /assistants/nested", `{'name':'mine'}`).refused(403, wire.CodeForbidden)
		bob.try("POST /threads", `{'metadata':{'fermata:owner':'ada'}}`).refused(422, wire.CodeInvalid)
		bob.try("PATCH "+bob.thread(), `{'metadata':{'fermata:owner':'ada'}}`).refused(422, wire.CodeInvalid)
		bob.do("POST /threads/count", `{'metadata':{'note':'secret'}}`).has("", `0`)
		hersByKey := ada.with(wire.HeaderIdempotencyKey, "k").do("POST /runs", `{'assistant_id':'steps'}`).text("run_id")
		if bob.with(wire.HeaderIdempotencyKey, "k").do("POST /runs", `{'assistant_id':'steps'}`).text("run_id") == hersByKey {
			t.Error("two callers share an idempotency key")
		}
		if ada.with(wire.HeaderIdempotencyKey, "k").thread() == bob.with(wire.HeaderIdempotencyKey, "k").thread() {
			t.Error("two callers share a receipt")
		}
		graphs := uuid.NewSHA1(uuid.NameSpaceURL, []byte("a graph that is yet to be deployed"))
		bob.try("POST /assistants", `{'graph_id':'ask','assistant_id':%q}`, graphs).refused(422, wire.CodeInvalid)

		root := a.with("User", "root")
		root.do(hers.ids.Replace("GET /threads/{thread_id}"), "").has("metadata.note", `'secret'`)
		root.do("GET /store/items?namespace=callers.ada.notes&key=k", "").has("value.note", `'secret'`)
		a.with("User", "a@b.c").do("PUT /store/items", `{'namespace':['notes'],'key':'k','value':{'note':'dotted'}}`)
		root.do("GET /store/items?namespace=callers.a@b%252Ec.notes&key=k", "").has("value.note", `'dotted'`)
	})
}

func TestNothingOfACallersReachesAThreadThatAnotherHasMadeUnderItsID(t *testing.T) {
	t.Parallel()
	s := memory.New()
	a := inMemory(t, server.Config{Store: s, Authenticate: byHeader})
	ada, bob := a.with("User", "ada"), a.with("User", "bob")
	use := func(caller api, text string) {
		caller.stream("POST /threads/t/runs/stream", `{'assistant_id':'steps','if_not_exists':'create','input':{'text':%q}}`, text).until("end")
	}
	remove := func(caller api) { caller.do("DELETE /threads/t", "") }

	ada.do("POST /threads", `{'thread_id':'t'}`)
	stream := ada.stream("GET /threads/t/stream", "")
	remove(ada)
	use(bob, "secret")
	remove(bob)
	use(ada, "mine")
	for event := (sseEvent{}); !strings.Contains(string(event.body), "mine"); {
		var err error
		if event, err = stream.next(); err != nil || strings.Contains(string(event.body), "secret") {
			t.Fatalf("she was sent %s (%v)", event.body, err)
		}
	}

	// A run outlives a thread that is deleted behind the server's back, on a store with no trigger.
	ada.do("POST /threads", `{'thread_id':'u'}`)
	late := ada.start("/threads/u", `{'assistant_id':'steps','input':{'text':'hers'},'after_seconds':1}`)
	must(t, fermata.Delete(t.Context(), s, "u"))
	bob.do("POST /threads", `{'thread_id':'u'}`)
	ada.try("GET "+late+"/join", "")
	bob.do("GET /threads/u/state", "").has("values.text", "null")
}

func TestPagesCannotDriveALocalServer(t *testing.T) {
	a := inMemory(t, server.Config{})
	for name, value := range map[string]string{"Host": "pages.example.com", "Origin": "https://pages.example.com", "Sec-Fetch-Site": "cross-site"} {
		for _, request := range []string{"POST /threads", "GET /info", "OPTIONS /threads"} {
			r := a.with(name, value).try(request, "").refused(403, wire.CodeForbidden)
			equal(t, "CORS", r.header.Get("Access-Control-Allow-Origin"), "")
		}
	}
	a.with("Origin", "null").try("POST /threads", "").refused(403, wire.CodeForbidden)
	a.with("Origin", a.url).do("POST /threads/count", "").has("", `0`)
	a.with("Host", "LOCALHOST:2024").do("GET /info", "")
	a.with("Sec-Fetch-Site", "cross-site").with("Sec-Fetch-Dest", "document").do("GET /info", "")
}

func TestAllowedOriginsAndHosts(t *testing.T) {
	a := inMemory(t, server.Config{Origins: []string{"https://App.example.com/"}, Hosts: []string{"api.example.com"}, APIKeys: []string{"k"}})
	page := a.with("Origin", "https://app.example.com").with("Host", "api.example.com:443")
	preflight := page.with("Access-Control-Request-Method", "PATCH").with("Access-Control-Request-Headers", "x-api-key").do("OPTIONS /threads/t", "")
	equal(t, "allowed headers", preflight.header.Get("Access-Control-Allow-Headers"), "x-api-key")
	page = page.with(wire.HeaderAPIKey, "k")
	equal(t, "exposed headers", page.do("POST /threads", "").header.Get("Access-Control-Expose-Headers"),
		"Content-Location, Location, X-Pagination-Total, X-Pagination-Next")
	page.with("Origin", "https://other.example.com").try("POST /threads", "").refused(403, wire.CodeForbidden)
	page.with("Host", "other.example.com").try("POST /threads", "").refused(403, wire.CodeForbidden)
}

func TestOnlyLoopbackWithoutAuthentication(t *testing.T) {
	open := inMemory(t, server.Config{}).server
	if _, err := open.Listen(":0"); err == nil || !strings.Contains(err.Error(), "only on loopback") {
		t.Fatalf("listening on every address gave %v", err)
	}
	listener, err := open.Listen("0")
	must(t, err)
	must(t, listener.Close())
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		t.Errorf("a bare port means %v", listener.Addr())
	}

	// The handler checks too, for those who listen by themselves. No socket is opened here.
	arrived := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})
	for s, want := range map[*server.Server]int{open: 403, inMemory(t, server.Config{Insecure: true}).server: 200} {
		recorder := httptest.NewRecorder()
		s.ServeHTTP(recorder, httptest.NewRequestWithContext(arrived, http.MethodGet, "http://localhost/info", nil))
		equal(t, "status", recorder.Code, want)
	}
}

func TestConfigIsChecked(t *testing.T) {
	for want, config := range map[string]server.Config{
		"no Store":    {},
		"two graphs":  {Store: memory.New(), Graphs: append(newWorld().graphs(), newWorld().graph("ask"))},
		"compiled":    {Store: memory.New(), Graphs: []fermata.AnyGraph{(*fermata.Graph[flow])(nil)}},
		"APIKeys":     {Store: memory.New(), APIKeys: []string{" "}},
		"origin":      {Store: memory.New(), Origins: []string{"app.example.com"}},
		"webhook":     {Store: memory.New(), Webhooks: []string{"hooks.example.com"}},
		"is negative": {Store: memory.New(), Limits: server.Limits{Depth: -1}},
	} {
		if _, err := server.New(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}
