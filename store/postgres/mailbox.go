package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

var _ store.Mailbox = (*Store)(nil)

// errUnchanged rolls back a transaction that has found nothing to do.
var errUnchanged = errors.New("nothing to change")

// Post implements [store.Mailbox].
func (s *Store) Post(ctx context.Context, thread string, entries ...store.Mail) error {
	if err := contract.CheckPost(thread, entries); err != nil {
		return err
	}
	size := 0
	for _, mail := range entries {
		size += len(mail.Data)
	}
	var diff mailbox.Diff
	err := s.writeData(ctx, size, func(ctx context.Context) error {
		return s.transact(ctx, func(t *tx) (err error) {
			j := t.lock(lockOrCreate, thread)
			if diff, err = mailbox.Post(j.pick, entries); err != nil {
				return err
			}
			if len(diff.AddEntries) == 0 {
				return errUnchanged
			}
			j.save(diff)
			return nil
		})
	})
	if err != nil && !errors.Is(err, errUnchanged) {
		return contract.Fail(thread, err)
	}
	s.watches.Posted(thread, diff.Tally.LastMail)
	return nil
}

// Withdraw implements [store.Mailbox].
func (s *Store) Withdraw(ctx context.Context, thread, run string) error {
	if err := contract.CheckWithdraw(thread, run); err != nil {
		return err
	}
	return contract.Fail(thread, s.write(ctx, func(ctx context.Context) error {
		return s.transact(ctx, func(t *tx) error {
			j := t.lock(lockIfThere, thread)
			diff, err := mailbox.Withdraw(j.pick, run)
			if len(diff.DropEntries) > 0 {
				j.save(diff)
			}
			return err
		})
	}))
}

// Mail implements [store.Mailbox].
func (s *Store) Mail(ctx context.Context, thread string, query store.MailQuery) (found []store.Mail, err error) {
	if err := store.ValidateID(thread); err != nil {
		return nil, err
	}
	states := column(mailbox.States(query), func(state *mailbox.State) int64 { return int64(*state) })
	scan := func(row mailbox.Row) (store.Mail, error) { return mailbox.ScanMail(row, s.keys, thread) }
	// OFFSET 0 keeps the subquery apart, as one lookup for each state.
	found, err = readAll(ctx, s, scan, `
		SELECT m.* FROM unnest($2::bigint[]) AS wanted, LATERAL (
			SELECT `+mailbox.MailColumns+` FROM fermata_mail WHERE `+ofThread+` AND state = wanted AND seq > $3 OFFSET 0
		) m ORDER BY seq`, thread, states, query.After)
	return found, contract.Fail(thread, err)
}

// Waits implements [store.Mailbox].
func (s *Store) Waits(ctx context.Context, thread string, ids ...string) (found []store.Wait, err error) {
	if err := contract.CheckWaits(thread, ids); err != nil {
		return nil, err
	}
	which, arg := ofThread, any(thread)
	if len(ids) > 0 {
		which, arg = "ref = ANY($1::text[])", refs(thread, ids)
	}
	scan := func(row mailbox.Row) (store.Wait, error) { return mailbox.ScanOpenWait(row, s.keys, thread) }
	found, err = readAll(ctx, s, scan, "SELECT "+mailbox.OpenWaitColumns+"::text FROM fermata_waits WHERE "+which+" ORDER BY since, id", arg)
	return found, contract.Fail(thread, err)
}

// readAll runs a query of the mailbox in a transaction, for the sake of planSettings.
func readAll[T any](ctx context.Context, s *Store, scan func(mailbox.Row) (T, error), query string, args ...any) (found []T, err error) {
	err = s.readNewTables(ctx, func(ctx context.Context) error {
		return s.transact(ctx, func(t *tx) error {
			gather(t, &found, scan, query, args...)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// Watch implements [store.Mailbox]. It polls for what other processes post: LISTEN does
// not work through a pooler, and NOTIFY makes all commits that use it take turns.
func (s *Store) Watch(thread string, after int64, notify func()) (stop func()) {
	return s.watches.Watch(thread, after, notify)
}

func (s *Store) lastMail(ctx context.Context, threads []string) (map[string]int64, error) {
	found := map[string]int64{}
	err := s.readNewTables(ctx, func(ctx context.Context) error {
		rows, _ := s.pool.Query(ctx, s.sql("SELECT id, last_mail FROM fermata_threads WHERE id = ANY($1::text[]) AND last_mail > 0"), s.fixed, threads)
		var (
			id   string
			last int64
		)
		_, err := pgx.ForEachRow(rows, []any{&id, &last}, func() error {
			found[id] = last
			return nil
		})
		return err
	})
	return found, err
}
