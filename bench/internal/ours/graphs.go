package ours

import (
	"context"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/bench/internal/job"
	"github.com/fermata/fermata/llm"
)

type counter struct {
	Count int `json:"count"`
	Limit int `json:"limit"`
}

func newLoop() (*fermata.Graph[counter], error) {
	b := fermata.NewBuilder[counter]("loop")
	b.Node("step", func(_ context.Context, s *counter) error {
		s.Count++
		return nil
	})
	b.Edge(fermata.Start, "step")
	b.Route("step", func(s *counter) string {
		if s.Count < s.Limit {
			return "step"
		}
		return fermata.End
	}, "step", fermata.End)
	return b.Compile()
}

type squares struct {
	Size    int               `json:"size"`
	Squares fermata.List[int] `json:"squares"`
}

func newFanOut() (*fermata.Graph[squares], error) {
	b := fermata.NewBuilder[squares]("fanout")
	square := fermata.NewWorker(b, "square", func(_ context.Context, s *squares, n int) error {
		s.Squares.Append(n * n)
		return nil
	})
	square.FanOut(fermata.Start, func(s *squares) []int {
		items := make([]int, s.Size)
		for i := range items {
			items[i] = i
		}
		return items
	})
	return b.Compile()
}

type approval struct {
	Request string `json:"request"`
	Answer  string `json:"answer"`
}

func newGate() (*fermata.Graph[approval], error) {
	return fermata.Workflow("gate", func(ctx context.Context, s *approval) (err error) {
		s.Answer, err = fermata.Ask[string](ctx, s.Request)
		return err
	})
}

type conversation struct {
	Messages llm.History `json:"messages"`
}

func newChat() (*fermata.Graph[conversation], error) {
	return fermata.Workflow("chat", func(_ context.Context, s *conversation) error {
		s.Messages.Append(llm.Assistant(job.Text(s.Messages.Len())))
		return nil
	})
}
