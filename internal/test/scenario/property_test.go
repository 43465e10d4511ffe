package scenario_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/scenario"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// randomGraph chains stages: single nodes, joined branches, fan-outs and loops.
func randomGraph(r *rand.Rand, depth int) *scenario.Graph {
	g := &scenario.Graph{Nodes: map[string]scenario.Node{}}
	add := func() string {
		name := fmt.Sprintf("%c%d", 'a'+r.IntN(26), len(g.Nodes))
		g.Nodes[name] = randomNode(r, depth)
		return name
	}
	last := "START"
	link := func(from, to string) string {
		g.Edges = append(g.Edges, [2]string{from, to})
		return to
	}
	for range 1 + r.IntN(3) {
		switch r.IntN(4) {
		case 0:
			last = link(last, add())
		case 1:
			short, long := link(last, add()), link(link(last, add()), add())
			last = add()
			g.Joins = append(g.Joins, scenario.Join{From: []string{short, long}, To: last})
		case 2:
			// Workers that each sent the same items would give tasks one label, and those race to fail once.
			if n := len(g.Sends); n > 0 && g.Sends[n-1].To == last {
				last = link(last, add())
			}
			worker := add()
			g.Sends = append(g.Sends, scenario.Send{From: last, To: worker, Items: []string{"z", "x", "y"}[:1+r.IntN(3)]})
			last = worker
		case 3:
			body := link(last, add())
			last = add()
			g.Routes = append(g.Routes, scenario.Route{From: body, Below: 1 + r.IntN(4), Then: body, Else: last})
		}
	}
	return g
}

func randomNode(r *rand.Rand, depth int) (node scenario.Node) {
	if depth < 2 && r.IntN(4) == 0 {
		return scenario.Node{Graph: randomGraph(r, depth+1), Mode: []string{"shared", "own", "remembered"}[r.IntN(3)]}
	}
	for i := range r.IntN(3) {
		switch r.IntN(5) {
		case 0:
			node.Do = append(node.Do, scenario.Action{Fail: "once"})
		case 1, 2:
			node.Do = append(node.Do, scenario.Action{Ask: fmt.Sprint("q", i)})
		default:
			tasks := []scenario.Task{{Name: fmt.Sprint("ask", i), Ask: true}, {Name: fmt.Sprint("work", i)}}
			node.Do = append(node.Do, scenario.Action{Tasks: tasks})
		}
	}
	return node
}

// outcome is what must not depend on how a thread was driven.
type outcome struct {
	Log []string
	N   int
	// Work counts the entries into calls that never pause.
	Work map[string]int
}

// finish drives a thread to its end. pick chooses which open questions to answer,
// and between runs before every operation.
func finish(t *testing.T, p *scenario.Player, pick func([]string) []string, between func()) outcome {
	t.Helper()
	result := outcome{Work: map[string]int{}}
	for op := (scenario.Op{Op: "run"}); ; between() {
		seen, err := p.Do(t.Context(), op)
		if err != nil || seen.Result == "refused" {
			t.Fatalf("%s: %s, %v", op.Op, seen.Result, err)
		}
		for label, count := range seen.Entered {
			if strings.Contains(label, ".work") {
				result.Work[label] += count
			}
		}
		if seen.Result == "done" {
			result.Log, result.N = seen.Log, seen.N
			return result
		}
		op = scenario.Op{Op: "continue"}
		for _, question := range pick(seen.Questions) {
			answer, _ := json.Marshal("re " + question)
			if op.Op = "resume"; op.Answers == nil {
				op.Answers = map[string]json.RawMessage{}
			}
			op.Answers[question] = answer
		}
	}
}

// Answering in any order and any subsets, in any mode, while the thread is pruned
// and moved between stores, comes to the same as answering everything at once.
func TestAnyOrderGivesTheSameState(t *testing.T) {
	t.Parallel()
	for seed := range uint64(24) {
		r := rand.New(rand.NewPCG(seed, 1))
		graph := randomGraph(r, 0)
		want := finish(t, scenario.NewPlayer(graph, on(memory.New(), fermata.Sync)), slices.Clone, func() {})

		var s store.Store = memory.New()
		player := scenario.NewPlayer(graph, scenario.Config{
			Durability: modes[seed%3],
			Open: func(context.Context) (store.Store, func() error, error) {
				return s, func() error { return nil }, nil
			},
		})
		some := func(open []string) []string {
			r.Shuffle(len(open), func(i, j int) { open[i], open[j] = open[j], open[i] })
			return open[:r.IntN(len(open)+1)]
		}
		finished := map[string]bool{}
		disturb := func() {
			checkNothingRanAgain(t, s, player.Thread, finished)
			switch r.IntN(6) {
			case 0:
				must(t, fermata.Prune(t.Context(), s, player.Thread, 1+r.IntN(2)))
			case 1:
				var file bytes.Buffer
				must(t, fermata.Export(t.Context(), s, player.Thread, &file))
				s = memory.New()
				_, err := fermata.Import(t.Context(), s, &file)
				must(t, err)
			}
		}
		got := finish(t, player, some, disturb)
		checkNothingRanAgain(t, s, player.Thread, finished)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("seed %d (-at once +in any order):\n%s", seed, diff)
		}
	}
}

// checkNothingRanAgain looks in the last run for an attempt at an address that an
// earlier run finished, and adds what the last run finished.
func checkNothingRanAgain(t *testing.T, s store.Store, thread string, finished map[string]bool) {
	t.Helper()
	reader := fermata.Inspect(s, thread)
	state, err := reader.State(t.Context())
	must(t, err)
	now := map[string]bool{}
	for action, err := range reader.Trace(t.Context()) {
		must(t, err)
		if action.RunID != state.RunID || action.Outcome == fermata.OutcomeReused {
			continue
		}
		if finished[action.Address] || now[action.Address] {
			t.Fatalf("%s ran again", action.Address)
		}
		now[action.Address] = action.Outcome == fermata.OutcomeDone
	}
	maps.Copy(finished, now)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
