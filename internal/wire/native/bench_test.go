package native_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/sqlite"
)

const size = 10_000

// counter counts up to Until, a step at a time, and then asks a question.
type counter struct {
	Until int `json:"until"`
	N     int `json:"n"`
}

func fill(ctx context.Context, s store.Store) error {
	b := fermata.NewBuilder[counter]("counter")
	b.Node("count", func(ctx context.Context, c *counter) (err error) {
		if c.N++; c.N >= c.Until {
			_, err = fermata.Ask[bool](ctx, "Go on?")
		}
		return err
	})
	b.Edge(fermata.Start, "count")
	b.Edge("count", "count")
	graph, err := b.Compile()
	if err != nil {
		return err
	}
	var runs errgroup.Group
	runs.SetLimit(32)
	for i := range size {
		runs.Go(func() error {
			_, err := graph.Thread(s, fmt.Sprint("order-", i)).Run(ctx, nil)
			return err
		})
	}
	runs.Go(func() error {
		_, err := graph.Thread(s, "long").Run(ctx, func(c *counter) { c.Until = size })
		return err
	})
	return runs.Wait()
}

// BenchmarkPage reads the inspector's pages from 10,000 waiting threads, and from one of 10,000 steps.
func BenchmarkPage(b *testing.B) {
	ctx := b.Context()
	s, err := sqlite.Open(ctx, filepath.Join(b.TempDir(), "threads.db"), sqlite.Config{})
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	if err := fill(ctx, s); err != nil {
		b.Fatal(err)
	}
	measure := func(name string, read func() (any, error)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := read(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	long := fermata.Inspect(s, "long")
	measure("threads", func() (any, error) { return native.Threads(ctx, s, store.Filter{Order: store.ByUpdated, Limit: 50}) })
	measure("prefix", func() (any, error) { return native.ThreadsWithPrefix(ctx, s, store.Filter{Limit: 50}, "order-7") })
	measure("inbox", func() (any, error) {
		return native.Threads(ctx, s, store.Filter{Asking: true, Order: store.ByUpdated, Limit: 25})
	})
	measure("snapshot", func() (any, error) { return native.Snapshot(ctx, long, 0) })
	measure("history", func() (any, error) {
		return native.History(ctx, long, fermata.HistoryOptions{Before: size, AllBranches: true, Limit: 100})
	})
	measure("trace", func() (any, error) { return native.Trace(ctx, long, native.TraceQuery{Offset: size / 2, Limit: 200}) })
}
