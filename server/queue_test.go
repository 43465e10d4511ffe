package server_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/pgproxy"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/runner"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

func TestVerbsInFermatasOwnWords(t *testing.T) {
	t.Parallel()
	a := inMemory(t, server.Config{})
	const runs = "POST /fermata/threads/t/runs?wait=true"
	a.try(runs, `{'verb':'continue'}`).refused(404, wire.CodeNotFound)
	keyed := a.with(wire.HeaderIdempotencyKey, "k")
	const first = `{'verb':'run','graph':'ask','values':{'log':'one'}}`
	asked := keyed.do(runs, first).has("status", `'succeeded'`).has("paused", `true`)
	keyed.do(runs, first).has("run_id", `%q`, asked.text("run_id"))
	a.do("GET /fermata/threads/t/runs/"+asked.text("run_id"), "").has("attempts", `1`).has("graph", `'ask'`)

	a.do(runs, `{'verb':'run'}`).has("status", `'failed'`).has("error.error", `'conflict'`)
	question := a.do("GET /fermata/threads/t/snapshot", "").text("questions.0.id")
	a.do(runs, `{'verb':'resume','answers':{%q:'yes'},'values':{'n':1},'break_before':['last']}`, question).has("paused", `true`)
	a.do(runs, `{'verb':'continue'}`).has("paused", `null`)
	a.do("GET /threads/t", "").has("values.log", `['one','first','ask','yes','last']`).has("values.n", `1`)

	a.do(runs, `{'verb':'fork','checkpoint':%s,'values':{'log':'forked'}}`, asked.at("checkpoint"))
	a.do("GET /threads/t", "").has("values.log", `['one','first','forked']`)
	a.do(runs, `{'verb':'replay','checkpoint':%s}`, asked.at("checkpoint"))
	a.do(runs, `{'verb':'run','abandon':true}`)
	a.do("GET /threads/t", "").has("values.log", `['one','first','first']`)

	for _, wrong := range []string{
		`{}`, `{'verb':'walk'}`, `{'verb':'resume'}`, `{'verb':'replay'}`, `{'verb':'run','checkpoint':1}`,
		`{'verb':'continue','values':{'n':1}}`, `{'verb':'run','answers':{'a':1}}`, `{'verb':'run','step_limit':-1}`,
	} {
		a.try(runs, wrong).refused(422, wire.CodeInvalid)
	}
	a.try(runs, `{'verb':'resume','answers':{'yes':true}}`).refused(409, wire.CodeUnknownInterrupt)
}

func TestAServerLimitsRunsByAKeyOfItsChoice(t *testing.T) {
	t.Parallel()
	a := inMemory(t, server.Config{KeyLimit: func(run server.Run) runner.KeyLimit {
		return runner.KeyLimit{Key: string(run.Context["site"]), Running: 1}
	}})
	const at = `{'assistant_id':'slow','context':{'site':%q}}`
	a.start("", at, "oslo")
	<-a.waiting
	second, other := a.start("", at, "oslo"), a.start("", at, "rome")
	<-a.waiting
	a.do("GET "+second, "").has("status", `'pending'`)
	a.do("GET "+other, "").has("status", `'running'`)
	close(a.proceed)
	a.do("GET "+second+"/join", "").has("log", `['first','wait','last']`)
}

func TestAServerAndARunnerShareAStore(t *testing.T) {
	t.Parallel()
	f, w := stores.SQLite(t), newWorld()
	r, err := runner.New(t.Context(), runner.Config{Store: f.Open(t), Graphs: w.graphs()})
	must(t, err)
	defer func() { must(t, r.Shutdown(t.Context())) }()
	run, err := r.Submit(t.Context(), runner.Request{Graph: "steps", Thread: "t", Command: runner.Input(map[string]int{"n": 1})})
	must(t, err)
	a := serve(t, f, w, server.Config{})
	a.do("GET /threads/t/runs/"+run.ID+"/join", "").has("n", `1`)
	must(t, r.Start())
	for range 3 {
		a.do("POST /threads/t/runs/wait", `{'assistant_id':'steps','input':{'n':1}}`)
	}
	a.do("GET /threads/t", "").has("values.n", `4`)
}

func TestAReceiverThatHangsDelaysNoOtherWebhook(t *testing.T) {
	t.Parallel()
	var hanging atomic.Int32
	release, delivered := make(chan struct{}), make(chan int32, 1)
	receivers := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/quick" {
			delivered <- hanging.Load()
			return
		}
		hanging.Add(1)
		<-release
	}))
	defer receivers.Close()
	defer close(release)
	a := inMemory(t, server.Config{Webhooks: []string{receivers.URL}})
	const stuck = 160
	for range stuck {
		a.do("POST /runs/wait", `{'assistant_id':'steps','webhook':'%s/stuck'}`, receivers.URL)
	}
	a.start("", `{'assistant_id':'steps','webhook':'%s/quick'}`, receivers.URL)
	if before := <-delivered; before >= stuck {
		t.Errorf("it came only after %d of the others had been tried", before)
	}
}

func TestADeletedThreadSendsNothingMoreAndLeavesNothing(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		tries := make(chan string, 100)
		failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(http.StatusBadGateway)
			tries <- r.URL.Path
		}))
		defer failing.Close()
		threads := f.Open(t)
		a := serve(t, f, newWorld(), server.Config{Store: threads, Webhooks: []string{failing.URL}, Options: fermata.Options{LeaseTTL: 2 * time.Second}})
		count := map[string]int{}
		run := func(thread string) {
			a.with(wire.HeaderIdempotencyKey, thread).do("POST /threads", `{'thread_id':%q,'ttl':{'ttl':60}}`, thread)
			a.do("POST /threads/"+thread+"/runs/crons", `{'assistant_id':'steps','schedule':'@yearly'}`)
			a.start("/threads/"+thread, `{'assistant_id':'steps','input':{'text':'secret'},'webhook':'%s/%s'}`, failing.URL, thread)
			for count["/"+thread] == 0 {
				count[<-tries]++
			}
		}
		run("gone-by-route")
		a.do("DELETE /threads/gone-by-route", "")
		run("gone-by-library")
		must(t, fermata.Delete(t.Context(), threads, "gone-by-library"))
		for run("kept"); count["/kept"] < 2; { // what was on its way by then has arrived
			count[<-tries]++
		}
		for count["/gone-by-route"], count["/gone-by-library"] = 0, 0; count["/kept"] < 4; {
			count[<-tries]++
		}
		equal(t, "later deliveries", count, map[string]int{"/kept": 4, "/gone-by-route": 0, "/gone-by-library": 0})

		const left = `SELECT (SELECT count(*) FROM @fermata_runs WHERE thread LIKE 'gone%')
			+ (SELECT count(*) FROM @fermata_run_events WHERE run NOT IN (SELECT id FROM @fermata_runs))
			+ (SELECT count(*) FROM @fermata_server_records WHERE parent LIKE 'gone%' OR id LIKE 'gone%')`
		var rows int
		switch s := threads.(type) {
		case *sqlite.Store:
			must(t, s.DB().QueryRowContext(t.Context(), strings.ReplaceAll(left, "@", "")).Scan(&rows))
		case *postgres.Store:
			must(t, s.Pool().QueryRow(t.Context(), strings.ReplaceAll(left, "@", s.Schema()+".")).Scan(&rows))
		}
		equal(t, "rows that are left", rows, 0)
	})
}

func TestADatabaseThatTakesNoWritesGives503(t *testing.T) {
	t.Parallel()
	f := stores.Postgres(t)
	proxy, err := pgproxy.Start(f.URL)
	must(t, err)
	t.Cleanup(func() { must(t, proxy.Close()) })
	f.URL = proxy.URL
	a := serve(t, f, newWorld(), server.Config{})
	thread := a.thread()
	proxy.Demote()
	eventually(t, "reads work again", func() bool { return a.try("GET "+thread, "").status == http.StatusOK })
	for request, body := range map[string]string{
		"GET /ready": "", "POST /threads": "", "POST /assistants": `{'graph_id':'steps'}`, "POST " + thread + "/runs": `{'assistant_id':'steps'}`,
	} {
		a.try(request, body).refused(503, wire.CodeUnavailable)
	}
}

// The first release's queue kept all in the server's records. These are rows as it wrote
// them, at a moment when its process died with a run half done and a webhook unsent.
func TestWorkThatTheFirstReleaseLeftIsCarriedOn(t *testing.T) {
	t.Parallel()
	url, received := receiver(t, "secret")
	f, w, config := stores.SQLite(t), newWorld(), server.Config{Webhooks: []string{url}, WebhookSecret: "secret"}
	serve(t, f, w, config).abandon()
	threads := f.Open(t).(*sqlite.Store)
	interrupted, stop := context.WithCancel(t.Context())
	go func() { <-w.waiting; stop() }()
	_, _ = w.graph("slow").Thread(threads, "t").With(fermata.Options{RunID: "begun"}).
		Run(interrupted, func(v *fermata.Values) { (*v)["log"] = []byte(`"one"`) })

	const run = `{'id':%q,'thread':'t','graph':'slow','caller':{'admin':true},'phase':%q,'attempt':%d,'created':'2026-01-01T00:00:0%dZ',
		'updated':'2026-01-01T00:00:09Z','request':{'assistant_id':'slow','input':{'log':%q},'stream_mode':['updates'],'multitask_strategy':'enqueue'}}`
	for _, row := range [][4]any{
		{"run", "passed", "waiting", fmt.Sprintf(run, "passed", "waiting", 0, 1, "two")},
		{"run", "begun", "running", fmt.Sprintf(run, "begun", "running", 1, 2, "one")},
		{"lane", "t", "running", `{'thread':'t','active':'begun','waiting':[{'run':'passed'}]}`},
		{"worker", "w", nil, `{'id':'w'}`},
		{"webhook", "hook", nil, fmt.Sprintf(`{'id':'hook','url':%q,'body':{'thread_id':'t','status':'success'},'attempts':1,'due':'2026-01-01T00:00:00Z'}`, url)},
	} {
		_, err := threads.DB().ExecContext(t.Context(), "INSERT INTO fermata_server_records (kind, id, state, created, version, data) VALUES (?, ?, ?, 0, 1, ?)",
			row[0], row[1], row[2], []byte(quoted(row[3].(string))))
		must(t, err)
	}
	_, err := threads.DB().ExecContext(t.Context(), `INSERT INTO fermata_server_events VALUES ('begun', 0, 'updates', CAST('{"first":{}}' AS blob))`)
	must(t, err)

	close(w.proceed)
	a := serve(t, f, w, config)
	a.do("GET /threads/t/runs/passed/join", "").has("log", `['one','first','wait','last','two','first','wait','last']`)
	events := a.with(wire.HeaderLastEventID, "-1").stream("GET /threads/t/runs/begun/stream", "").until("end")
	equal(t, "events", events.names(), "updates metadata updates updates end")
	equal(t, "the webhook's ID", (<-received).header.Get("Webhook-Id"), "hook")
	var rows int
	must(t, threads.DB().QueryRowContext(t.Context(), `SELECT (SELECT count(*) FROM fermata_server_events)
		+ (SELECT count(*) FROM fermata_server_records WHERE kind NOT LIKE 'assistant%')`).Scan(&rows))
	equal(t, "old rows", rows, 0)
}
