package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

// A connection can go silent and stay open, so no call waits for ever, whatever its context.
const (
	// briefTimeout outlasts a wait for a row that a frozen process has locked.
	briefTimeout = 45 * time.Second
	// timePerByte allows for a link of 100 KB a second.
	timePerByte = 10 * time.Microsecond
	// longTimeout is for a call whose work grows with the data.
	longTimeout = 10 * time.Minute
	// suspectAfter is how long a call that times out must have waited to put the pool's
	// connections in doubt. They are replaced at most that often.
	suspectAfter = time.Second
)

// write runs work that changes a few rows.
func (s *Store) write(ctx context.Context, work func(context.Context) error) error {
	return s.writeWithin(ctx, briefTimeout, work)
}

func (s *Store) writeWithin(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	if s.readOnly {
		return contract.ErrReadOnly
	}
	return s.use(ctx, timeout, work)
}

// readNewTables runs a brief read of tables that the first release lacks, if they are there.
func (s *Store) readNewTables(ctx context.Context, look func(context.Context) error) error {
	if s.firstRelease {
		look = func(ctx context.Context) error { return ctx.Err() }
	}
	return s.use(ctx, briefTimeout, look)
}

// use runs work on the pool, and marks the failures that trying again cannot cure.
func (s *Store) use(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	if s.closed.Load() {
		return store.ErrClosed
	}
	start := time.Now()
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := work(bounded)
	if err == nil {
		return nil
	}
	if s.closed.Load() {
		return store.ErrClosed
	}
	if errors.Is(bounded.Err(), context.DeadlineExceeded) && time.Since(start) >= suspectAfter {
		s.reconnect()
		if ctx.Err() == nil { // the caller's own time is not up, and the error must not say so
			return fmt.Errorf("PostgreSQL gave no reply in %v", timeout)
		}
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch {
		case failure.Code == "25006": // read-only: another server has become the primary
			s.reconnect()
		case failure.Code == "XX001" || failure.Code == "XX002": // data or index corrupted
			return fmt.Errorf("%w: %w", store.ErrCorrupt, err)
		case strings.HasPrefix(failure.Code, "22") || strings.HasPrefix(failure.Code, "54"): // bad data, or past a limit
			return fmt.Errorf("%w: %w", store.ErrInvalid, err)
		}
	}
	return err
}

// reconnect has the pool replace its connections, each once it is idle. What is wrong with
// one is usually wrong with all, and each would otherwise cost a call to find out.
func (s *Store) reconnect() {
	last := s.reconnected.Load()
	if last != nil && time.Since(*last) < suspectAfter {
		return
	}
	if first := s.reconnected.CompareAndSwap(last, new(time.Now())); first {
		s.pool.Reset()
	}
}
