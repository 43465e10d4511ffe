package journal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/store"
)

// DefaultLeaseTTL is how long a thread stays locked after its writer dies.
const DefaultLeaseTTL = 15 * time.Second

// Lease is a held thread. It renews itself until it ends.
type Lease struct {
	Reader
	// Info is the thread as it stood when the lease was taken.
	Info store.Thread

	grant store.Lease
	// ctx outlives the caller's, since finished work is recorded even after a
	// cancellation. It ends with the lease, and its cause says why.
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex // held while renewing
	timer   *time.Timer
	renewed time.Time
	stopped bool
	// releasing is set once an append may have ended the lease.
	releasing atomic.Bool
}

var errEnded = fmt.Errorf("%w: it was released", store.ErrLeaseLost)

// Acquire takes a thread. If it is busy, Acquire fails or, with wait, keeps trying.
func Acquire(ctx context.Context, s store.Store, thread string, ttl time.Duration, wait bool) (*Lease, error) {
	if err := store.ValidateID(thread); err != nil {
		return nil, err
	}
	if ttl <= 0 {
		ttl = DefaultLeaseTTL
	}
	l := &Lease{Reader: Reader{s, thread}, grant: store.Lease{Thread: thread, Token: Random(12), TTL: ttl}}
	for pause := backoff(0); ; {
		var err error
		l.renewed = time.Now()
		if l.Info, err = s.Acquire(ctx, l.grant); err == nil {
			break
		}
		if !errors.Is(err, store.ErrBusy) {
			l.release(ctx) // it may have been granted, with only the reply lost
			return nil, err
		}
		if !wait {
			return nil, err
		}
		if !pause.sleep(ctx) {
			return nil, fmt.Errorf("%w; gave up waiting: %w", err, ctx.Err())
		}
	}
	l.ctx, l.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = time.AfterFunc(ttl/3, l.renew)
	return l, nil
}

func (l *Lease) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(l.ctx, max(l.grant.TTL-began.Sub(l.renewed), l.grant.TTL/3))
	defer cancel()
	switch err := l.Store.Renew(ctx, l.grant); {
	case err == nil:
		l.renewed = began
		l.timer.Reset(l.grant.TTL / 3)
	case errors.Is(err, store.ErrLeaseLost) && l.releasing.Load():
		// Only that append can tell a loss from its own release.
	case errors.Is(err, store.ErrLeaseLost):
		l.cancel(err)
	case time.Since(l.renewed) >= l.grant.TTL:
		l.cancel(fmt.Errorf("%w: it could not be renewed: %w", store.ErrLeaseLost, err))
	default:
		l.timer.Reset(l.grant.TTL / 12)
	}
}

// OnLoss calls lost if the lease is lost or can no longer be written under.
func (l *Lease) OnLoss(lost func(cause error)) (stop func() bool) {
	return context.AfterFunc(l.ctx, func() { lost(context.Cause(l.ctx)) })
}

// Release gives the thread up, unless that has been done.
func (l *Lease) Release() {
	if l.stop() {
		l.release(l.ctx)
	}
}

// release is a courtesy: if it fails, the lease expires.
func (l *Lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(l.grant.TTL, patience))
	defer cancel()
	_ = l.Store.Release(ctx, l.grant)
}

// stop ends the renewals, waiting for one that is under way. It reports whether
// this was the first call.
func (l *Lease) stop() bool {
	l.cancel(errEnded)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer.Stop()
	first := !l.stopped
	l.stopped = true
	return first
}

// Delete deletes the thread.
func (l *Lease) Delete(ctx context.Context) error { return l.Store.Delete(ctx, l.grant) }

// patience is how long a failing store is given to come back.
const patience = 5 * time.Second

// append writes a batch, trying again while the store's errors may be passing.
// Appends are idempotent, so an unacknowledged one is safe to repeat.
func (l *Lease) append(batch store.Batch) error {
	l.releasing.Store(batch.Release)
	err := l.Store.Append(l.ctx, l.grant, batch)
	if err == nil {
		return nil
	}
	deadline := time.Now().Add(min(l.grant.TTL, patience))
	for pause := backoff(0); err != nil && !lasting(err) && time.Now().Before(deadline) && pause.sleep(l.ctx); {
		err = l.Store.Append(l.ctx, l.grant, batch)
		// With no records a store cannot tell a repeat. Every record is durable by
		// now, and the try that went unacknowledged may itself have ended the lease.
		if batch.Release && len(batch.Records) == 0 && errors.Is(err, store.ErrLeaseLost) {
			return nil
		}
	}
	if err != nil && l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	return err
}

func lasting(err error) bool {
	for _, known := range []error{
		store.ErrLeaseLost, store.ErrConflict, store.ErrInvalid, store.ErrCorrupt, store.ErrNewerFormat, store.ErrClosed,
	} {
		if errors.Is(err, known) {
			return true
		}
	}
	return false
}

// backoff is a wait that doubles each time, up to a quarter of a second.
type backoff time.Duration

func (b *backoff) sleep(ctx context.Context) bool {
	*b = min(max(2**b, backoff(2*time.Millisecond)), backoff(250*time.Millisecond))
	select {
	case <-time.After(time.Duration(*b/2 + rand.N(*b/2))):
		return true
	case <-ctx.Done():
		return false
	}
}
