package ours

import (
	"context"
	"crypto/rand"
	"fmt"
	"runtime"
	"strconv"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/bench/internal/job"
)

// sleep adds Size sleeping threads, and reports what the process then holds.
func sleep(ctx context.Context, t task) (job.Reply, error) {
	graph, err := fermata.Workflow("nap", func(ctx context.Context, _ *counter) error { return fermata.Sleep(ctx, 72*time.Hour) })
	if err != nil {
		return job.Reply{}, err
	}
	defer runtime.KeepAlive(graph) // what it keeps of its threads counts
	return holdingAfter(t.Size, func() error {
		last, err := graph.Thread(t.store, rand.Text()).Run(ctx, nil)
		if err == nil && len(last.Waits) != 1 {
			err = fmt.Errorf("the thread has %d waits, not one", len(last.Waits))
		}
		return err
	})
}

// moreSignals is how many signals the work "signals" weighs.
const moreSignals = 20

// signals has one node receive Size signals, and weighs what each of the next few
// adds to the journal when it wakes the thread by itself.
func signals(ctx context.Context, t task) (job.Reply, error) {
	ticks := fermata.NewTopic[int]("ticks")
	b := fermata.NewBuilder[counter]("signals")
	b.Topics(ticks)
	b.Node("count", func(ctx context.Context, s *counter) error {
		for s.Count < s.Limit {
			tick, err := ticks.Receive(ctx)
			if err != nil {
				return err
			}
			s.Count += tick
		}
		return nil
	})
	b.Edge(fermata.Start, "count")
	graph, err := b.Compile()
	if err != nil {
		return job.Reply{}, err
	}
	thread := graph.Thread(t.store, rand.Text())
	// feed sends signals, has the thread take them, and weighs the journal.
	feed := func(count int, verb func(context.Context) (fermata.Snapshot[counter], error)) (float64, error) {
		for range count {
			if err := ticks.Send(ctx, thread, 1, fermata.SendOptions{}); err != nil {
				return 0, err
			}
		}
		if _, err := verb(ctx); err != nil {
			return 0, err
		}
		return journalBytes(ctx, t.store, thread.ID())
	}
	before, err := feed(t.Size, func(ctx context.Context) (fermata.Snapshot[counter], error) {
		return thread.Run(ctx, func(s *counter) { s.Limit = t.Size + moreSignals })
	})
	after := before
	for i := 0; i < moreSignals && err == nil; i++ {
		after, err = feed(1, thread.Wake)
	}
	if err != nil {
		return job.Reply{}, err
	}
	final, err := stored[counter](ctx, t.store, thread.ID())
	return job.Reply{Result: strconv.Itoa(final.Count - moreSignals), Figures: map[string]float64{"bytes": (after - before) / moreSignals}}, err
}
