package journal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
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
	stopped bool
	// renewed is when the last renewal that succeeded was sent.
	renewed atomic.Pointer[time.Time]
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
		l.renewed.Store(new(time.Now()))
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

// age is how long the lease has gone unrenewed. It goes by the wall clock too, since
// the monotonic one stands still while a machine is suspended.
func (l *Lease) age() time.Duration {
	now, renewed := time.Now(), *l.renewed.Load()
	return max(now.Sub(renewed), now.Round(0).Sub(renewed))
}

// Confirm fails unless the thread is still held. It asks the store only if the lease
// may have run out, as when the process was frozen. A nil lease is always held.
func (l *Lease) Confirm() error {
	if l == nil {
		return nil
	}
	if l.age() >= l.grant.TTL {
		if err := l.extend(); err != nil {
			l.cancel(errNotRenewed(err))
		}
	}
	return context.Cause(l.ctx)
}

func errNotRenewed(cause error) error {
	if errors.Is(cause, store.ErrLeaseLost) {
		return cause
	}
	return fmt.Errorf("%w: it could not be renewed: %w", store.ErrLeaseLost, cause)
}

// extend asks the store once to renew the lease.
func (l *Lease) extend() error {
	began := time.Now()
	ctx, cancel := context.WithTimeoutCause(l.ctx, max(l.grant.TTL-l.age(), l.grant.TTL/3), ErrNoAnswer)
	defer cancel()
	err := guard(func() error { return l.Store.Renew(ctx, l.grant) })
	if err == nil {
		l.renewed.Store(&began)
	}
	return err
}

func (l *Lease) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return
	}
	switch err := l.extend(); {
	case err == nil:
		l.timer.Reset(l.grant.TTL / 3)
	case errors.Is(err, store.ErrLeaseLost) && l.releasing.Load():
		// Only that append can tell a loss from its own release.
	case errors.Is(err, store.ErrLeaseLost) || l.age() >= l.grant.TTL:
		l.cancel(errNotRenewed(err))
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
	_ = guard(func() error { return l.Store.Release(ctx, l.grant) })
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

// ErrNoAnswer is the cause of a context that ended because a store took too long, and not
// because anyone wanted the work stopped.
var ErrNoAnswer = fmt.Errorf("the store did not answer: %w", context.DeadlineExceeded)

// append writes a batch, trying again while the store's errors may be passing.
// Appends are idempotent, so an unacknowledged one is safe to repeat.
func (l *Lease) append(batch store.Batch) error {
	l.releasing.Store(batch.Release)
	// A try that hangs, as on a dead connection, is cut short. Each such try doubles the
	// time allowed, so that a store that is merely slow gets there in the end.
	timeout := l.grant.TTL/3 + timePerByte*time.Duration(sizeOf(batch))
	var pause backoff
	var firstFailure time.Time
	for try := 1; ; try++ {
		timedOut, err := l.tryAppend(batch, timeout)
		switch {
		case err == nil:
			return nil
		case try > 1 && batch.Release && len(batch.Records) == 0 && errors.Is(err, store.ErrLeaseLost):
			// With no records a store cannot tell a repeat. Every record is durable by
			// now, and the try that went unacknowledged may itself have ended the lease.
			return nil
		case l.ctx.Err() != nil:
			return context.Cause(l.ctx)
		case try == 1:
			firstFailure = time.Now()
		}
		allowed := min(l.grant.TTL, patience)
		if timedOut {
			timeout, allowed = 2*timeout, patience
		}
		if Lasting(err) || time.Since(firstFailure) >= allowed {
			return err
		}
		pause.sleep(l.ctx)
	}
}

// timePerByte allows a large batch about a second for each mebibyte.
const timePerByte = time.Microsecond

func sizeOf(batch store.Batch) (size int) {
	for _, record := range batch.Records {
		size += len(record.Data)
	}
	return size
}

func (l *Lease) tryAppend(batch store.Batch, timeout time.Duration) (timedOut bool, err error) {
	ctx, cancel := context.WithTimeoutCause(l.ctx, timeout, ErrNoAnswer)
	defer cancel()
	err = guard(func() error { return l.Store.Append(ctx, l.grant, batch) })
	return err != nil && ctx.Err() != nil, err
}

var errStorePanicked = errors.New("the store panicked")

// guard calls a store, which may be the user's own code, from a goroutine in which a
// panic would end the process.
func guard(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %v\n\n%s", errStorePanicked, value, debug.Stack())
		}
	}()
	return call()
}

// Lasting reports an error of a store that trying again cannot cure.
func Lasting(err error) bool {
	for _, known := range []error{
		store.ErrLeaseLost, store.ErrConflict, store.ErrInvalid, store.ErrCorrupt, store.ErrNewerFormat, store.ErrClosed,
		store.ErrNotFound, store.ErrMailboxFull, store.ErrMailChanged, store.ErrKey, errStorePanicked,
	} {
		if errors.Is(err, known) {
			return true
		}
	}
	_, refused := errors.AsType[*store.WaitError](err)
	return refused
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
