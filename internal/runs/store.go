package runs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// lasting are the errors of a store that trying again does not cure.
var lasting = []error{
	store.ErrNotFound, store.ErrBusy, store.ErrLeaseLost, store.ErrConflict, store.ErrInvalid, store.ErrCorrupt,
	store.ErrNewerFormat, store.ErrMailboxFull, store.ErrMailChanged,
}

// Timed makes a call to a database with a deadline. If that fails in a way that may
// pass, and not because the work was stopped, the error matches [ErrUnavailable].
func Timed(ctx context.Context, patience time.Duration, call func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := call(limited)
	if err == nil || wasStopped(ctx) {
		return err
	}
	for _, known := range lasting {
		if errors.Is(err, known) {
			return err
		}
	}
	if _, refused := errors.AsType[*store.WaitError](err); refused || errors.Is(err, ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// wasStopped reports whether a context has ended for a reason that is not the store's. The
// engine has deadlines of its own for the store, and ends a context whose lease it cannot renew.
func wasStopped(ctx context.Context) bool {
	cause := context.Cause(ctx)
	return cause != nil && !errors.Is(cause, journal.ErrNoAnswer) && !errors.Is(cause, store.ErrLeaseLost)
}

func timedValue[T any](ctx context.Context, patience time.Duration, call func(context.Context) (T, error)) (value T, err error) {
	err = Timed(ctx, patience, func(ctx context.Context) (err error) {
		value, err = call(ctx)
		return err
	})
	return value, err
}

// withDeadlines returns a store whose every call is [Timed], so that a connection that
// has gone silent holds nothing up for good.
func withDeadlines(s store.Store, patience time.Duration) store.Store {
	timed := timedStore{s, patience}
	if mailbox, found := store.As[store.Mailbox](s); found {
		return timedMailbox{timed, mailbox}
	}
	return timed
}

type timedStore struct {
	inner    store.Store
	patience time.Duration
}

// bulk is the patience for a call that may carry a whole thread.
func (s timedStore) bulk() time.Duration { return 2 * s.patience }

func (s timedStore) Unwrap() store.Store { return s.inner }

func (s timedStore) Acquire(ctx context.Context, lease store.Lease) (store.Thread, error) {
	return timedValue(ctx, s.patience, func(ctx context.Context) (store.Thread, error) { return s.inner.Acquire(ctx, lease) })
}

func (s timedStore) Renew(ctx context.Context, lease store.Lease) error {
	return Timed(ctx, s.patience, func(ctx context.Context) error { return s.inner.Renew(ctx, lease) })
}

func (s timedStore) Release(ctx context.Context, lease store.Lease) error {
	return Timed(ctx, s.patience, func(ctx context.Context) error { return s.inner.Release(ctx, lease) })
}

func (s timedStore) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	return Timed(ctx, s.bulk(), func(ctx context.Context) error { return s.inner.Append(ctx, lease, batch) })
}

func (s timedStore) Read(ctx context.Context, thread string, from, to int64) ([]store.Record, error) {
	return timedValue(ctx, s.bulk(), func(ctx context.Context) ([]store.Record, error) { return s.inner.Read(ctx, thread, from, to) })
}

func (s timedStore) Get(ctx context.Context, thread string) (store.Thread, error) {
	return timedValue(ctx, s.patience, func(ctx context.Context) (store.Thread, error) { return s.inner.Get(ctx, thread) })
}

func (s timedStore) List(ctx context.Context, filter store.Filter) (store.Page, error) {
	return timedValue(ctx, s.bulk(), func(ctx context.Context) (store.Page, error) { return s.inner.List(ctx, filter) })
}

func (s timedStore) Annotate(ctx context.Context, thread string, patch store.Metadata) error {
	return Timed(ctx, s.patience, func(ctx context.Context) error { return s.inner.Annotate(ctx, thread, patch) })
}

func (s timedStore) Compact(ctx context.Context, lease store.Lease, compaction store.Compaction) error {
	return Timed(ctx, s.bulk(), func(ctx context.Context) error { return s.inner.Compact(ctx, lease, compaction) })
}

func (s timedStore) Delete(ctx context.Context, lease store.Lease) error {
	return Timed(ctx, s.bulk(), func(ctx context.Context) error { return s.inner.Delete(ctx, lease) })
}

type timedMailbox struct {
	timedStore
	store.Mailbox
}

func (s timedMailbox) Post(ctx context.Context, thread string, entries ...store.Mail) error {
	return Timed(ctx, s.patience, func(ctx context.Context) error { return s.Mailbox.Post(ctx, thread, entries...) })
}

func (s timedMailbox) Mail(ctx context.Context, thread string, query store.MailQuery) ([]store.Mail, error) {
	return timedValue(ctx, s.bulk(), func(ctx context.Context) ([]store.Mail, error) { return s.Mailbox.Mail(ctx, thread, query) })
}

func (s timedMailbox) Waits(ctx context.Context, thread string, ids ...string) ([]store.Wait, error) {
	return timedValue(ctx, s.patience, func(ctx context.Context) ([]store.Wait, error) { return s.Mailbox.Waits(ctx, thread, ids...) })
}

func (s timedMailbox) Withdraw(ctx context.Context, thread, run string) error {
	return Timed(ctx, s.patience, func(ctx context.Context) error { return s.Mailbox.Withdraw(ctx, thread, run) })
}
