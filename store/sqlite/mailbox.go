package sqlite

import (
	"context"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

var _ store.Mailbox = (*Store)(nil)

const ofThread = " WHERE thread = (SELECT key FROM fermata_threads WHERE id = ?)"

// Post implements [store.Mailbox].
func (s *Store) Post(ctx context.Context, thread string, entries ...store.Mail) error {
	if err := contract.CheckPost(thread, entries); err != nil {
		return err
	}
	var diff mailbox.Diff
	err := s.writeData(ctx, func(tx *statements) error {
		j, err := s.openJournal(tx, thread)
		if err != nil {
			return err
		}
		if diff, err = mailbox.Post(j.pick, entries); err != nil || len(diff.AddEntries) == 0 {
			return decline(err)
		}
		if !j.exists {
			if j.key, err = touch(tx, thread); err != nil {
				return err
			}
		}
		return j.save(diff)
	})
	if err == nil {
		s.watches.Posted(thread, diff.Tally.LastMail)
	}
	return contract.Fail(thread, err)
}

// Withdraw implements [store.Mailbox].
func (s *Store) Withdraw(ctx context.Context, thread, run string) error {
	if err := contract.CheckWithdraw(thread, run); err != nil {
		return err
	}
	return contract.Fail(thread, s.writer.do(ctx, durable, func(tx *statements) error {
		j, err := s.openJournal(tx, thread)
		if err != nil {
			return err
		}
		diff, err := mailbox.Withdraw(j.pick, run)
		if err != nil || len(diff.DropEntries) == 0 {
			return decline(err)
		}
		return j.save(diff)
	}))
}

// Mail implements [store.Mailbox].
func (s *Store) Mail(ctx context.Context, thread string, query store.MailQuery) (found []store.Mail, err error) {
	if err := store.ValidateID(thread); err != nil {
		return nil, err
	}
	scan := func(row mailbox.Row) (store.Mail, error) { return mailbox.ScanMail(row, s.keys, thread) }
	err = s.readNewTables(ctx, func() error {
		// An agent looks before each call of its model, and mostly there is nothing new.
		var some bool
		err := s.writer.peek(s.reads, func(db *statements) error {
			return db.row("SELECT EXISTS (SELECT 1 FROM fermata_threads WHERE id = ? AND last_mail > ?)", thread, query.After).Scan(&some)
		})
		if err != nil || !some {
			return err
		}
		found, err = collect(s.reads, nil, scan, "SELECT "+mailbox.MailColumns+" FROM fermata_mail INDEXED BY fermata_mail_state"+ofThread+
			" AND state IN (SELECT value FROM json_each(?)) AND seq > ? ORDER BY seq", thread, jsonArray(mailbox.States(query)), query.After)
		return err
	})
	return found, contract.Fail(thread, err)
}

// Waits implements [store.Mailbox].
func (s *Store) Waits(ctx context.Context, thread string, ids ...string) (found []store.Wait, err error) {
	if err := contract.CheckWaits(thread, ids); err != nil {
		return nil, err
	}
	query, args := "SELECT "+mailbox.OpenWaitColumns+" FROM fermata_waits INDEXED BY fermata_waits_id"+ofThread, []any{thread}
	if len(ids) > 0 {
		query, args = query+" AND id IN (SELECT value FROM json_each(?))", append(args, jsonArray(ids))
	}
	scan := func(row mailbox.Row) (store.Wait, error) { return mailbox.ScanOpenWait(row, s.keys, thread) }
	err = s.readNewTables(ctx, func() error {
		found, err = collect(s.reads, nil, scan, query+" ORDER BY since, id", args...)
		return err
	})
	return found, contract.Fail(thread, err)
}

// Watch implements [store.Mailbox].
func (s *Store) Watch(thread string, after int64, notify func()) (stop func()) {
	return s.watches.Watch(thread, after, notify)
}

func (s *Store) lastMail(ctx context.Context, threads []string) (map[string]int64, error) {
	found := map[string]int64{}
	err := s.readNewTables(ctx, func() error {
		return s.reads.each(func(row mailbox.Row) error {
			var (
				id   string
				last int64
			)
			err := row.Scan(&id, &last)
			found[id] = last
			return err
		}, "SELECT id, last_mail FROM fermata_threads WHERE id IN (SELECT value FROM json_each(?)) AND last_mail > 0", jsonArray(threads))
	})
	return found, err
}
