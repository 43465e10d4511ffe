package fermata_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store/memory"
)

func TestControlledVerbsRefuseRepeatsBranchAndHold(t *testing.T) {
	type turns struct{ Log fermata.List[string] }
	graph, err := fermata.Workflow("turns", func(_ context.Context, s *turns) error {
		s.Log.Append("node")
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	thread := graph.Thread(memory.New(), "t")
	run := func(id string, control link.Control, want ...string) fermata.Snapshot[turns] {
		t.Helper()
		_, err := link.With(thread, control).With(fermata.Options{RunID: id}).Run(t.Context(), func(s *turns) { s.Log.Append(id) })
		if errors.Is(err, link.ErrRepeated) != control.Once || err != nil && !control.Once {
			t.Fatalf("%+v: %v", control, err)
		}
		got, err := thread.State(t.Context())
		if err != nil || !slices.Equal(got.State.Log.Slice(), want) {
			t.Fatalf("%+v left %v (%v), want %v", control, got.State.Log, err, want)
		}
		return got
	}
	first := run("a", link.Control{}, "a", "node")
	run("a", link.Control{Once: true}, "a", "node")
	run("b", link.Control{}, "a", "node", "b", "node")
	run("c", link.Control{From: new(int64(first.Checkpoint.ID))}, "a", "node", "c", "node")
	run("d", link.Control{From: new(int64(0)), Hold: true}, "d")

	var parents []fermata.CheckpointID
	for checkpoint, err := range thread.History(t.Context(), fermata.HistoryOptions{AllBranches: true}) {
		if err != nil {
			t.Fatal(err)
		}
		if checkpoint.Source == fermata.SourceInput {
			parents = append(parents, checkpoint.Parent)
		}
	}
	if want := []fermata.CheckpointID{0, first.Checkpoint.ID, first.Checkpoint.ID, 0}; !slices.Equal(parents, want) {
		t.Errorf("the inputs follow %v, want %v", parents, want)
	}
}

func TestAForkKeepsTheFinishedTasksThatItIsToldTo(t *testing.T) {
	var notes atomic.Int64
	b := fermata.NewBuilder[job]("halfway")
	b.Node("note", func(_ context.Context, s *job) error {
		s.Log.Append("noted")
		s.Total.Add(int(notes.Add(1)))
		return nil
	})
	b.Node("ask", func(ctx context.Context, _ *job) error { return errOf(fermata.Ask[bool](ctx, "Go on?")) })
	b.Edge(fermata.Start, "note")
	b.Edge(fermata.Start, "ask")
	thread := inMemory(ok(b.Compile())(t))
	fork := func(at snapshot, node string, log ...string) (snapshot, error) {
		task := at.Tasks[slices.IndexFunc(at.Tasks, func(task fermata.Task) bool { return task.Node == node })]
		return link.With(thread, link.Control{Keep: []string{task.ID}}).Fork(t.Context(), at.Checkpoint.ID, func(s *job) {
			s.Log.Reset(log...)
		})
	}

	paused := ok(thread.Run(t.Context(), nil))(t)
	wantIs(t, errOf(fork(paused, "ask")), fermata.ErrNotFound)
	forked := ok(fork(paused, "note", "noted", "mine"))(t)
	done := ok(thread.Resume(t.Context(), answer(t, forked, true)))(t)
	equal(t, done.State.Log.Slice(), []string{"noted", "mine"})
	equal(t, done.State.Total.Value(), 1)

	// The first checkpoint is from before the task finished, and the fork's from after.
	wantIs(t, errOf(fork(paused, "note")), fermata.ErrNotFound)
	again := ok(fork(ok(thread.StateAt(t.Context(), forked.Checkpoint.ID))(t), "note", "other"))(t)
	equal(t, again.State.Log.Slice(), []string{"other"})
	equal(t, again.State.Total.Value(), 1)
	equal(t, notes.Load(), 1)
}
