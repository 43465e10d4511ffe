//go:build unix

package trust

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fermata/fermata"
)

// order is the state of the graph that every fault is tried on.
type order struct {
	Turn  int                  `json:"turn"`
	Log   fermata.List[string] `json:"log"`
	Said  fermata.Map[string]  `json:"said"`
	Total fermata.Sum[int]     `json:"total"`
}

// audit is the state of its innermost graph.
type audit struct {
	Name    string `json:"name"`
	Lap     int    `json:"lap"`
	Padding string `json:"padding"`
	Finding string `json:"finding"`
	// Calls is remembered from one turn to the next.
	Calls fermata.Sum[int] `json:"calls"`
}

const (
	turns = 2
	laps  = 6
	// snapshotPadding makes a lap write enough for snapshots to be taken in mid-run.
	snapshotPadding = 2 << 10
)

// workload builds the graph. Each turn has seven questions, six of them open at
// once: inside Go in two workers, and two graphs down.
//
//	prepare ─┬─ pack ×2 [Go ×2: Ask, Do] ────────────────────┬─ ship [Ask, Do]
//	         └─ review [legal, risk: Call audit [lap ×6, sign]] ┘
type workload struct {
	// tell hears of all that happens, outside the store.
	tell    func(event)
	padding int
}

func (w workload) graph() *fermata.Graph[order] {
	b := fermata.NewBuilder[order]("order")
	b.Node("prepare", watched(w, func(ctx context.Context, s *order) error {
		receipt, err := w.effect(ctx, fmt.Sprint(s.Turn, "/prepare"))
		s.Log.Append(receipt)
		return err
	}))
	fermata.NewWorker(b, "pack", w.pack).FanOut("prepare", func(*order) []string { return []string{"books", "tools"} })
	b.Subgraph("review", w.review())
	b.Node("ship", watched(w, func(ctx context.Context, s *order) error {
		receipt, err := w.approved(ctx, fmt.Sprint(s.Turn, "/ship/", s.Log.Len(), "/", s.Total.Value()))
		s.Log.Append(receipt)
		return err
	}))
	b.Edge(fermata.Start, "prepare")
	b.Edge("prepare", "review")
	b.Join([]string{"pack", "review"}, "ship")
	return compile(b)
}

func (w workload) pack(ctx context.Context, s *order, item string) error {
	w.entered(ctx)
	var futures []*fermata.Future[string]
	for _, part := range []string{"box", "label"} {
		name := fmt.Sprint(s.Turn, "/", item, "/", part)
		futures = append(futures, fermata.Go(ctx, part, func(ctx context.Context, _ string) (string, error) {
			return w.approved(ctx, name)
		}))
	}
	receipts, err := fermata.WaitAll(futures...)
	s.Log.Append(receipts...)
	s.Total.Add(len(item))
	return err
}

func (w workload) review() *fermata.Graph[order] {
	b, inner := fermata.NewBuilder[order]("review"), w.audit()
	for _, desk := range []string{"legal", "risk"} {
		b.Node(desk, watched(w, func(ctx context.Context, s *order) error {
			name := fmt.Sprint(s.Turn, "/", desk)
			final, err := fermata.CallWith(ctx, inner, func(a *audit) { a.Name, a.Lap = name, 0 }, fermata.CallOptions{Remember: true})
			s.Said.Set(name, final.Finding)
			s.Total.Add(100 * final.Calls.Value())
			return err
		}))
		b.Edge(fermata.Start, desk)
	}
	return compile(b)
}

func (w workload) audit() *fermata.Graph[audit] {
	b := fermata.NewBuilder[audit]("audit")
	b.Node("lap", watched(w, func(_ context.Context, s *audit) error {
		s.Lap++
		s.Padding = strings.Repeat(fmt.Sprint(s.Lap%10), w.padding)
		return nil
	}))
	b.Node("sign", watched(w, func(ctx context.Context, s *audit) (err error) {
		s.Calls.Add(1)
		s.Finding, err = w.approved(ctx, fmt.Sprint(s.Name, "/", s.Lap))
		return err
	}))
	b.Edge(fermata.Start, "lap")
	b.Route("lap", func(s *audit) string {
		if s.Lap < laps {
			return "lap"
		}
		return "sign"
	}, "lap", "sign")
	return compile(b)
}

// approved asks, and then has an effect that depends on the answer.
func (w workload) approved(ctx context.Context, name string) (string, error) {
	answer, err := fermata.Ask[string](ctx, name)
	if err != nil {
		return "", err
	}
	w.say(ctx, event{What: accepted, Name: name})
	return w.effect(ctx, answer)
}

func (w workload) effect(ctx context.Context, name string) (string, error) {
	receipt, err := fermata.Do(ctx, "effect", func(ctx context.Context, key string) (string, error) {
		w.say(ctx, event{What: acted, Name: name, Key: key})
		return "did " + name, nil
	})
	if err == nil {
		w.say(ctx, event{What: returned, Name: name})
	}
	return receipt, err
}

func (w workload) entered(ctx context.Context) {
	info, _ := fermata.Info(ctx)
	last := len(info.Path) - 1
	w.say(ctx, event{What: entered, Name: info.Path.String(), Key: info.Path[last].Task, Frame: fmt.Sprint([]fermata.Hop(info.Path[:last])), Step: info.Step})
}

func (w workload) say(ctx context.Context, e event) {
	info, _ := fermata.Info(ctx)
	e.Thread = info.Thread
	w.tell(e)
}

func watched[S any](w workload, node func(context.Context, *S) error) func(context.Context, *S) error {
	return func(ctx context.Context, s *S) error {
		w.entered(ctx)
		return node(ctx, s)
	}
}

func compile[S any](b *fermata.Builder[S]) *fermata.Graph[S] {
	graph, err := b.Compile()
	if err != nil {
		panic(errors.Join(errors.New("the test's own graph is wrong"), err))
	}
	return graph
}
