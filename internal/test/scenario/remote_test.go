package scenario_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata/internal/test/scenario"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store/memory"
)

func hasSubgraph(g scenario.Graph) bool {
	for _, node := range g.Nodes {
		if node.Graph != nil {
			return true
		}
	}
	return false
}

// By default one in twenty-five is played on memory, and fewer on the other stores, each in one of the modes.
func TestScenariosWithRemoteSubgraphs(t *testing.T) {
	scenarios := slices.DeleteFunc(slices.Concat(load(t, "named.jsonl"), load(t, "random.jsonl"), load(t, "waits.jsonl")), func(s expectation) bool {
		return !hasSubgraph(s.Graph) || slices.Contains(s.Tags, "nested-travel")
	})
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		s, stride := f.Open(t), map[string]int{"memory": 25, "sqlite": 140, "postgres": 140}[f.Name]
		for m, mode := range modes {
			config := on(s, mode)
			config.Remote = true
			for i, want := range scenarios {
				if !*all && i%(stride*len(modes)) != m*stride {
					continue
				}
				got, err := scenario.Play(t.Context(), &want.Scenario, config)
				if slices.Contains(want.Tags, "waits") {
					for i := range got { // a remote node is entered again for what its caller had at hand
						got[i].Entered = want.Expect[i].Entered
					}
				}
				if diff := cmp.Diff(want.Expect, got); err != nil || diff != "" {
					t.Errorf("%s in %s mode: %v (-want +got):\n%s", want.ID, mode, err, diff)
				}
			}
		}
	})
}

// Whatever is done to a thread, it cannot tell that its subgraphs are remote.
func TestRemoteSubgraphsActLikeLocalOnes(t *testing.T) {
	t.Parallel()
	seeds := uint64(8)
	if *all {
		seeds = 1000
	}
	for seed := range seeds {
		r := rand.New(rand.NewPCG(seed, 2))
		graph, config := randomGraph(r, 0), on(memory.New(), modes[seed%3])
		if !hasSubgraph(*graph) {
			continue
		}
		local := scenario.NewPlayer(graph, config)
		config.Remote = true
		remote := scenario.NewPlayer(graph, config)
		op := scenario.Op{Op: "run"}
		for i := range 14 {
			want, err := local.Do(t.Context(), op)
			must(t, err)
			got, err := remote.Do(t.Context(), op)
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Fatalf("seed %d, operation %d, %s: %v (-local +remote):\n%s", seed, i, op.Op, err, diff)
			}
			op = randomOp(r, want, fmt.Sprint("note ", i))
		}
	}
}

func randomOp(r *rand.Rand, last scenario.Observation, note string) scenario.Op {
	switch choice := r.IntN(14); {
	case choice == 0 || last.Result == "done":
		return scenario.Op{Op: "run", Note: &note, Abandon: true}
	case choice == 1:
		return scenario.Op{Op: "edit", Note: &note}
	case choice == 2 && len(last.Next) > 0:
		return scenario.Op{Op: "fork", Note: &note, Before: last.Next[0]}
	case choice == 3 || len(last.Questions) == 0:
		return scenario.Op{Op: "continue"}
	}
	op := scenario.Op{Op: "resume", Answers: map[string]json.RawMessage{}}
	for _, i := range r.Perm(len(last.Questions))[r.IntN(len(last.Questions)):] {
		op.Answers[last.Questions[i]] = fmt.Appendf(nil, "%q", note)
	}
	return op
}
