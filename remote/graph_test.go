package remote_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func threadOn(c served, nodes ...string) *fermata.Thread[order] {
	return parentOf(c.Client, "shop", nodes...).Thread(memory.New(), "t")
}

func TestAPauseInARemoteGraphResumesThere(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		s, parents := new(shop), stores.SQLite(t)
		var c served
		restart := func() *fermata.Thread[order] {
			c = serve(t, server.Config{Store: f.Open(t), Graphs: graphs{s.selling(asking("size?", "ship?"))}})
			return parentOf(c.Client, "shop", "buy").Thread(parents.Open(t), "t")
		}
		paused := must(restart().Run(t.Context(), func(o *order) { o.Item = "tea"; o.Log.Append("hello") }))
		equal(t, "status", paused.Status, fermata.StatusPaused)
		equal(t, "questions", open(paused), []string{"buy/confirm size?"})
		equal(t, "schema", string(paused.Interrupts[0].Schema), `{"type":"string"}`)
		c.stop()

		thread := restart()
		_, err := answer(t, thread, "buy/confirm size?", 7)
		is(t, err, fermata.ErrInvalidAnswer)
		must(answer(t, thread, "buy/confirm size?", "L"))
		done := must(answer(t, thread, "buy/confirm ship?", "yes"))
		equal(t, "log", done.State.Log.Slice(), []string{"hello", "quoted tea", "size? L", "ship? yes"})
		equal(t, "entries", s.entries, map[string]int{"quote": 1, "confirm": 3})
		remoteThread, _ := onlyThread(t, c.Client)
		equal(t, "remote status", remoteThread.Status, remote.ThreadIdle)
	})
}

func TestTwoRemoteNodesOnOneThread(t *testing.T) {
	t.Parallel()
	s := new(shop)
	thread := threadOn(serveShop(t, s.selling(asking("size?"))), "left", "right")
	equal(t, "questions", open(must(thread.Run(t.Context(), ordering("tea")))), []string{"left/confirm size?", "right/confirm size?"})
	equal(t, "questions", open(must(answer(t, thread, "right/confirm size?", "S"))), []string{"left/confirm size?"})
	done := must(answer(t, thread, "left/confirm size?", "L"))
	equal(t, "log", done.State.Log.Slice(), []string{"quoted tea", "size? L", "quoted tea", "size? S"})
	equal(t, "sum", done.State.N.Value(), 2)
	equal(t, "entries", s.entries, map[string]int{"quote": 2, "confirm": 4})
}

func TestRemoteQuestionsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	b := fermata.NewBuilder[order]("shop")
	worker := fermata.NewWorker(b, "ask", func(ctx context.Context, o *order, item string) error { return asking(item)(ctx, o) })
	worker.FanOut(fermata.Start, func(*order) []string { return strings.Split("zyxwvutsrqpo", "") })
	local := must(b.Compile())
	far := must(remote.NewGraph[order](serveShop(t, local).Client, remote.GraphConfig{Assistant: "shop"}))
	got, want := must(far.Thread(memory.New(), "t").Run(t.Context(), nil)), must(local.Thread(memory.New(), "t").Run(t.Context(), nil))
	equal(t, "questions", open(got), open(want))
}

func TestAnswersArriveOnceOverABadNetwork(t *testing.T) {
	t.Parallel()
	s := new(shop)
	thread := threadOn(serveShop(t, s.selling(asking("more?", "more?")), loseEveryOtherReply(), cutStreams), "buy")
	must(thread.Run(t.Context(), ordering("tea")))
	must(answer(t, thread, "buy/confirm more?", "yes"))
	equal(t, "log", must(answer(t, thread, "buy/confirm more?", "no")).State.Log.Slice(), []string{"quoted tea", "more? yes", "more? no"})
	equal(t, "entries", s.entries, map[string]int{"quote": 1, "confirm": 3})
}

func TestAnswerOutlastsAServerThatIsDown(t *testing.T) {
	t.Parallel()
	s, remotes, parents := new(shop), memory.New(), memory.New()
	config := server.Config{Store: remotes, Graphs: graphs{s.selling(asking("size?"))}}
	var down atomic.Bool
	c := serve(t, config, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
	thread := parentOf(must(remote.NewClient(remote.Config{URL: c.url, Attempts: 1})), "shop", "buy").Thread(parents, "t")
	must(thread.Run(t.Context(), ordering("tea")))
	down.Store(true)
	failed, _ := answer(t, thread, "buy/confirm size?", "L")
	equal(t, "status", failed.Status, fermata.StatusFailed)
	down.Store(false)
	equal(t, "log", must(thread.Continue(t.Context())).State.Log.Slice(), []string{"quoted tea", "size? L"})
}

func TestRemoteFailureBesideAQuestion(t *testing.T) {
	t.Parallel()
	s, b := new(shop), fermata.NewBuilder[order]("shop")
	b.Node("ask", asking("size?"))
	b.Node("stock", func(context.Context, *order) error {
		if s.enter("stock") == 1 {
			return errors.New("out of stock")
		}
		return nil
	})
	b.Edge(fermata.Start, "ask")
	b.Edge(fermata.Start, "stock")
	thread := threadOn(serveShop(t, must(b.Compile())), "buy")
	failed, err := thread.Run(t.Context(), nil)
	if e, ok := errors.AsType[*remote.Error](err); !ok || e.Node != "stock" || errors.Is(err, fermata.ErrRefused) {
		t.Fatalf("got %v, want the failure of the remote node", err)
	}
	equal(t, "status", failed.Status, fermata.StatusFailed)
	equal(t, "status", must(answer(t, thread, "buy/ask size?", "L")).Status, fermata.StatusDone)
	equal(t, "entries", s.count("stock"), 2)
}

// The verb was accepted, so its error must not say that nothing changed.
func TestRemoteRefusalIsTheNodesFailure(t *testing.T) {
	t.Parallel()
	c := serveShop(t, new(shop).selling(asking()))
	_, err := parentOf(c.Client, "typo", "buy").Thread(memory.New(), "t").Run(t.Context(), nil)
	if e, ok := errors.AsType[*remote.Error](err); !ok || e.Status != http.StatusNotFound || errors.Is(err, fermata.ErrRefused) {
		t.Fatalf("got %v, want a failure that holds the server's refusal", err)
	}
	type stranger struct{ Name string }
	_, err = must(remote.NewGraph[stranger](c.Client, remote.GraphConfig{Assistant: "shop"})).Invoke(t.Context(), nil)
	if err == nil || !strings.Contains(err.Error(), "shares no field") {
		t.Fatalf("got %v, want to hear that the states share no field", err)
	}
}

func TestOptionsReachARemoteGraph(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]fermata.Options{
		"before": {BreakBefore: []string{"buy/confirm"}},
		"after":  {BreakAfter: []string{"buy/*"}},
		"limit":  {StepLimit: 1},
	} {
		s := new(shop)
		thread := threadOn(serveShop(t, s.selling(asking())), "buy").With(options)
		stopped, err := thread.Run(t.Context(), nil)
		if name == "limit" {
			is(t, err, fermata.ErrStepLimit)
		} else {
			equal(t, name, stopped.Status, fermata.StatusStopped)
		}
		equal(t, name, s.entries, map[string]int{"quote": 1})
		equal(t, name, must(thread.Continue(t.Context())).Status, fermata.StatusDone)
		equal(t, name, s.entries, map[string]int{"quote": 1, "confirm": 1})
	}
}

func TestRemoteGraphHandsOff(t *testing.T) {
	t.Parallel()
	c := serveShop(t, new(shop).selling(func(ctx context.Context, _ *order) error { return fermata.GotoParent(ctx, "refund") }))
	b := fermata.NewBuilder[order]("parent")
	b.Subgraph("buy", must(remote.NewGraph[order](c.Client, remote.GraphConfig{Assistant: "shop"})))
	b.Node("refund", func(_ context.Context, o *order) error { o.Log.Append("refunded"); return nil })
	b.Edge(fermata.Start, "buy")
	b.Targets("buy", "refund")
	equal(t, "log", must(must(b.Compile()).Invoke(t.Context(), ordering("tea"))).Log.Slice(), []string{"quoted tea", "refunded"})
}

// Were both sides to apply a deadline, an answer accepted just before it could be lost.
func TestTheCallerAloneAppliesDeadlines(t *testing.T) {
	t.Parallel()
	remotes := memory.New()
	c := serve(t, server.Config{Store: remotes, Graphs: graphs{new(shop).selling(func(ctx context.Context, o *order) error {
		size, err := fermata.AskWith(ctx, "size?", fermata.AskOptions[string]{
			Schema: []byte(`{"enum":["S","L"]}`), Deadline: time.Unix(1, 0), Default: "<none>",
		})
		o.Log.Append(size)
		return err
	})}})
	clock := fermatatest.NewClock(time.Unix(0, 0))
	thread := threadOn(c, "buy").With(fermata.Options{Clock: clock})
	equal(t, "deadline", must(thread.Run(t.Context(), ordering("tea"))).Interrupts[0].Deadline, time.Unix(1, 0))

	called, _ := onlyThread(t, c.Client)
	equal(t, "the server's own deadline", must(remotes.Get(t.Context(), called.ID)).Deadline, time.Time{})
	clock.Advance(time.Second)
	equal(t, "log", must(thread.Continue(t.Context())).State.Log.Slice(), []string{"quoted tea", "<none>"})
}

func TestTheCallerAloneTakesAnswers(t *testing.T) {
	t.Parallel()
	c := serveShop(t, new(shop).selling(asking("size?")))
	thread := threadOn(c, "buy")
	must(thread.Run(t.Context(), ordering("tea")))
	called, _ := onlyThread(t, c.Client)
	_, err := c.Wait(t.Context(), remote.RunRequest{Assistant: "shop", Thread: called.ID, Answers: fermata.Answers{called.Interrupts[0].ID: "S"}})
	if err == nil || !strings.Contains(err.Error(), "answer them there") {
		t.Fatalf("answering on the remote thread gave %v", err)
	}
	equal(t, "log", must(answer(t, thread, "buy/confirm size?", "L")).State.Log.Slice(), []string{"quoted tea", "size? L"})
}

func TestCancellationReachesARemoteGraph(t *testing.T) {
	t.Parallel()
	s, g := new(shop), newGate()
	thread := threadOn(serveShop(t, s.selling(g.pass)), "buy")
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-g.entered
		cancel()
	}()
	stopped, err := thread.Run(ctx, ordering("tea"))
	is(t, err, context.Canceled)
	equal(t, "status", stopped.Status, fermata.StatusStopped)
	equal(t, "remote nodes cancelled by then", len(g.cancelled), 1)
	close(g.open)
	equal(t, "log", must(thread.Continue(t.Context())).State.Log.Slice(), []string{"quoted tea", "passed"})
	equal(t, "entries", s.entries, map[string]int{"quote": 1, "confirm": 2})
}

func TestRunCancelledOnTheServerFailsItsCaller(t *testing.T) {
	t.Parallel()
	g := newGate()
	c := serveShop(t, new(shop).selling(g.pass))
	failure := make(chan error)
	go func() {
		_, err := threadOn(c, "buy").Run(t.Context(), nil)
		failure <- err
	}()
	<-g.entered
	called, runs := onlyThread(t, c.Client)
	check(t, c.Cancel(t.Context(), called.ID, runs[0].ID, remote.CancelOptions{}))
	is(t, <-failure, remote.ErrCancelled)
}

func TestEventsPassThrough(t *testing.T) {
	t.Parallel()
	c := serveShop(t, new(shop).selling(func(ctx context.Context, _ *order) error {
		fermata.Emit(ctx, llm.Chunk{ID: "m", Text: "Hi"})
		return nil
	}), cutStreams)
	var got []string
	for _, event := range must(collect(threadOn(c, "buy").Stream().Run(t.Context(), ordering("tea")))) {
		switch e := event.(type) {
		case fermata.TaskStartEvent:
			got = append(got, fmt.Sprint("start ", e.Task.Path, " on ", e.Task.Thread))
		case fermata.UpdateEvent:
			got = append(got, fmt.Sprint("update ", e.Task.Path, " ", len(e.Writes)))
		case fermata.CustomEvent:
			if chunk, ok := e.Value.(llm.Chunk); ok {
				got = append(got, fmt.Sprint("token ", e.Task.Path, " ", chunk.Text))
			} else {
				got = append(got, fmt.Sprintf("custom %s %s", e.Task.Path, e.Value.(json.RawMessage)))
			}
		}
	}
	equal(t, "events", got, []string{
		"start buy on t", "start buy/__remote__ on t",
		"start buy/quote on t", `custom buy/quote "quoting tea"`, "update buy/quote 2",
		"start buy/confirm on t", "token buy/confirm Hi", "update buy/confirm 0",
		"update buy/__remote__ 2", "update buy 2",
	})
}

func TestCallOutlastsItsEvents(t *testing.T) {
	t.Parallel()
	c := serveShop(t, new(shop).selling(asking("size?")),
		func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/stream") {
				w.Header().Set("Content-Type", "text/event-stream")
				fmt.Fprint(w, "event: error\ndata: {\"error\":\"events_expired\",\"message\":\"gone\"}\n\n")
				return
			}
			next.ServeHTTP(w, r)
		})
	equal(t, "questions", open(must(threadOn(c, "buy").Run(t.Context(), nil))), []string{"buy/confirm size?"})
}

func TestTraceAndSettingsReachRemoteNodes(t *testing.T) {
	t.Parallel()
	c := serveShop(t, new(shop).selling(func(ctx context.Context, o *order) error {
		run, _ := server.CurrentRun(ctx)
		o.Log.Reset(trace.SpanContextFromContext(ctx).TraceID().String(), string(run.Context["region"]))
		return nil
	}))
	graph := must(remote.NewGraph[order](c.Client, remote.GraphConfig{Assistant: "shop", Settings: func(context.Context) remote.Settings {
		return remote.Settings{Context: map[string]any{"region": "eu"}}
	}}))
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
	done := must(graph.Invoke(trace.ContextWithSpanContext(t.Context(), span), nil))
	equal(t, "seen", done.Log.Slice(), []string{span.TraceID().String(), `"eu"`})
}

func TestRememberedGraphKeepsFieldsThatTheCallerLacks(t *testing.T) {
	t.Parallel()
	type view struct {
		Item string `json:"item"`
	}
	c := serveShop(t, new(shop).selling(func(_ context.Context, o *order) error { o.Item = fmt.Sprint("visit ", o.N); return nil }))
	child := must(remote.NewGraph[view](c.Client, remote.GraphConfig{Assistant: "shop"}))
	thread := must(fermata.Workflow("parent", func(ctx context.Context, o *order) error {
		final, err := fermata.CallWith(ctx, child, nil, fermata.CallOptions{Name: o.Item, Remember: o.Item != "stranger"})
		o.Log.Append(o.Item + " " + final.Item)
		return err
	})).Thread(memory.New(), "t")
	var last fermata.Snapshot[order]
	for _, name := range []string{"ada", "ada", "bob", "stranger", "stranger", "ada"} {
		last = must(thread.Run(t.Context(), ordering(name)))
	}
	want := []string{"ada visit 1", "ada visit 2", "bob visit 1", "stranger visit 1", "stranger visit 1", "ada visit 3"}
	equal(t, "log", last.State.Log.Slice(), want)
	equal(t, "log after a replay", must(thread.Replay(t.Context(), last.Checkpoint.Parent)).State.Log.Slice(), want)
}

func TestLostThreadOfAFailedCallIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	s := new(shop)
	c := serveShop(t, s.selling(func(context.Context, *order) error { return errors.New("out of stock") }))
	thread := threadOn(c, "buy")
	if _, err := thread.Run(t.Context(), nil); err == nil {
		t.Fatal("the call did not fail")
	}
	called, _ := onlyThread(t, c.Client)
	check(t, c.DeleteThread(t.Context(), called.ID))
	if _, err := thread.Continue(t.Context()); err == nil || !strings.Contains(err.Error(), "Replay") || s.count("quote") != 1 {
		t.Fatalf("got %v after %d quotes, want advice to replay after one", err, s.count("quote"))
	}
}

func TestLostRemoteThreadIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	s := new(shop)
	c := serveShop(t, s.selling(asking("size?")))
	thread := threadOn(c, "buy")
	paused := must(thread.Run(t.Context(), nil))
	called, _ := onlyThread(t, c.Client)
	check(t, c.DeleteThread(t.Context(), called.ID))
	if _, err := answer(t, thread, "buy/confirm size?", "L"); err == nil || !strings.Contains(err.Error(), "Replay") || s.count("quote") != 1 {
		t.Fatalf("got %v after %d quotes, want advice to replay after one", err, s.count("quote"))
	}
	equal(t, "questions", open(must(thread.Replay(t.Context(), paused.Checkpoint.ID))), []string{"buy/confirm size?"})
}

// breaking is a store that refuses every append while it is broken.
type breaking struct {
	store.Store
	broken atomic.Bool
}

func (b *breaking) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if b.broken.Load() {
		return store.ErrClosed
	}
	return b.Store.Append(ctx, lease, batch)
}

func TestACallerThatCouldNotRecordItsCancellationCarriesOn(t *testing.T) {
	t.Parallel()
	g, threads := newGate(), &breaking{Store: memory.New()}
	thread := parentOf(serveShop(t, new(shop).selling(g.pass)).Client, "shop", "buy").Thread(threads, "t")
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-g.entered
		threads.broken.Store(true)
		cancel()
	}()
	_, err := thread.Run(ctx, ordering("tea"))
	is(t, err, store.ErrClosed)
	<-g.cancelled
	threads.broken.Store(false)
	close(g.open)
	equal(t, "log", must(thread.Continue(t.Context())).State.Log.Slice(), []string{"quoted tea", "passed"})
}

func TestTheClientOutlastsAFailureOfTheServersStore(t *testing.T) {
	t.Parallel()
	var failures atomic.Int32
	c := serveShop(t, new(shop).selling(asking()), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/join") || failures.Add(1) > 2 {
			next.ServeHTTP(w, r)
			return
		}
		http.Error(w, `{"error":"internal","message":"the server could not do this"}`, http.StatusInternalServerError)
	})
	run := must(c.Start(t.Context(), buying("t")))
	equal(t, "log", string(must(c.Join(t.Context(), "t", run.ID)).Values["log"]), `["quoted tea"]`)
}
