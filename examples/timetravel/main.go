// Command timetravel finishes a thread, forks it from before a step, and compares
// the two branches.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

type Quote struct {
	Price    int `json:"price"`
	Discount int `json:"discount"`
	Total    int `json:"total"`
}

func newGraph() (*fermata.Graph[Quote], error) {
	b := fermata.NewBuilder[Quote]("quote")
	b.Node("price", func(_ context.Context, q *Quote) error {
		fmt.Println("looking up the price")
		q.Price = 200
		return nil
	})
	b.Node("total", func(_ context.Context, q *Quote) error {
		q.Total = q.Price - q.Discount
		return nil
	})
	b.Edge(fermata.Start, "price")
	b.Edge("price", "total")
	return b.Compile()
}

// before finds the newest checkpoint on the current branch whose step holds a node.
func before(ctx context.Context, thread *fermata.Thread[Quote], node string) (fermata.CheckpointID, error) {
	for checkpoint, err := range thread.History(ctx, fermata.HistoryOptions{}) {
		if err != nil || slices.Contains(checkpoint.Next, node) {
			return checkpoint.ID, err
		}
	}
	return 0, errors.New("the node never ran")
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	graph, err := newGraph()
	if err != nil {
		return err
	}
	thread := graph.Thread(memory.New(), "quote-1")
	original, err := thread.Run(ctx, func(q *Quote) { q.Discount = 10 })
	if err != nil {
		return err
	}

	from, err := before(ctx, thread, "total")
	if err != nil {
		return err
	}
	forked, err := thread.Fork(ctx, from, func(q *Quote) { q.Discount = 50 })
	if err != nil {
		return err
	}
	for _, change := range fermata.Diff(original.Checkpoint, forked.Checkpoint) {
		fmt.Printf("%s: %s -> %s\n", change.Path[0], change.Before, change.After)
	}

	for checkpoint, err := range thread.History(ctx, fermata.HistoryOptions{AllBranches: true}) {
		if err != nil {
			return err
		}
		fmt.Printf("%d after %d: %s, next %v\n", checkpoint.ID, checkpoint.Parent, checkpoint.Source, checkpoint.Next)
	}
	return nil
}
