package runner_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/runner"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// silent is a store that never answers one call, nor those about the same thread for a while after it.
type silent struct {
	*memory.Store
	lasts time.Duration

	mu     sync.Mutex
	before int // the calls that are left before that one
	thread string
	until  time.Time
}

func (s *silent) hang(ctx context.Context, thread string) error {
	s.mu.Lock()
	first := s.before == 0
	if s.before--; first {
		s.thread, s.until = thread, time.Now().Add(s.lasts)
	}
	hangs := first || thread == s.thread && time.Now().Before(s.until)
	s.mu.Unlock()
	if hangs {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (s *silent) Acquire(ctx context.Context, lease store.Lease) (store.Thread, error) {
	if err := s.hang(ctx, lease.Thread); err != nil {
		return store.Thread{}, err
	}
	return s.Store.Acquire(ctx, lease)
}

func (s *silent) Renew(ctx context.Context, lease store.Lease) error {
	if err := s.hang(ctx, lease.Thread); err != nil {
		return err
	}
	return s.Store.Renew(ctx, lease)
}

func (s *silent) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if err := s.hang(ctx, lease.Thread); err != nil {
		return err
	}
	return s.Store.Append(ctx, lease, batch)
}

func (s *silent) Read(ctx context.Context, thread string, from, to int64) ([]store.Record, error) {
	if err := s.hang(ctx, thread); err != nil {
		return nil, err
	}
	return s.Store.Read(ctx, thread, from, to)
}

func (s *silent) Get(ctx context.Context, thread string) (store.Thread, error) {
	if err := s.hang(ctx, thread); err != nil {
		return store.Thread{}, err
	}
	return s.Store.Get(ctx, thread)
}

func (s *silent) Post(ctx context.Context, thread string, entries ...store.Mail) error {
	if err := s.hang(ctx, thread); err != nil {
		return err
	}
	return s.Store.Post(ctx, thread, entries...)
}

func (s *silent) Mail(ctx context.Context, thread string, query store.MailQuery) ([]store.Mail, error) {
	if err := s.hang(ctx, thread); err != nil {
		return nil, err
	}
	return s.Store.Mail(ctx, thread, query)
}

func (s *silent) Waits(ctx context.Context, thread string, ids ...string) ([]store.Wait, error) {
	if err := s.hang(ctx, thread); err != nil {
		return nil, err
	}
	return s.Store.Waits(ctx, thread, ids...)
}

func TestNoRunFailsForACallThatTheStoreNeverAnswers(t *testing.T) {
	t.Parallel()
	const calls = 32 // more than an undisturbed approval makes
	// These mostly wait, so they all run at once.
	var cases sync.WaitGroup
	for _, lasts := range []time.Duration{0, 4 * time.Second} {
		for call := range calls {
			cases.Go(func() {
				t.Run(fmt.Sprint("call ", call, " and ", lasts), func(t *testing.T) { approveInSilence(t, call, lasts) })
			})
		}
	}
	cases.Wait()
}

// approveInSilence answers a thread that then sleeps and waits for a child.
func approveInSilence(t *testing.T, call int, lasts time.Duration) {
	ctx, s := t.Context(), &silent{Store: memory.New(), lasts: lasts, before: -1}
	ended := fermata.NewTopic[fermata.ChildEnd]("ended")
	child := compiled(fermata.Workflow("child", func(ctx context.Context, _ *job) error {
		_, err := ended.Drain(ctx) // which reads its mailbox
		return err
	}))
	graph := graphOf(func(ctx context.Context, s *job) error {
		if _, err := fermata.Ask[string](ctx, "go on?"); err != nil {
			return err
		}
		if err := fermata.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		if _, err := fermata.Spawn(ctx, child, nil, fermata.SpawnOptions{Topic: ended}); err != nil {
			if ctx.Err() == nil && !errors.Is(err, fermata.ErrLeaseLost) { // after which it can write nothing
				t.Errorf("the node was left to deal with this: %v", err)
			}
			return err
		}
		end, err := ended.Receive(ctx)
		s.Name = string(end.Status)
		return err
	})
	paused, err := graph.Thread(s.Store, "t").Run(ctx, nil)
	must(t, err)
	r, err := runner.New(ctx, runner.Config{
		Store: s, Graphs: []fermata.AnyGraph{graph, child}, Options: fermata.Options{LeaseTTL: 2 * time.Second}, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	defer func() { must(t, r.Shutdown(ctx)) }()
	_, err = r.Submit(ctx, runner.Request{Graph: "job", Thread: "t", Command: runner.Resume(fermata.Answers{paused.Interrupts[0].ID: "yes"}, nil)})
	must(t, err)

	s.before = call
	must(t, r.Start())
	eventually(t, "both threads to be done", func() bool {
		unfinished := 0
		for info, err := range fermata.Threads(ctx, s.Store, store.Filter{}) {
			must(t, err)
			all, err := r.Runs(ctx, info.ID, 0)
			if must(t, err); info.Status != fermata.StatusDone {
				unfinished++
			}
			for _, run := range all {
				if run.Status == runner.StatusFailed {
					t.Fatalf("a run of %s failed: %s", info.Graph, run.Error)
				} else if run.Status != runner.StatusSucceeded {
					unfinished++
				}
			}
		}
		return unfinished == 0
	})
	last, err := graph.Thread(s.Store, "t").State(ctx)
	must(t, err)
	equal(t, "how the child ended", last.State.Name, string(fermata.StatusDone))
}
