package scenario

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// By default it takes one scenario in five.
func TestUnchangedCodeGivesNoFindingAtAnyPause(t *testing.T) {
	for _, file := range []string{"named.jsonl", "random.jsonl", "waits.jsonl"} {
		data, err := os.ReadFile("testdata/" + file)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range slices.Collect(bytes.Lines(data)) {
			if i%5 != 0 && flag.Lookup("all").Value.String() != "true" {
				continue
			}
			var s Scenario
			if err := json.Unmarshal(line, &s); err != nil {
				t.Fatal(err)
			}
			rehearse(t, &s)
		}
	}
}

// rehearse checks a scenario's thread after each operation, and plays it back at the end.
func rehearse(t *testing.T, s *Scenario) {
	db := memory.New()
	p := NewPlayer(&s.Graph, Config{Open: func(context.Context) (store.Store, func() error, error) {
		return db, func() error { return nil }, nil
	}})
	// A rehearsal runs the nodes, which must not count as entries or use up a failure.
	twin := func() *fermata.Graph[State] {
		graph, err := (&world{entered: map[string]int{}, failed: maps.Clone(p.world.failed)}).build("root", p.graph)
		if err != nil {
			t.Fatal(err)
		}
		return graph
	}
	for i, op := range s.Ops {
		if _, err := p.Do(t.Context(), op); err != nil {
			t.Fatal(err)
		}
		for checked, err := range fermata.Check(t.Context(), db, store.Filter{}, twin()) {
			if err != nil || checked.Findings != nil || checked.LacksInputs {
				t.Errorf("%s, after operation %d: %+v (%v)", s.ID, i, checked, err)
			}
		}
	}
	// A playback makes an edit as its step begins, and so cannot repeat one that came later.
	if slices.ContainsFunc(s.Ops[1:], func(op Op) bool { return op.Note != nil && op.Op != "run" || op.Abandon }) {
		return
	}
	if played, err := twin().Thread(db, p.Thread).Playback(t.Context(), fermata.PlaybackOptions{}); err != nil || played.Difference != nil {
		t.Errorf("%s: %v (%v)", s.ID, played.Difference, err)
	}
}
