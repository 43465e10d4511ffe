package fermata

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// This file is the holder's side of the mailbox: reading it, and recording what it holds.
//
// The store decides every race, so the holder never has to. It reads which letter has
// settled which wait, and records that. Before one of its own timers or futures can win
// a race that mail could win too, it claims the race in the store and reads once more.

type letter = journal.Letter

// mailbox is what a run knows of its thread's mailbox.
type mailbox struct {
	box   store.Mailbox // nil if there is none; timers work all the same
	relay relay
	// reads counts those that have begun, so that calls at one moment can share one.
	reads atomic.Int64

	// mu is held from reading letters until they are recorded, so that none is taken twice.
	// Outside the steps of a run nothing else is going on, and it is not needed.
	mu     sync.Mutex
	unread []letter // in order
	seen   int64    // the last Seq that has been read
	// startedTurn means that a signal began this run, and tookSignal that any has been taken.
	startedTurn, tookSignal bool
}

// available reports whether signals can reach the thread, if only through its caller.
func (m *mailbox) available() bool { return m.box != nil || m.relay.offered }

// openMailbox reads the mail that is there as the verb begins. A thread that runs a remote
// graph has none of its own: its caller's mailbox serves it.
func (r *run) openMailbox(ctx context.Context, m *journal.Machine) error {
	if m.Called() || r.control.Entry != nil {
		r.openRelay()
		return nil
	}
	r.mail.box, _ = store.As[store.Mailbox](r.thread.store)
	r.mail.seen = r.lease.Info.LastMail
	if r.mail.box == nil || r.lease.Info.Unread == 0 {
		return nil
	}
	return r.readMail(ctx, true)
}

// readMail reads the letters that are new or, to learn how the store has paired them since, all.
func (r *run) readMail(ctx context.Context, all bool) error {
	m := &r.mail
	query := store.MailQuery{After: m.seen}
	if all {
		query.After = 0
	}
	m.reads.Add(1)
	letters, err := journal.ReadMail(ctx, m.box, r.thread.id, query)
	if err != nil {
		return fmt.Errorf("reading the mailbox: %w", err)
	}
	if all {
		m.unread = nil
	}
	if len(letters) > 0 {
		m.unread, m.seen = append(m.unread, letters...), max(m.seen, letters[len(letters)-1].Seq)
	}
	return nil
}

// take forgets a letter, and returns it for the record that uses it.
func (m *mailbox) take(seq int64) letter {
	i, _ := slices.BinarySearchFunc(m.unread, seq, func(l letter, seq int64) int { return cmp.Compare(l.Seq, seq) })
	taken := m.unread[i]
	if i < len(m.unread)/2 { // letters are mostly taken from near the front, so that is what moves
		copy(m.unread[1:], m.unread[:i])
		m.unread = m.unread[1:]
	} else {
		m.unread = slices.Delete(m.unread, i, i+1)
	}
	m.tookSignal = m.tookSignal || taken.Kind == store.MailSignal
	return taken
}

func (m *mailbox) putBack(letters []letter) {
	m.unread = append(m.unread, letters...)
	slices.SortStableFunc(m.unread, func(x, y letter) int { return cmp.Compare(x.Seq, y.Seq) })
	m.unread = slices.CompactFunc(m.unread, func(x, y letter) bool { return x.Seq == y.Seq })
}

// first returns the oldest letter that matches, or nil.
func (m *mailbox) first(match func(*letter) bool) *letter {
	for i := range m.unread {
		if match(&m.unread[i]) {
			return &m.unread[i]
		}
	}
	return nil
}

func (m *mailbox) cancellation() *letter {
	return m.first(func(l *letter) bool { return l.Kind == store.MailCancel })
}

// makesDue reports a letter that is neither a free signal nor an answer reserved for a run.
func makesDue(l *letter) bool { return l.Run == "" && (l.Kind != store.MailSignal || l.Wait != "") }

// claimRipe returns the timers and futures that have come by now. If mail could have
// beaten any of them, it has the store decide, and reads the mailbox again.
func (r *run) claimRipe(ctx context.Context, now int64) (ripe []journal.OpenArm, err error) {
	r.log.Look(func(w *journal.Waits) {
		if r.log.Machine.Called() { // its caller keeps the time, and decides what mail could win
			ripe = slices.DeleteFunc(w.Ripe(0), func(open journal.OpenArm) bool { return open.Wait.TakesMail() })
		} else {
			ripe = w.Ripe(now)
		}
	})
	var races []string
	for _, open := range ripe {
		if open.Wait.TakesMail() {
			races = append(races, open.Wait.ID)
		}
	}
	if len(races) == 0 || r.mail.box == nil {
		return ripe, nil
	}
	if err := r.log.Claim(races); err != nil {
		return nil, err
	}
	return ripe, r.readMail(ctx, true)
}

// refreshMail brings the letters up to date in the middle of a run.
func (r *run) refreshMail(ctx context.Context) error {
	if err := r.log.FlushMail(); err != nil {
		return err
	}
	// A letter that has been read can change only by being withdrawn, or paired with a wait.
	var changeable *letter
	r.log.Look(func(w *journal.Waits) {
		changeable = r.mail.first(func(l *letter) bool { return l.Run != "" || l.Kind == store.MailSignal && w.Awaits(l.Topic) })
	})
	return r.readMail(ctx, changeable != nil)
}

// answerPolicy says which answers to deliver, as some are reserved for one run.
type answerPolicy int

const (
	freeAnswers answerPolicy = iota
	ownAnswers               // also those that are reserved for this run
	everyAnswer              // and nothing else, since the waits are about to be closed
)

// delivery is what recordMail did.
type delivery struct {
	woken []wokenAction
	// expired and reserved are questions, by ID, that a timer or this run's own answer closed.
	expired, reserved map[string]bool
	// withheld are the waits that an answer for another run has settled.
	withheld map[*journal.Action]bool
}

// recordMail records the letters that have settled waits, and then the ripe arms of the
// waits that are left.
func (r *run) recordMail(ripe []journal.OpenArm, policy answerPolicy) (d delivery, err error) {
	if len(r.mail.unread)+len(ripe) == 0 {
		return d, nil
	}
	d = delivery{expired: map[string]bool{}, reserved: map[string]bool{}, withheld: map[*journal.Action]bool{}}
	if r.mail.cancellation() != nil && r.log.Machine.Cancellation == nil {
		ripe, policy = nil, everyAnswer
	}
	var pending []letter
	for _, l := range r.mail.unread {
		if l.Kind != store.MailCancel && (l.Kind != store.MailSignal || l.Wait != "" && policy != everyAnswer) {
			pending = append(pending, l)
		}
	}
	err = r.log.Locked(func(log journal.Locked) error {
		for _, l := range pending {
			if err := r.recordLetter(log, l, policy, &d); err != nil {
				return err
			}
		}
		for _, open := range ripe {
			if err := r.recordRipe(log, open, &d); err != nil {
				return err
			}
		}
		return nil
	})
	return d, err
}

func (r *run) recordLetter(log journal.Locked, l letter, policy answerPolicy, d *delivery) error {
	open, found := log.Find(l.Wait)
	switch own := l.Run == r.id && policy == ownAnswers; {
	case !found && l.Kind == store.MailSignal:
		return nil // its wait has closed, so it is free again
	case !found:
		if l.Kind == journal.MailStart {
			r.recovers = true
		}
		return log.Write(nil, r.asideRecord(l))
	case l.Run != "" && !own && policy != everyAnswer:
		d.withheld[open.Action] = true
		return nil
	case own:
		d.reserved[l.Wait] = true
	}
	record := r.settleRecord(open)
	l = r.mail.take(l.Seq)
	if l.Kind == store.MailAnswer {
		record.Value, l.Value = l.Value, nil // where the first release looks for it
	}
	record.Taken, d.woken = []letter{l}, appendWoken(d.woken, open.Action)
	return log.Write(open.Action, &record)
}

func (r *run) recordRipe(log journal.Locked, open journal.OpenArm, d *delivery) error {
	if !log.IsOpen(open) || d.withheld[open.Action] {
		return nil // mail came first
	}
	record, winner := r.timerRecord(open), open.Wait.Arms[open.Arm]
	for _, arm := range open.Wait.Arms {
		if arm.Question != nil && winner.Future == "" {
			d.expired[arm.Question.ID] = true
		}
	}
	d.woken = appendWoken(d.woken, open.Action)
	return log.Write(open.Action, &record)
}

// settleRecord returns the record of an arm's winning, as yet with no value.
func (r *run) settleRecord(open journal.OpenArm) journal.Record {
	record := journal.Record{Kind: journal.KindSettle, Time: r.now(), Extra: journal.Extra{Won: open.Arm}}
	if open.Action.Question != nil {
		record.Kind = journal.KindAnswer
	}
	for i, arm := range open.Wait.Arms {
		if arm.Future != "" && i != open.Arm {
			record.Lost = append(record.Lost, arm.Future)
		}
	}
	return record
}

// timerRecord is settleRecord for an arm that wins with no mail. A question gets its default.
func (r *run) timerRecord(open journal.OpenArm) journal.Record {
	record := r.settleRecord(open)
	if q := open.Wait.Arms[open.Arm].Question; q != nil {
		record.Outcome, record.Value = journal.Expired, q.Default
	}
	return record
}

// asideRecord takes a letter that nothing waits for. The journal still shows that it came.
func (r *run) asideRecord(l letter) *journal.Record {
	return &journal.Record{Kind: journal.KindAside, Time: r.now(), Extra: journal.Extra{Taken: []letter{r.mail.take(l.Seq)}}}
}

// leaveMail does what a thread owes the mailboxes as a verb ends, before its last commit.
func (r *run) leaveMail(ctx context.Context, v verb, outcome journal.Outcome) error {
	m := r.log.Machine
	if v.runs && m.Parent != nil {
		if err := r.reportToParent(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	switch p := r.thread.program; {
	case outcome == journal.Cancelled && v.name == verbWake && !r.control.Once:
		// The mail is taken, but its work is not done. With Once, a runner has its own note of that.
		return r.log.Put(letter{Kind: journal.MailStart, Sent: r.now()})
	case len(p.startOn) > 0 && m.Status(&m.Root) == journal.StatusDone && (r.mail.tookSignal || !r.mail.startedTurn):
		r.log.Listen(p.startOn) // a turn that left its signal untaken would be started again for ever
	}
	return nil
}
