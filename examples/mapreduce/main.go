// Command mapreduce counts words in documents side by side. One worker fails, and
// Continue runs only that one again.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync/atomic"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

// Counts is a reducer: Merge says how two writes combine.
type Counts map[string]int

func (c Counts) Merge(more Counts) Counts {
	for word, n := range c {
		more[word] += n
	}
	return more
}

type Survey struct {
	Documents fermata.List[string]    `json:"documents"`
	Counts    fermata.Reduced[Counts] `json:"counts"`
	Words     fermata.Sum[int]        `json:"words"`
	Summary   string                  `json:"summary"`
}

func newGraph(fetch func(document string) error) (*fermata.Graph[Survey], error) {
	b := fermata.NewBuilder[Survey]("survey")
	count := fermata.NewWorker(b, "count", func(_ context.Context, s *Survey, document string) error {
		counts := Counts{}
		for word := range strings.FieldsSeq(document) {
			counts[word]++
			s.Words.Add(1)
		}
		s.Counts.Write(counts)
		return fetch(document)
	})
	count.FanOut(fermata.Start, func(s *Survey) []string { return s.Documents.Slice() })
	b.Node("summarise", func(_ context.Context, s *Survey) error {
		s.Summary = fmt.Sprintf("%d words, %d of them \"rest\"", s.Words.Value(), s.Counts.Value()["rest"])
		return nil
	})
	b.Edge("count", "summarise")
	return b.Compile()
}

func main() {
	var fetches atomic.Int64
	var flaked atomic.Bool
	graph, err := newGraph(func(document string) error {
		if fetches.Add(1); strings.Contains(document, "long") && !flaked.Swap(true) {
			return errors.New("connection reset")
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	thread := graph.Thread(memory.New(), "survey-1").With(fermata.Options{Concurrency: 2})
	res, err := thread.Run(ctx, func(s *Survey) { s.Documents.Append("a short rest", "a long rest", "no pause at all") })
	fmt.Println(err)
	fmt.Println("kept so far:", res.State.Words, "words")

	if res, err = thread.Continue(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.State.Summary, "after", fetches.Load(), "fetches")
}
