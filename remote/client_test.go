package remote_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/server"
)

func buying(thread string) remote.RunRequest {
	return remote.RunRequest{Assistant: "shop", Thread: thread, Input: fermata.Values{"item": []byte(`"tea"`)}}
}

func is(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got the error %v, want one that matches %q", err, target)
		}
	}
}

func TestClientDrivesAThread(t *testing.T) {
	t.Parallel()
	const id = "a/b ?#%"
	ctx, c := t.Context(), serveShop(t, new(shop).selling(asking("size?")))
	paused := must(c.Wait(ctx, buying(id)))
	equal(t, "question", string(paused.Interrupts[0].Question), `"size?"`)
	equal(t, "open questions", must(c.State(ctx, id)).Interrupts(), paused.Interrupts)
	equal(t, "status", must(c.Thread(ctx, id)).Status, remote.ThreadPaused)

	resume := func(id string, answer any) remote.RunRequest {
		return remote.RunRequest{Assistant: "shop", Thread: "a/b ?#%", Answers: fermata.Answers{id: answer}}
	}
	_, err := c.Wait(ctx, resume(paused.Interrupts[0].ID, 7))
	is(t, err, fermata.ErrInvalidAnswer, fermata.ErrRefused)
	for _, unknown := range []string{"typo", strings.Repeat("0", 32)} {
		_, err = c.Wait(ctx, resume(unknown, "L"))
		is(t, err, fermata.ErrNotOpen, fermata.ErrRefused)
	}
	done := must(c.Wait(ctx, resume(paused.Interrupts[0].ID, "L")))
	equal(t, "log", string(done.Values["log"]), `["quoted tea","size? L"]`)
	equal(t, "joined", must(c.Join(ctx, id, done.RunID)), done)
	equal(t, "run", must(c.Run(ctx, id, done.RunID)).Status, remote.RunSucceeded)

	edited := must(c.Edit(ctx, id, fermata.Values{"n": []byte("4")}, remote.EditOptions{}))
	equal(t, "sum", string(must(c.StateAt(ctx, id, edited.ID)).Values["n"]), "5")
	history := must(collect(c.History(ctx, id, remote.HistoryOptions{Before: edited.ID, Limit: 2})))
	equal(t, "next", history[1].Next, []string{"confirm"})
	again := must(c.Wait(ctx, remote.RunRequest{Assistant: "shop", Thread: id, From: history[1].Checkpoint.ID}))
	equal(t, "questions after a replay", len(again.Interrupts), 1)

	check(t, c.SetMetadata(ctx, must(c.CopyThread(ctx, id)).ID, map[string]any{"copy": true}))
	equal(t, "copies", len(must(collect(c.Threads(ctx, remote.ThreadFilter{Metadata: map[string]any{"copy": true}})))), 1)
	_, err = c.CreateThread(ctx, remote.ThreadOptions{ID: id})
	is(t, err, fermata.ErrExists)
	check(t, c.DeleteThread(ctx, id))
	_, err = c.State(ctx, id)
	is(t, err, fermata.ErrNotFound)
}

func TestClientPages(t *testing.T) {
	t.Parallel()
	b := fermata.NewBuilder[order]("shop")
	b.Node("count", func(_ context.Context, o *order) error { o.N.Add(1); return nil })
	b.Edge(fermata.Start, "count")
	b.Route("count", func(o *order) string { return map[bool]string{true: "count", false: fermata.End}[o.N.Value() < 120] }, "count", fermata.End)
	ctx, c := t.Context(), serveShop(t, must(b.Compile()))
	must(c.Wait(ctx, buying("t")))
	history := must(collect(c.History(ctx, "t", remote.HistoryOptions{})))
	for i, state := range history[:120] {
		equal(t, "sum", string(state.Values["n"]), fmt.Sprint(120-i))
	}

	for i := range 120 {
		check(t, c.PutItem(ctx, []string{"users", "ada"}, fmt.Sprint(i), map[string]int{"odd": i % 2}))
	}
	for want, filter := range map[int]remote.ItemQuery{120: {}, 110: {Limit: 110}, 60: {Filter: map[string]any{"odd": 1}}, 0: {Prefix: []string{"x"}}} {
		equal(t, "items", len(must(collect(c.Items(ctx, filter)))), want)
	}
	equal(t, "namespaces", must(collect(c.Namespaces(ctx, "users"))), [][]string{{"users", "ada"}})
	equal(t, "item", string(must(c.Item(ctx, []string{"users", "ada"}, "3")).Value), `{"odd":1}`)
	check(t, c.DeleteItem(ctx, []string{"users", "ada"}, "3"))
	_, err := c.Item(ctx, []string{"users", "ada"}, "3")
	is(t, err, fermata.ErrNotFound)
}

func TestClientManagesAssistants(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), serveShop(t, new(shop).selling(asking()))
	made := must(c.CreateAssistant(ctx, remote.Assistant{Graph: "shop", Name: "outlet", Metadata: map[string]any{"tier": "b"}}))
	equal(t, "found", must(collect(c.Assistants(ctx, remote.AssistantFilter{Metadata: made.Metadata}))), []remote.Assistant{made})
	equal(t, "nodes", must(c.Drawing(ctx, made.ID)).Nodes, []string{fermata.Start, "quote", "confirm", fermata.End})
	equal(t, "schema has the item", bytes.Contains(must(c.Schemas(ctx, made.ID)).State, []byte(`"item"`)), true)
	check(t, c.DeleteAssistant(ctx, made.ID))
	_, err := c.Assistant(ctx, made.ID)
	is(t, err, fermata.ErrNotFound)
}

func TestPausedResultsSaySoAndSurviveJSON(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), serveShop(t, new(shop).selling(asking("size?")))
	held := buying("t")
	held.BreakBefore = []string{"confirm"}
	result := must(c.Wait(ctx, held))
	equal(t, "at a breakpoint", []any{result.Paused, len(result.Interrupts)}, []any{true, 0})

	id := must(c.Wait(ctx, remote.RunRequest{Assistant: held.Assistant, Thread: "t"})).Interrupts[0].ID
	var saved struct {
		Thread remote.Thread
		State  remote.State
	}
	data := must(json.Marshal(map[string]any{"Thread": must(c.Thread(ctx, "t")), "State": must(c.State(ctx, "t"))}))
	check(t, json.Unmarshal(data, &saved))
	equal(t, "questions", []string{string(saved.Thread.Interrupts[0].Question), string(saved.State.Interrupts()[0].Question)}, []string{`"size?"`, `"size?"`})
	equal(t, "at the end", must(c.Wait(ctx, remote.RunRequest{Assistant: held.Assistant, Thread: "t", Answers: fermata.Answers{id: "L"}})).Paused, false)
}

func TestClientCancelsAndReportsFailures(t *testing.T) {
	t.Parallel()
	g := newGate()
	ctx, c := t.Context(), serve(t, server.Config{Graphs: graphs{
		new(shop).selling(g.pass),
		must(fermata.Workflow("broken", func(context.Context, *order) error { return errors.New("out of stock") })),
	}})
	run := must(c.Start(ctx, buying("t")))
	<-g.entered
	second := buying("t")
	second.Strategy = remote.StrategyReject
	_, err := c.Start(ctx, second)
	is(t, err, fermata.ErrBusy, fermata.ErrRefused)
	check(t, c.Cancel(ctx, "t", run.ID, remote.CancelOptions{Wait: true}))
	equal(t, "status", must(c.Run(ctx, "t", run.ID)).Status, remote.RunCancelled)
	_, err = c.Join(ctx, "t", run.ID)
	is(t, err, remote.ErrCancelled)

	broken := remote.RunRequest{Assistant: "broken", Input: fermata.Values{}}
	_, waited := c.Wait(ctx, broken)
	_, streamed := collect(c.Stream(ctx, broken))
	for _, err := range []error{waited, streamed} {
		if e, ok := errors.AsType[*remote.Error](err); !ok || e.Node != "broken" || errors.Is(err, fermata.ErrRefused) {
			t.Errorf("got %#v, want the failure of the node", err)
		}
	}
}

// cutter lets one event of a stream through, and half of the next.
type cutter struct {
	http.ResponseWriter
	spent bool
}

func (c *cutter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *cutter) Write(data []byte) (int, error) {
	for frame := range bytes.SplitAfterSeq(data, []byte("\n\n")) {
		if !bytes.Contains(frame, []byte("event:")) {
			continue
		}
		if c.spent {
			_, _ = c.ResponseWriter.Write(frame[:len(frame)/2])
			_ = http.NewResponseController(c.ResponseWriter).Flush()
			return 0, io.ErrClosedPipe
		}
		_, _ = c.ResponseWriter.Write(frame)
		c.spent = true
	}
	return len(data), nil
}

func cutStreams(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if strings.HasSuffix(r.URL.Path, "/stream") {
		w = &cutter{ResponseWriter: w}
	}
	next.ServeHTTP(w, r)
}

func TestStreamMendsItsConnection(t *testing.T) {
	t.Parallel()
	s := new(shop)
	c := serveShop(t, s.selling(asking()), cutStreams)
	for _, thread := range []string{"t", ""} {
		run := buying(thread)
		run.Modes = []remote.Mode{remote.ModeUpdates, remote.ModeCustom}
		events := must(collect(c.Stream(t.Context(), run)))
		var names []string
		for _, event := range events {
			names = append(names, event.Name)
		}
		equal(t, "events", names, []string{"metadata", "custom", "updates", "updates", "end"})
		equal(t, "followed", must(collect(c.Follow(t.Context(), thread, events[0].RunID, events[1].ID))), events[2:])
	}
	equal(t, "runs", s.count("quote"), 2)
}

// loseEveryOtherReply has the server act on a POST, and its reply go missing.
func loseEveryOtherReply() middleware {
	var posts atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && posts.Add(1)%2 == 1 {
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	}
}

func TestLostReplyStartsOneRun(t *testing.T) {
	t.Parallel()
	s := new(shop)
	c := serveShop(t, s.selling(asking()), loseEveryOtherReply())
	must(c.Wait(t.Context(), buying("t")))
	equal(t, "runs", s.count("quote"), 1)

	keyed := buying("t")
	keyed.IdempotencyKey = "order-7"
	equal(t, "run", must(c.Wait(t.Context(), keyed)).RunID, must(c.Wait(t.Context(), keyed)).RunID)
	equal(t, "runs", s.count("quote"), 2)
}

func fake(t *testing.T, config remote.Config, handler http.HandlerFunc) *remote.Client {
	t.Helper()
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	config.URL, config.HTTPClient = web.URL, web.Client()
	return must(remote.NewClient(config))
}

func TestRunIsNotRepeatedWhereKeysAreIgnored(t *testing.T) {
	t.Parallel()
	var posts atomic.Int64
	c := fake(t, remote.Config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			posts.Add(1)
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, `{"version":"1.7.0"}`)
	})
	must(c.Info(t.Context())) // net/http is keenest to repeat on a connection that it has used
	if _, err := c.Start(t.Context(), buying("t")); err == nil || posts.Load() != 1 {
		t.Fatalf("got %v after %d posts, want an error after one", err, posts.Load())
	}
}

func TestStreamWithNoEndEvent(t *testing.T) {
	t.Parallel()
	c := fake(t, remote.Config{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		switch {
		case r.Method == http.MethodPost:
			fmt.Fprint(w, "event: metadata\ndata: {\"run_id\":\"r\"}\nid: 0\n\nevent: values|a:1|b:2\ndata: {}\nid: 1\n\n")
		case r.URL.Path == "/threads/t/runs/r":
			fmt.Fprint(w, `{"status":"success"}`)
		}
	})
	events := must(collect(c.Stream(t.Context(), buying("t"))))
	equal(t, "events", events[1:], []remote.Event{{ID: "1", RunID: "r", Name: "values", Namespace: []string{"a:1", "b:2"}, Data: json.RawMessage("{}")}})
}

func TestStreamGivesUpOnAServerThatMakesNoProgress(t *testing.T) {
	t.Parallel()
	c := fake(t, remote.Config{Reconnect: 300 * time.Millisecond}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "event: val")
	})
	_, err := collect(c.Follow(t.Context(), "t", "r", ""))
	is(t, err, io.ErrUnexpectedEOF)
}

func TestAPIKey(t *testing.T) {
	t.Parallel()
	s := serve(t, server.Config{APIKeys: []string{"secret"}})
	_, err := s.Thread(t.Context(), "t")
	is(t, err, remote.ErrUnauthorized)
	c := must(remote.NewClient(remote.Config{URL: " " + s.url + "/\n", APIKey: "secret\r\n"}))
	_, err = c.Thread(t.Context(), "t")
	is(t, err, fermata.ErrNotFound)
}

func TestClientRefusesWhatItCannotTrust(t *testing.T) {
	t.Parallel()
	c := fake(t, remote.Config{MaxBytes: 100}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/threads/moved":
			http.Redirect(w, r, "/threads/page", http.StatusFound)
		case "/threads/page", "/threads/page/runs/stream":
			fmt.Fprint(w, "<html>")
		default:
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: ", strings.Repeat("x", 100))
		}
	})
	for id, want := range map[string]string{"moved": "redirects", "page": "not what a server", "big": "MaxBytes", "": "ID is empty"} {
		if _, err := c.Thread(t.Context(), id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("thread %q: got %v, want %q", id, err, want)
		}
	}
	for id, want := range map[string]string{"page": "not a stream", "big": "MaxBytes"} {
		if _, err := collect(c.Stream(t.Context(), buying(id))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("stream %q: got %v, want %q", id, err, want)
		}
	}
	for _, url := range []string{"", "localhost:2024", "ftp://localhost", "http://", "http://localhost?x=1"} {
		if _, err := remote.NewClient(remote.Config{URL: url}); err == nil {
			t.Errorf("the URL %q was accepted", url)
		}
	}
}
