package fermata_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store/memory"
)

func TestSteeredVerbs(t *testing.T) {
	type turns struct{ Log fermata.List[string] }
	graph, err := fermata.Workflow("turns", func(_ context.Context, s *turns) error {
		s.Log.Append("node")
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	thread := graph.Thread(memory.New(), "t")
	run := func(steer link.Steer, want ...string) fermata.Snapshot[turns] {
		t.Helper()
		_, err := thread.With(fermata.Options{RunID: steer.RunID}).
			Run(link.WithSteer(t.Context(), steer), func(s *turns) { s.Log.Append(steer.RunID) })
		if errors.Is(err, link.ErrRepeated) != steer.Once || err != nil && !steer.Once {
			t.Fatalf("%+v: %v", steer, err)
		}
		got, err := thread.State(t.Context())
		if err != nil || !slices.Equal(got.State.Log.Slice(), want) {
			t.Fatalf("%+v left %v (%v), want %v", steer, got.State.Log, err, want)
		}
		return got
	}
	first := run(link.Steer{RunID: "a"}, "a", "node")
	run(link.Steer{RunID: "a", Once: true}, "a", "node")
	run(link.Steer{RunID: "b"}, "a", "node", "b", "node")
	run(link.Steer{RunID: "c", From: new(int64(first.Checkpoint.ID))}, "a", "node", "c", "node")
	run(link.Steer{RunID: "d", From: new(int64(0)), Hold: true}, "d")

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
