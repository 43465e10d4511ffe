package ours

import (
	"context"
	"crypto/rand"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/bench/internal/job"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store"
)

// open times reading the state of a thread of about Size steps. That depends on
// how long ago its last snapshot was, so it takes the mean of several lengths.
func (c *contender) open(ctx context.Context, t task) (job.Reply, error) {
	const lengths, stride = 16, 37
	threads := make([]string, lengths)
	for i := range threads {
		threads[i] = fmt.Sprint("long-", t.Size, "-", i)
		if _, err := t.store.Get(ctx, threads[i]); err == nil {
			continue
		}
		thread := c.loopGraph.With(t.options).Thread(t.store, threads[i])
		if _, err := thread.Run(ctx, func(s *counter) { s.Limit = t.Size + (lengths-1-i)*stride }); err != nil {
			return job.Reply{}, err
		}
	}
	var last counter
	seconds, err := t.Time(func() (err error) {
		for _, thread := range threads {
			if last, err = stored[counter](ctx, t.store, thread); err != nil {
				break
			}
		}
		return err
	})
	return job.Reply{Seconds: seconds / lengths, Result: strconv.Itoa(last.Count)}, err
}

// park adds Size paused threads, and reports what the process then holds.
func (c *contender) park(ctx context.Context, t task) (job.Reply, error) {
	return holdingAfter(t.Size, func() error {
		_, err := ask(ctx, c.gateGraph.Thread(t.store, rand.Text()))
		return err
	})
}

// holdingAfter adds so many threads, and reports the live heap and the goroutines.
func holdingAfter(threads int, add func() error) (job.Reply, error) {
	var group errgroup.Group
	group.SetLimit(64)
	for range threads {
		group.Go(add)
	}
	err := group.Wait()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return job.Reply{Figures: map[string]float64{"heap": float64(memory.HeapAlloc), "goroutines": float64(runtime.NumGoroutine())}}, err
}

// check checks all the threads in the store, which must be Size or so, and reports the
// most live heap that it finds at ten points on the way.
func (c *contender) check(ctx context.Context, t task) (job.Reply, error) {
	var threads int
	var memory runtime.MemStats
	var heap uint64
	began := time.Now()
	for checked, err := range fermata.Check(ctx, t.store, store.Filter{Order: store.ByID}, c.gateGraph) {
		if err != nil {
			return job.Reply{}, err
		}
		if found := slices.Concat(checked.Findings, checked.Unchecked); len(found) > 0 {
			return job.Reply{}, fmt.Errorf("thread %q: %v", checked.Thread, found)
		}
		if threads++; threads%max(t.Size/10, 1) == 0 {
			runtime.GC()
			runtime.ReadMemStats(&memory)
			heap = max(heap, memory.HeapAlloc)
		}
	}
	figures := map[string]float64{"heap": float64(heap), "seconds": time.Since(began).Seconds()}
	return job.Reply{Result: fmt.Sprint(threads), Figures: figures}, nil
}

// CrowdSteps is how many steps each thread of the work "crowd" takes.
const CrowdSteps = 100

// crowd runs the loop on Size threads at once.
func (c *contender) crowd(ctx context.Context, t task) (job.Reply, error) {
	graph := c.loopGraph.With(fermata.Options{Durability: t.options.Durability})
	var steps atomic.Int64
	seconds, err := t.Time(func() error {
		steps.Store(0)
		var group errgroup.Group
		for range t.Size {
			group.Go(func() error {
				final, err := graph.Thread(t.store, rand.Text()).Run(ctx, func(s *counter) { s.Limit = CrowdSteps })
				steps.Add(int64(final.State.Count))
				return err
			})
		}
		return group.Wait()
	})
	return job.Reply{Seconds: seconds, Result: fmt.Sprint(steps.Load())}, err
}

// waitOnModel has Size runs wait at once for a model, which replies only when
// the last of them has called it. It reports the process's peak memory.
func waitOnModel(ctx context.Context, t task) (job.Reply, error) {
	var waiting, replied atomic.Int64
	var goroutines int
	everyone := make(chan struct{})
	model := func(ctx context.Context, _ string) (llm.Message, error) {
		if waiting.Add(1) == int64(t.Size) {
			goroutines = runtime.NumGoroutine()
			close(everyone)
		}
		select {
		case <-everyone:
			return llm.Assistant(job.Text(1)), nil
		case <-ctx.Done():
			return llm.Message{}, ctx.Err()
		}
	}
	graph, err := fermata.Workflow("slow", func(ctx context.Context, s *conversation) error {
		reply, err := fermata.Do(ctx, "model", model)
		s.Messages.Append(reply)
		return err
	})
	if err != nil {
		return job.Reply{}, err
	}
	group, ctx := errgroup.WithContext(ctx)
	for range t.Size {
		group.Go(func() error {
			final, err := graph.Thread(t.store, rand.Text()).Run(ctx, func(s *conversation) { s.Messages.Append(llm.User(job.Text(0))) })
			if final.State.Messages.Len() == 2 {
				replied.Add(1)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return job.Reply{}, err
	}
	peak, err := peakMemory()
	return job.Reply{Result: fmt.Sprint(replied.Load()), Figures: map[string]float64{"peak": peak, "goroutines": float64(goroutines)}}, err
}

// peakMemory returns the most bytes that the process has had resident.
func peakMemory() (float64, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	if runtime.GOOS == "darwin" {
		return float64(usage.Maxrss), err
	}
	return float64(usage.Maxrss) * 1024, err
}
