package journal

import (
	"cmp"
	"context"
	"strings"

	"github.com/fermata/fermata/store"
)

// This file has what a [Log] tells the mailbox besides the effects of its records.

// mailChange is what one record does to the mailbox.
type mailChange struct {
	take          []Letter
	close, settle []string
	open          []store.Wait
}

// Guard has the next commit refused with [store.ErrMailChanged] if mail that the verb
// has not seen would have changed what it wrote. It also brings the rows up to date,
// where the last writer did not keep them.
func (l *Log) Guard(hadWaits bool) error {
	info := l.writer.lease.Info
	if info.Head == 0 || !HasRows(l.stamp) {
		return nil
	}
	if hadWaits || info.Unread > 0 {
		l.writer.changeMail(func(c *store.MailChange) { c.Guard, c.Seen = true, info.LastMail })
	}
	if !HasRows(info.Stamp) || strings.HasPrefix(info.Stamp, stampListening) {
		return l.replaceRows()
	}
	return nil
}

// replaceRows has the next commit make the store's rows exactly the open waits.
func (l *Log) replaceRows() error {
	if !HasRows(l.stamp) {
		return nil
	}
	rows, err := l.waits.allRows(l.Machine)
	l.writer.changeMail(func(c *store.MailChange) {
		c.Replace = true
		clear(l.writer.opening)
	})
	l.writer.addMail(&mailChange{open: rows})
	return err
}

// Put has the next commit add letters to the mailbox.
func (l *Log) Put(letters ...Letter) error {
	mail, err := mailOf(letters)
	if len(mail) > 0 && err == nil {
		l.writer.changeMail(func(c *store.MailChange) { c.Put = append(c.Put, mail...) })
	}
	return err
}

const listenPrefix = "listen/"

// StartsTurn reports whether the letter is a signal that was paired with a row of [Log.Listen].
func (l *Letter) StartsTurn() bool { return strings.HasPrefix(l.Wait, listenPrefix) }

// DiscardMail has the next commit remove a letter that no record needs to show.
func (l *Log) DiscardMail(letter Letter) { l.writer.addMail(&mailChange{take: []Letter{letter}}) }

// Listen has the last commit leave rows on topics, so that a signal on one makes the
// finished thread due.
func (l *Log) Listen(topics []string) {
	if len(topics) == 0 || !HasRows(l.stamp) {
		return
	}
	l.stamp = stampListening + Random(8)
	var change mailChange
	for _, topic := range topics {
		change.open = append(change.open, store.Wait{ID: listenPrefix + Hash(topic), Race: listenPrefix, Topic: topic})
	}
	l.writer.addMail(&change)
}

// Claim settles races in the store for the holder's own timers and futures. Once it has
// returned, the mailbox shows for good whether mail won them first.
func (l *Log) Claim(races []string) error {
	l.writer.addMail(&mailChange{settle: races})
	return l.FlushMail()
}

// FlushMail returns once the mailbox knows of every wait and take so far.
func (l *Log) FlushMail() error { return l.writer.flushMail() }

// Adopt gives rows to a thread whose last writer kept none, so that its questions can
// be answered with no lease.
func (l *Lease) Adopt(ctx context.Context, m *Machine) error {
	batch, err := m.wholeBatch(true)
	if err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	batch.Summary.Status = l.Info.Status // a run that died must still look as if it had
	return l.append(batch)
}

// wholeBatch returns a batch with the machine's summary and, with rows, all its waits.
func (m *Machine) wholeBatch(rows bool) (batch store.Batch, err error) {
	waits := indexOf(m)
	summary, err := m.summary(newStamp(rows), &waits)
	batch.Summary = &summary
	if rows && err == nil {
		batch.Mail = &store.MailChange{Replace: true}
		batch.Mail.Open, err = waits.allRows(m)
	}
	return batch, err
}

// ClaimedTimers returns the timers that an earlier holder had the store settle, and did
// not live to record. They have ended whatever this holder's clock says.
func (l *Log) ClaimedTimers(ctx context.Context, box store.Mailbox) (claimed []OpenArm, err error) {
	var rows []store.Wait
	err = Persist(ctx, func(ctx context.Context) (err error) {
		rows, err = box.Waits(ctx, l.writer.lease.Thread)
		return err
	})
	l.Look(func(w *Waits) {
		for _, row := range rows {
			if open, found := w.Find(row.ID); found && row.Claimed && !row.Until.IsZero() {
				open.Arm, _ = open.Wait.Timer()
				claimed = append(claimed, open)
			}
		}
	})
	return claimed, err
}
