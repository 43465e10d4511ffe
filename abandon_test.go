package fermata_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/fermata/fermata"
)

func TestAbandonedTasksShowHowFarTheyGot(t *testing.T) {
	inner := fermata.NewBuilder[job]("inner")
	inner.Node("wait", func(ctx context.Context, _ *job) error { _, err := fermata.Ask[bool](ctx, "Go on?"); return err })
	inner.Edge(fermata.Start, "wait")
	inner.OnAbandon(func(s *job, _ []fermata.Recorded) error { s.Log.Append("tidied"); return nil })
	child := compile(t, inner)

	b := fermata.NewBuilder[job]("outer")
	fermata.NewWorker(b, "work", func(ctx context.Context, _ *job, item int) error {
		if item == 1 {
			return nil
		}
		_, err := fermata.Do(ctx, "outer", func(ctx context.Context, _ string) (job, error) {
			_, _ = fermata.Do(ctx, "inner", func(context.Context, string) (int, error) { return 7, nil })
			if _, err := fermata.AskWith(ctx, "Sure?", fermata.AskOptions[bool]{Name: "sure"}); err != nil {
				return job{}, err
			}
			return fermata.Call(ctx, child, note("called"))
		})
		return err
	}).FanOut(fermata.Start, func(*job) []int { return []int{1, 2} })
	b.Configure("work", fermata.NodeConfig[job]{Calls: []fermata.AnyGraph{child}})
	var seen []string
	b.OnAbandonTasks(func(_ *job, tasks []fermata.AbandonedTask) error {
		for _, task := range tasks {
			seen = append(seen, fmt.Sprintf("%s %s %s", task.Node, task.Item, task.Subgraphs[0]["log"]))
			for _, r := range task.Results {
				seen = append(seen, fmt.Sprintf("%s=%s", r.Name, r.Value))
			}
		}
		return nil
	})
	thread := inMemory(compile(t, b)).With(fermata.Options{Abandon: true})
	res := ok(thread.Run(t.Context(), nil))(t)
	ok(thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: true}))(t)
	ok(thread.Run(t.Context(), nil))(t)
	if got, want := fmt.Sprint(seen), `[work 2 ["called","tidied"] inner=7 sure=true]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
