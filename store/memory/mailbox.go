package memory

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"sort"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

var _ store.Mailbox = (*Store)(nil)

// Post implements [store.Mailbox].
func (s *Store) Post(ctx context.Context, thread string, entries ...store.Mail) error {
	if err := contract.CheckPost(thread, entries); err != nil {
		return err
	}
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].Data = bytes.Clone(entries[i].Data)
	}
	var diff mailbox.Diff
	err := s.write(ctx, func() (err error) {
		t := s.threads[thread]
		if diff, err = mailbox.Post(t.pick, entries); err != nil || len(diff.AddEntries) == 0 {
			return err
		}
		if t == nil {
			t = s.create(thread)
		}
		t.save(diff)
		return nil
	})
	s.watches.Posted(thread, diff.Tally.LastMail)
	return contract.Fail(thread, err)
}

// Withdraw implements [store.Mailbox].
func (s *Store) Withdraw(ctx context.Context, thread, run string) error {
	if err := contract.CheckWithdraw(thread, run); err != nil {
		return err
	}
	return contract.Fail(thread, s.write(ctx, func() error {
		t := s.threads[thread]
		diff, err := mailbox.Withdraw(t.pick, run)
		if len(diff.DropEntries) > 0 {
			t.save(diff)
		}
		return err
	}))
}

// Mail implements [store.Mailbox].
func (s *Store) Mail(ctx context.Context, thread string, query store.MailQuery) ([]store.Mail, error) {
	if err := store.ValidateID(thread); err != nil {
		return nil, err
	}
	var found []store.Mail
	err := s.read(ctx, func() {
		t := s.threads[thread]
		if t == nil || t.box == nil {
			return
		}
		for _, state := range mailbox.States(query) {
			entries := t.box.byState.groups[state]
			for _, e := range entries[sort.Search(len(entries), func(i int) bool { return entries[i].Seq > query.After }):] {
				mail := e.Mail
				mail.Data = bytes.Clone(mail.Data)
				found = append(found, mail)
			}
		}
	})
	slices.SortFunc(found, func(a, b store.Mail) int { return cmp.Compare(a.Seq, b.Seq) })
	return found, contract.Fail(thread, err)
}

// Waits implements [store.Mailbox].
func (s *Store) Waits(ctx context.Context, thread string, ids ...string) ([]store.Wait, error) {
	if err := contract.CheckWaits(thread, ids); err != nil {
		return nil, err
	}
	var found []store.Wait
	err := s.read(ctx, func() {
		t := s.threads[thread]
		if t == nil || t.box == nil {
			return
		}
		var open []*mailbox.Wait
		if len(ids) == 0 {
			open = slices.Collect(maps.Values(t.box.waits))
		}
		for _, id := range ids {
			if w := t.box.waits[id]; w != nil {
				open = append(open, w)
			}
		}
		slices.SortFunc(open, mailbox.Older)
		for _, w := range slices.Compact(open) {
			found = append(found, cloneWait(w.Shown()))
		}
	})
	return found, contract.Fail(thread, err)
}

func cloneWait(w store.Wait) store.Wait {
	w.Question, w.Audience = bytes.Clone(w.Question), slices.Clone(w.Audience)
	return w
}

// Watch implements [store.Mailbox].
func (s *Store) Watch(thread string, after int64, notify func()) (stop func()) {
	stop = s.watches.Watch(thread, after, notify)
	var lastMail int64
	s.mu.RLock()
	if t := s.threads[thread]; t != nil {
		lastMail = t.tally.LastMail
	}
	s.mu.RUnlock()
	s.watches.Posted(thread, lastMail)
	return stop
}

// pick is a [mailbox.Source]. It also works on a nil thread, which has no rows.
func (t *thread) pick(selection mailbox.Selection) (mailbox.Rows, error) {
	if t == nil {
		return mailbox.Rows{}, nil
	}
	rows := mailbox.Rows{Head: t.head(), Tally: t.tally}
	if t.box != nil {
		rows.Entries, rows.Waits = t.box.pickEntries(selection), t.box.pickWaits(selection)
	}
	return rows, nil
}

// decide returns what a batch does to the mailbox, or nil. It also works on a nil thread.
func (t *thread) decide(batch store.Batch) (*mailbox.Diff, error) {
	var tally mailbox.Tally
	if t != nil {
		tally = t.tally
	}
	if !mailbox.ReachOf(batch).Concerns(tally) {
		return nil, nil //nolint:nilnil // most batches do nothing to it
	}
	diff, err := mailbox.Apply(t.pick, batch)
	return &diff, err
}

func (t *thread) save(diff mailbox.Diff) {
	if t.box == nil {
		t.box = newBox()
	}
	t.tally, t.mailDue = diff.Tally, t.box.save(diff)
	if len(t.box.entries)+len(t.box.waits) == 0 {
		t.box = nil
	}
}

// describe is view with the open questions.
func (t *thread) describe(leased bool) store.Thread {
	view := t.view(leased)
	if t.tally.Questions > 0 {
		var questions [][]byte
		for _, w := range t.box.questions.groups[struct{}{}] {
			questions = append(questions, w.Question)
		}
		view.Interrupts = mailbox.Interrupts(questions)
	}
	return view
}

func (t *thread) asks(audience []string) bool {
	return t.box != nil && slices.ContainsFunc(audience, func(name string) bool { return t.box.audience[name] > 0 })
}
