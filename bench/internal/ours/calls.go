package ours

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/bench/internal/job"
	"github.com/fermata/fermata/store"
)

// increment counts one with a call of Do.
func increment(ctx context.Context, s *counter) (err error) {
	count := s.Count
	s.Count, err = fermata.Do(ctx, "increment", func(context.Context, string) (int, error) { return count + 1, nil })
	return err
}

// calls times a node that calls Do Size times.
func calls(ctx context.Context, t task) (job.Reply, error) {
	graph, err := fermata.Workflow("calls", func(ctx context.Context, s *counter) (err error) {
		for s.Count < s.Limit && err == nil {
			err = increment(ctx, s)
		}
		return err
	})
	if err != nil {
		return job.Reply{}, err
	}
	seconds, final, err := timeRuns(ctx, t, graph, func(s *counter) { s.Limit = t.Size })
	return job.Reply{Seconds: seconds, Result: strconv.Itoa(final.Count)}, err
}

// rounds takes one node through Size rounds of Do and Ask, and weighs its journal.
func rounds(ctx context.Context, t task) (job.Reply, error) {
	graph, err := fermata.Workflow("rounds", func(ctx context.Context, s *counter) error {
		for s.Count < s.Limit {
			if err := increment(ctx, s); err != nil {
				return err
			}
			if _, err := fermata.Ask[bool](ctx, "go on?"); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return job.Reply{}, err
	}
	thread := graph.Thread(t.store, rand.Text())
	last, err := thread.Run(ctx, func(s *counter) { s.Limit = t.Size })
	for err == nil && len(last.Interrupts) > 0 {
		last, err = thread.Resume(ctx, fermata.Answers{last.Interrupts[0].ID: true})
	}
	if err != nil {
		return job.Reply{}, err
	}
	bytes, err := journalBytes(ctx, t.store, thread.ID())
	return job.Reply{Result: strconv.Itoa(last.State.Count), Figures: map[string]float64{"bytes": bytes / float64(t.Size)}}, err
}

// journalBytes adds up a thread's records, snapshots included.
func journalBytes(ctx context.Context, s store.Store, id string) (bytes float64, err error) {
	thread, err := s.Get(ctx, id)
	if err != nil {
		return 0, fmt.Errorf("weigh the journal: %w", err)
	}
	records, err := s.Read(ctx, id, 1, thread.Head)
	for _, record := range records {
		bytes += float64(len(record.Data))
	}
	return bytes, err
}
