package server_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/postgres"
)

// onReplicas runs a test against three servers that share a store.
func onReplicas(t *testing.T, config server.Config, test func(t *testing.T, a, b, c api)) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		w := newWorld()
		test(t, serve(t, f, w, config), serve(t, f, w, config), serve(t, f, w, config))
	})
}

func TestAnyReplicaStreamsAndCancels(t *testing.T) {
	onReplicas(t, server.Config{}, func(_ *testing.T, a, b, c api) {
		for _, other := range []api{b, c} { // the run is executed by at most one of them
			run := a.start(a.thread(), `{'assistant_id':'slow','stream_mode':'updates'}`)
			stream := other.stream("GET "+run+"/stream", "")
			stream.until("updates")
			<-a.waiting
			other.do("POST "+run+"/cancel", "")
			stream.until("end").named("end").has("0.status", `'interrupted'`)
		}
	})
}

// receiver is the far end of webhooks. It fails the first one.
func receiver(t *testing.T, secret string) (url string, received chan reply) {
	received = make(chan reply, 10)
	var calls atomic.Int32
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if err := server.VerifyWebhook(secret, r.Header, body); err != nil || server.VerifyWebhook(secret, r.Header, append(body, ' ')) == nil {
			t.Errorf("the signature does not stand for the body: %v", err)
		}
		if r.URL.Path != "/hooks" {
			t.Error("a redirect was followed")
		}
		if calls.Add(1) == 1 {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
			return
		}
		received <- reply{t: t, header: r.Header, body: body}
	}))
	t.Cleanup(web.Close)
	return web.URL + "/hooks", received
}

func TestADeadlineFiresOnceAndWebhooksTellOfIt(t *testing.T) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		url, received := receiver(t, "secret")
		w, config := newWorld(), server.Config{Webhooks: []string{url}, WebhookSecret: "secret"}
		replicas := []api{serve(t, f, w, config), serve(t, f, w, config), serve(t, f, w, config)}
		a := replicas[0]
		thread := a.thread()
		a.start(thread, `{'assistant_id':'hurry','webhook':%q}`, url)

		paused, ended := <-received, <-received
		if paused.text("interrupts.0.id") == "" { // the first was tried twice
			paused, ended = ended, paused
		}
		paused.has("interrupts.0.response_schema", `{'type':'string'}`).has("interrupts.0.default", `'too late'`).has("status", `'success'`)
		ended.has("values.log", `['first','ask','too late','last']`).has("interrupts", `[]`)
		a.do("GET "+thread+"/runs", "").has("*.status", `['success','success']`)
		for _, replica := range replicas {
			must(t, replica.server.Shutdown(t.Context()))
		}
		equal(t, "entries and further webhooks", []int{w.entered("ask"), len(received)}, []int{2, 0})
	})
}

func TestACronFiresOnce(t *testing.T) {
	onReplicas(t, server.Config{}, func(t *testing.T, a, b, c api) {
		thread := a.thread()
		// The schedule names one second, and the cron ends before it comes again.
		at := time.Now().Add(3 * time.Second).UTC()
		cron := a.do("POST "+thread+"/runs/crons", `{'assistant_id':'steps','input':{'n':1},'schedule':'%d * * * * *','end_time':%q}`,
			at.Second(), at.Add(time.Second).Format(time.RFC3339))
		eventually(t, "the cron ends", func() bool { return b.do("POST /runs/crons/search", "").at("0.next_run_date") == nil })
		run := c.do("GET "+thread+"/runs", "").has("*.metadata.cron_id", `[%q]`, cron.text("cron_id")).text("0.run_id")
		c.do("GET /runs/"+run+"/join", "").has("n", `1`)
		for _, replica := range []api{a, b, c} {
			must(t, replica.server.Shutdown(t.Context()))
		}
		equal(t, "entries", a.entered("first"), 1)
	})
}

func TestCrons(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		created := a.do("POST /runs/crons", `{'assistant_id':'steps','input':{'n':1},'schedule':'30 9 1 JAN *','timezone':'Asia/Tokyo','metadata':{'a':1}}`)
		if next := created.text("next_run_date"); !strings.HasSuffix(next, "-01-01T00:30:00Z") {
			t.Errorf("the next run is at %s", next)
		}
		cron := "/runs/crons/" + created.text("cron_id")
		a.do("PATCH "+cron, `{'enabled':false,'metadata':{'b':2},'context':{'c':3}}`).has("next_run_date", `null`).
			has("metadata", `{'a':1,'b':2}`).has("payload.input", `{'n':1}`).has("payload.context", `{'c':3}`)
		a.do("POST /runs/crons/count", `{'assistant_id':'steps','enabled':false}`).has("", `1`)
		for _, wrong := range []string{`'schedule':'often'`, `'schedule':'0 0 31 2 *'`, `'schedule':'TZ=UTC'`, `'timezone':'Mars'`} {
			a.try("PATCH "+cron, `{`+wrong+`}`).refused(422, wire.CodeInvalid)
		}
		a.do("DELETE "+cron, "")
		a.try("DELETE "+cron, "").refused(404, wire.CodeNotFound)
	})
}

// counter counts the log's lines that have a text.
type counter struct {
	text string
	atomic.Int32
}

func (c *counter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), c.text) {
		c.Add(1)
	}
	return len(line), nil
}

func TestAThreadExpiresOnce(t *testing.T) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		deletions := &counter{text: "thread=brief"}
		w, config := newWorld(), server.Config{ThreadTTL: time.Second, Logger: slog.New(slog.NewTextHandler(deletions, nil))}
		a, _, _ := serve(t, f, w, config), serve(t, f, w, config), serve(t, f, w, config)
		a.start("/threads/busy", `{'assistant_id':'slow','if_not_exists':'create'}`)
		<-a.waiting
		a.do("POST /threads", `{'thread_id':'lasting','ttl':{'ttl':60,'strategy':'delete'}}`)
		a.do("POST /threads", `{'thread_id':'brief'}`)
		eventually(t, "the thread expires", func() bool { return a.try("GET /threads/brief", "").status == 404 })
		a.do("POST /threads/search", "").has("*.thread_id", `['lasting','busy']`)
		a.proceed <- struct{}{}
		eventually(t, "the other expires", func() bool { return a.try("GET /threads/busy", "").status == 404 })
		equal(t, "deletions", deletions.Load(), 1)
	})
}

func TestShutdownWaitsForRuns(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		stream := a.stream("POST /runs/stream", `{'assistant_id':'slow'}`)
		<-a.waiting
		a.do("GET /ready", "")
		done := make(chan error)
		go func() { done <- a.server.Shutdown(t.Context()) }()
		eventually(t, "the server is not ready", func() bool { return a.try("GET /ready", "").status == 503 })
		a.try("POST /runs", `{'assistant_id':'steps'}`).refused(503, wire.CodeUnavailable)
		a.proceed <- struct{}{}
		stream.until("end").named("end").has("0.status", `'success'`)
		must(t, <-done)
	})
}

func TestShutdownHandsOverWhatIsLeft(t *testing.T) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		w := newWorld()
		// No lease runs out in this test: the next server is told, and need not wait.
		config := server.Config{Options: fermata.Options{LeaseTTL: time.Hour}}
		a := serve(t, f, w, config)
		thread := a.thread()
		stream := a.stream("POST "+thread+"/runs/stream", `{'assistant_id':'slow','input':{'log':'one'},'interrupt_before':'last','on_disconnect':'cancel'}`)
		queued := a.start(thread, `{'assistant_id':'slow'}`)
		<-w.waiting
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if err := a.server.Shutdown(ended); !errors.Is(err, context.Canceled) {
			t.Fatalf("Shutdown gave %v", err)
		}
		if _, err := io.Copy(io.Discard, stream.lines); err == nil {
			t.Error("the stream ended as if it were whole, so a client would not reconnect")
		}

		b := serve(t, f, w, config)
		w.proceed <- struct{}{}
		b.do("GET "+stream.response.Header.Get("Content-Location")+"/join", "").has("log", `['one','first','wait']`)
		b.do("GET "+queued+"/join", "").has("log", `['one','first','wait','last']`)
		equal(t, "entries", w.entered("first"), 1)
	})
}

func TestAServerWithNoGraphsStrandsNoRun(t *testing.T) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		w := newWorld()
		a := serve(t, f, w, server.Config{Limits: server.Limits{Running: 1}})
		viewer := serve(t, f, w, server.Config{Graphs: []fermata.AnyGraph{}})
		a.start("", `{'assistant_id':'slow'}`)
		<-w.waiting
		thread := a.thread()
		first, second := a.start(thread, `{'assistant_id':'slow'}`), a.start(thread, `{'assistant_id':'slow'}`)
		viewer.do("POST "+first+"/cancel", "") // which makes it the second's turn
		w.proceed <- struct{}{}
		w.proceed <- struct{}{}
		viewer.do("GET "+second+"/join", "").has("log", `['first','wait','last']`)
	})
}

func TestARunOutlivesARestartOfPostgres(t *testing.T) {
	t.Parallel()
	database := testenv.StartPostgres(t)
	threads, err := postgres.Open(t.Context(), database.URL, postgres.Config{})
	must(t, err)
	t.Cleanup(func() { must(t, threads.Close()) })
	a := serve(t, stores.Memory(t), newWorld(), server.Config{Store: threads, Options: fermata.Options{Durability: fermata.Sync, LeaseTTL: 3 * time.Second}})
	thread := a.thread()
	a.start(thread, `{'assistant_id':'slow','input':{}}`)
	queued := a.start(thread, `{'assistant_id':'slow','input':{}}`)
	<-a.waiting
	database.Stop(t)
	a.try("GET /ready", "").refused(503, wire.CodeUnavailable)
	close(a.proceed)
	database.Start(t)
	eventually(t, "both runs have ended", func() bool { return a.try("GET "+queued, "").text("status") == wire.RunSuccess })
	eventually(t, "the thread can be read", func() bool { return a.try("GET "+thread, "").status == http.StatusOK })
	a.do("GET "+queued+"/join", "").has("log", `['first','wait','last','first','wait','last']`)
	equal(t, "entries", a.entered("first"), 2)
}

func TestReplicasBehindAPooler(t *testing.T) {
	t.Parallel()
	url, schema, w := testenv.PgBouncer(t, testenv.Postgres(t)), testenv.Schema(t), newWorld()
	replica := func() api {
		threads, err := postgres.Open(t.Context(), url, postgres.Config{Schema: schema})
		must(t, err)
		t.Cleanup(func() { must(t, threads.Close()) })
		return serve(t, stores.Memory(t), w, server.Config{Store: threads})
	}
	a, b := replica(), replica()
	run := a.start(a.thread(), `{'assistant_id':'slow'}`)
	<-w.waiting
	b.do("POST "+run+"/cancel?wait=true", "")
	equal(t, "events", len(b.stream("POST /runs/stream", `{'assistant_id':'burst','stream_mode':'custom'}`).until("end")), 202)
}
