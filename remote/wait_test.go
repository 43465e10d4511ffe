package remote_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/store/memory"
)

var paid = fermata.NewTopic[string]("paid")

// sideBySide returns the graph "shop", whose nodes all run in its first step.
func sideBySide(nodes map[string]node, undo node) *fermata.Graph[order] {
	b := fermata.NewBuilder[order]("shop")
	for name, run := range nodes {
		b.Node(name, run)
		b.Edge(fermata.Start, name)
	}
	if undo != nil {
		b.Node("undo", undo)
		b.OnCancel("undo")
	}
	return must(b.Compile())
}

// calling returns a thread whose one node "buy" is the graph, on a server.
func calling(t *testing.T, graph *fermata.Graph[order], options fermata.Options, undo node) *fermata.Thread[order] {
	b := fermata.NewBuilder[order]("buyer")
	b.Subgraph("buy", must(remote.NewGraph[order](serveShop(t, graph).Client, remote.GraphConfig{Assistant: graph.Name()})))
	b.Edge(fermata.Start, "buy")
	if undo != nil {
		b.Node("undo", undo)
		b.OnCancel("undo")
	}
	return must(b.Compile()).With(options).Thread(memory.New(), "t")
}

func receiving(ctx context.Context, o *order) error {
	text, err := paid.Receive(ctx)
	o.Log.Append(text)
	return err
}

// inBackground runs a thread, and returns the function that waits for that.
func inBackground(t *testing.T, thread *fermata.Thread[order]) func() fermata.Snapshot[order] {
	done := make(chan fermata.Snapshot[order], 1)
	go func() {
		last, err := thread.Run(t.Context(), nil)
		if err != nil {
			t.Error(err)
		}
		done <- last
	}()
	return func() fermata.Snapshot[order] { return <-done }
}

// stateWhen polls, since nothing but the store tells of a wait in mid-run.
func stateWhen(t *testing.T, thread *fermata.Thread[order], ready func(fermata.Snapshot[order]) bool) fermata.Snapshot[order] {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if now, err := thread.State(t.Context()); err == nil && ready(now) {
			return now
		}
	}
	t.Fatal("the thread never came to that state")
	return fermata.Snapshot[order]{}
}

func TestRemoteWaitsDoNotWaitForASlowSibling(t *testing.T) {
	clock, passed := fermatatest.NewClock(time.Unix(1e9, 0)), make(chan string, 3)
	passing := func(name string, wait node) node {
		return func(ctx context.Context, o *order) error {
			err := wait(ctx, o)
			if err == nil {
				passed <- name
			}
			return err
		}
	}
	slow := newGate()
	thread := calling(t, sideBySide(map[string]node{
		"ask": passing("ask", func(ctx context.Context, o *order) error {
			var from fermata.Origin
			answer, err := fermata.AskWith(ctx, "ship?", fermata.AskOptions[string]{Name: "ship", Audience: []string{"ops"}, ExcludeRequester: true, From: &from})
			o.Log.Append(answer + " by " + from.By)
			return err
		}),
		"nap":  passing("nap", func(ctx context.Context, _ *order) error { return fermata.Sleep(ctx, time.Hour) }),
		"pay":  passing("pay", receiving),
		"slow": func(ctx context.Context, _ *order) error { return slow.pass(ctx, new(order)) },
	}, nil), fermata.Options{Clock: clock, By: "ada"}, nil)
	end := inBackground(t, thread)

	now := stateWhen(t, thread, func(s fermata.Snapshot[order]) bool { return len(s.Interrupts) == 1 && len(s.Waits) == 2 })
	q := now.Interrupts[0]
	equal(t, "the question", fmt.Sprint(q.Path, " ", q.Name, q.Audience, q.Excluded), "buy/ask ship[ops] [ada]")
	equal(t, "the timer", fmt.Sprint(now.Waits[0].Path, now.Waits[0].Until.Sub(clock.Now())), "buy/nap 1h0m0s")
	check(t, thread.With(fermata.Options{By: "bo"}).Accept(t.Context(), fermata.Answers{q.ID: "yes"}))
	equal(t, "the task that went on", <-passed, "ask")
	check(t, paid.Send(t.Context(), thread, "40", fermata.SendOptions{}))
	equal(t, "the task that went on", <-passed, "pay")
	clock.Advance(time.Hour)
	equal(t, "the task that went on", <-passed, "nap")
	close(slow.open)
	equal(t, "the log", end().State.Log.Slice(), []string{"yes by bo", "40"})
}

func TestARemoteFutureRacesTheCallersSignal(t *testing.T) {
	for _, winner := range []string{"future", "signal"} {
		t.Run(winner, func(t *testing.T) {
			work := make(chan struct{})
			thread := calling(t, sideBySide(map[string]node{"race": func(ctx context.Context, o *order) error {
				future := fermata.Go(ctx, "work", func(ctx context.Context, _ string) (string, error) {
					select {
					case <-work:
						return "future", nil
					case <-ctx.Done():
						return "", ctx.Err()
					}
				})
				var text string
				_, err := fermata.First(ctx, future.Into(&text), paid.Into(&text))
				o.Log.Append(text)
				return err
			}}, nil), fermata.Options{}, nil)
			end := inBackground(t, thread)
			stateWhen(t, thread, func(s fermata.Snapshot[order]) bool { return len(s.Waits) == 1 })
			if winner == "future" {
				close(work)
			} else {
				check(t, paid.Send(t.Context(), thread, "signal", fermata.SendOptions{}))
			}
			last := end()
			equal(t, "the end", fmt.Sprint(last.Status, last.State.Log, len(last.Waits), len(last.Signals)), "done["+winner+"] 0 0")
		})
	}
}

func TestAWakeUpRetriesNoFailedRemoteTask(t *testing.T) {
	var s shop
	thread := calling(t, sideBySide(map[string]node{"pay": receiving, "flaky": func(context.Context, *order) error {
		if s.enter("flaky") == 1 {
			return errors.New("out of stock")
		}
		return nil
	}}, nil), fermata.Options{}, nil)
	_, failure := thread.Run(t.Context(), nil)
	check(t, paid.Send(t.Context(), thread, "40", fermata.SendOptions{}))
	woken, again := thread.Wake(t.Context())
	if failure == nil || again == nil || s.count("flaky") != 1 || len(woken.Signals)+len(woken.Waits) > 0 {
		t.Fatalf("it failed with %v and then %v, after %d entries, and stands as %+v", failure, again, s.count("flaky"), woken)
	}
	equal(t, "the log", must(thread.Continue(t.Context())).State.Log.Slice(), []string{"40"})
}

func TestAWakeUpPassesNoRemoteBreakpoint(t *testing.T) {
	var s shop
	inner := fermata.NewBuilder[order]("inner")
	inner.Node("held", func(context.Context, *order) error { s.enter("held"); return nil })
	inner.Edge(fermata.Start, "held")
	held := must(inner.Compile())
	thread := calling(t, sideBySide(map[string]node{
		"pay": receiving, "sub": func(ctx context.Context, _ *order) error { return fermata.CallShared(ctx, held) },
	}, nil), fermata.Options{BreakBefore: []string{"buy/sub/held"}}, nil)
	must(thread.Run(t.Context(), nil))
	check(t, paid.Send(t.Context(), thread, "40", fermata.SendOptions{}))
	woken := must(thread.Wake(t.Context()))
	equal(t, "the entries and what is unread", fmt.Sprint(s.count("held"), len(woken.Signals), len(woken.Waits)), "0 0 0")
	equal(t, "the log", must(thread.Continue(t.Context())).State.Log.Slice(), []string{"40"})
}

func TestARemoteBackoffIsTheCallersTimer(t *testing.T) {
	var s shop
	b := fermata.NewBuilder[order]("shop")
	b.Node("flaky", func(context.Context, *order) error {
		if s.enter("flaky") < 3 {
			return errors.New("not yet")
		}
		return nil
	})
	b.Configure("flaky", fermata.NodeConfig[order]{Retry: fermata.Retry{Attempts: 3, Delay: time.Hour, Durable: true}})
	b.Edge(fermata.Start, "flaky")
	clock := fermatatest.NewClock(time.Unix(1e9, 0))
	thread := calling(t, must(b.Compile()), fermata.Options{Clock: clock}, nil)
	last := must(thread.Run(t.Context(), nil))
	for tries := 1; tries < 3; tries++ {
		equal(t, "the tries", s.count("flaky"), tries)
		clock.Advance(last.Waits[0].Until.Sub(clock.Now()))
		last = must(thread.Wake(t.Context()))
	}
	equal(t, "the status", last.Status, fermata.StatusDone)
}

func TestCancellingTheCallerUndoesTheRemoteGraphFirst(t *testing.T) {
	for _, when := range []string{"paused", "running"} {
		t.Run(when, func(t *testing.T) {
			undone, slow := make(chan string, 4), newGate()
			thread := calling(t, sideBySide(map[string]node{"hold": map[string]node{"paused": receiving, "running": slow.pass}[when]},
				func(ctx context.Context, _ *order) error {
					answer, err := fermata.Ask[string](ctx, "refund?")
					if info, _ := fermata.Info(ctx); err == nil {
						undone <- "remote, " + info.Cancellation.Reason + ", " + answer
					}
					return err
				}), fermata.Options{}, func(context.Context, *order) error { undone <- "caller"; return nil })
			end := inBackground(t, thread)
			if when == "paused" {
				end()
				end = func() fermata.Snapshot[order] { return must(thread.Wake(t.Context())) }
			} else {
				<-slow.entered
			}
			check(t, thread.Cancel(t.Context(), "too dear"))
			last := must(thread.Resume(t.Context(), fermata.Answers{end().Interrupts[0].ID: "yes"}))
			equal(t, "the end", fmt.Sprint(last.Status, len(undone)), "cancelled2")
			equal(t, "the undoing", []string{<-undone, <-undone}, []string{"remote, too dear, yes", "caller"})
		})
	}
}

func TestDrainingDoesNotGetARemoteLoopPastItsStepLimit(t *testing.T) {
	b := fermata.NewBuilder[order]("shop")
	b.Node("look", func(ctx context.Context, _ *order) error { _, err := paid.Drain(ctx); return err })
	b.Edge(fermata.Start, "look")
	b.Route("look", func(*order) string { return "look" }, "look", fermata.End)
	_, err := calling(t, must(b.Compile()), fermata.Options{StepLimit: 3}, nil).Run(t.Context(), nil)
	if !errors.Is(err, fermata.ErrStepLimit) {
		t.Errorf("got %v", err)
	}
}
