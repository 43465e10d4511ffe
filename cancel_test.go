package fermata_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// undoable builds a graph that does its work, and has an undo.
func undoable(t *testing.T, name string, work, undo nodeFunc) *fermata.Graph[job] {
	t.Helper()
	b := fermata.NewBuilder[job](name)
	b.Node("work", work)
	b.Node("undo", undo)
	chain(b, "work")
	b.OnCancel("undo")
	return compile(t, b)
}

func TestCancellingUndoesInnermostFirstAndStartsNothingNew(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		var undone []string
		undo := func(name string) nodeFunc {
			return func(ctx context.Context, _ *job) error {
				info, _ := fermata.Info(ctx)
				undone = append(undone, name+": "+info.Cancellation.Reason)
				return nil
			}
		}
		inner := undoable(t, "inner", asks("q"), undo("inner"))
		h := timedOn(open(), undoable(t, "outer", func(ctx context.Context, s *job) error {
			_, _ = fermata.Do(ctx, "reserve", c.effect("reserve"))
			_, _ = fermata.Go(ctx, "call", func(ctx context.Context, _ string) (job, error) { return fermata.Call(ctx, inner, nil) }).Wait()
			_, _ = fermata.Do(ctx, "ship", c.effect("ship"))
			s.Log.Append("shipped")
			return nil
		}, undo("outer")))
		answers := answer(t, ok(h.Run(t.Context(), nil))(t), "yes")
		must(t, h.Cancel(t.Context(), "changed my mind"))
		wantIs(t, h.Accept(t.Context(), answers), fermata.ErrNotOpen)
		wantIs(t, errOf(h.With(fermata.Options{Abandon: true}).Run(t.Context(), nil)), fermata.ErrUnfinished, fermata.ErrRefused)

		res := h.wake(t)
		equal(t, res.Status, fermata.StatusCancelled)
		equal(t, undone, []string{"inner: changed my mind", "outer: changed my mind"})
		wantLog(t, res)
		c.want(t, map[string]int{"reserve": 1})
		equal(t, len(listed(t, h.store, store.Filter{Asking: true})), 0)
		equal(t, ok(h.Run(t.Context(), nil))(t).Cancellation, nil)
	})
}

func TestARunningNodeCanTellACancellationFromAShutdown(t *testing.T) {
	var c counter
	started := make(chan struct{}, 1)
	h := timedOn(memory.New(), undoable(t, "g", func(ctx context.Context, _ *job) error {
		started <- struct{}{}
		<-ctx.Done()
		c.hit(fmt.Sprint("cancelled: ", errors.Is(context.Cause(ctx), fermata.ErrCancelled)))
		return ctx.Err()
	}, c.logs("undo")))
	ctx, shutDown := context.WithCancel(t.Context())
	go func() { <-started; shutDown() }()
	wantIs(t, errOf(h.Run(ctx, nil)), context.Canceled)
	c.want(t, map[string]int{"cancelled: false": 1})

	go func() { <-started; _ = h.Cancel(t.Context(), "") }()
	equal(t, ok(h.Continue(t.Context()))(t).Status, fermata.StatusCancelled)
	c.want(t, map[string]int{"cancelled: false": 1, "cancelled: true": 1, "undo": 1})
}

func TestAnUndoCanFailAndPauseAndIsStillNotSkipped(t *testing.T) {
	var c counter
	inner := undoable(t, "inner", receives, func(ctx context.Context, _ *job) error {
		if c.hit("inner") == 1 {
			return errBoom
		}
		return fermata.Sleep(ctx, time.Hour)
	})
	h := timedOn(memory.New(), undoable(t, "outer", func(ctx context.Context, _ *job) error { return fermata.CallShared(ctx, inner) }, c.logs("outer")))
	ok(h.Run(t.Context(), nil))(t)
	must(t, h.Cancel(t.Context(), "first"))
	wantIs(t, errOf(h.Wake(t.Context())), errBoom)
	equal(t, ok(h.Continue(t.Context()))(t).Status, fermata.StatusPaused)
	must(t, h.Cancel(t.Context(), "second"))
	h.clock.Advance(time.Hour)
	res := h.wake(t)
	equal(t, []string{string(res.Status), res.Cancellation.Reason}, []string{"cancelled", "first"})
	c.want(t, map[string]int{"inner": 3, "outer": 1})
}

func TestCancellingAThreadThatIsDoneChangesNothing(t *testing.T) {
	h := timedOn(memory.New(), undoable(t, "g", logs("work"), logs("undo")))
	wantIs(t, h.Cancel(t.Context(), ""), fermata.ErrNotFound, fermata.ErrRefused)
	ok(h.Run(t.Context(), nil))(t)
	must(t, h.Cancel(t.Context(), ""))
	equal(t, h.wake(t).Status, fermata.StatusDone)
	must(t, h.Cancel(t.Context(), ""))
	wantLog(t, ok(h.Run(t.Context(), nil))(t), "work", "work")
}

func TestAChildStartsOnceReportsItsEndAndIsCancelledWithItsParent(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		ends := fermata.NewTopic[fermata.ChildEnd]("ends")
		child := undoable(t, "child", func(ctx context.Context, s *job) error {
			c.hit(s.Name)
			if s.Name == "quick" {
				return nil
			}
			return fermata.Sleep(ctx, time.Hour)
		}, c.logs("undo"))
		parent := workflow(t, "parent", func(ctx context.Context, _ *job) error {
			for _, name := range []string{"quick", "slow", "detached"} {
				options := fermata.SpawnOptions{Topic: ends, Detached: name == "detached"}
				if _, err := fermata.Spawn(ctx, child, func(s *job) { s.Name = name }, options); err != nil {
					return err
				}
			}
			for {
				end, err := ends.Receive(ctx)
				if err != nil {
					return err
				}
				res, err := fermata.ChildThread(ctx, child, end.Thread).State(ctx)
				if c.hit("saw " + res.State.Name + " " + string(end.Status)); err != nil {
					return err
				}
			}
		})
		h := timedOn(open(), parent)
		wakeAll := func() {
			for due := true; due; {
				infos := collect(t, fermata.Threads(t.Context(), h.store, store.Filter{DueBy: epoch}))
				for _, info := range infos {
					graph := map[string]*fermata.Graph[job]{"parent": parent, "child": child}[info.Graph]
					ok(graph.Thread(h.store, info.ID).With(fermata.Options{Clock: h.clock}).Wake(t.Context()))(t)
				}
				due = len(infos) > 0
			}
		}
		ok(h.Run(t.Context(), nil))(t)
		wakeAll()
		must(t, h.Cancel(t.Context(), ""))
		wakeAll()
		c.want(t, map[string]int{"quick": 1, "slow": 1, "detached": 1, "saw quick done": 1, "undo": 1})
		equal(t, len(listed(t, h.store, store.Filter{Statuses: []store.Status{fermata.StatusPaused}})), 1)
	})
}
