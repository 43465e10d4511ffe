package store

import (
	"context"
	"time"
)

// Limits on a mailbox. They bind signals alone, so that a full mailbox never keeps
// out an answer or a cancellation.
const (
	// MaxSignalBytes is the largest [Mail.Data] of a signal.
	MaxSignalBytes = 1 << 20
	// MaxSignals and MaxMailboxBytes bound the signals of a thread that have not been taken.
	MaxSignals      = 10_000
	MaxMailboxBytes = 64 << 20
)

// Mailbox is what a [Store] adds to take in answers, signals and cancellations for
// a thread with no lease. Find it with [As]; package storetest checks one.
//
// Beside its journal a thread then has entries, which anyone posts, and waits, which
// the lease's holder opens and closes in [Batch.Mail]. The store pairs the two, in
// the order of its commits, and a wait that has been paired is settled. A wait is
// settled together with the others of its race, and only once.
//
//   - An answer settles the wait that it names.
//   - A signal settles the oldest unsettled wait on its topic whose Until it was sent
//     before. Until there is one it is free, and free signals are paired, oldest
//     first, in whichever commit gives them the chance.
//
// A thread is due at once if it has a wait that its holder settled, a paired signal,
// or any other entry that is not reserved. Otherwise it is due at the earliest Until
// of its unsettled waits or, if its last summary came with no Mail, at its Deadline.
//
// Delete removes a thread's entries, keys and waits with it.
type Mailbox interface {
	// Post adds the entries, all or none, and returns once they are durable. It
	// creates the thread if need be. What it keeps gets its Seq and Head from the store.
	//
	// An entry whose Key the thread has seen is left out, with no error. An answer
	// fails with a [*WaitError] unless its wait is an unsettled question, it was sent
	// before the wait's Until, and the mailbox holds no cancellation. A signal fails
	// with [ErrInvalid] or [ErrMailboxFull] past the limits.
	Post(ctx context.Context, thread string, entries ...Mail) error

	// Mail returns the entries that match, in order. A thread that does not exist has none.
	Mail(ctx context.Context, thread string, query MailQuery) ([]Mail, error)

	// Waits returns those of the waits with these IDs that are open, settled or not,
	// oldest first. With no IDs it returns all.
	Waits(ctx context.Context, thread string, ids ...string) ([]Wait, error)

	// Withdraw removes the answers that are reserved for a run, with their keys. Their
	// waits are unsettled again.
	Withdraw(ctx context.Context, thread, run string) error

	// Watch calls notify soon after any process has posted an entry whose Seq is above
	// after, and again for later ones, until stop is called. It may also do so for no
	// reason. notify must not block. Every run watches, so a short watch must cost no I/O.
	Watch(thread string, after int64, notify func()) (stop func())
}

// As returns a store as one of the optional interfaces, such as [Mailbox] or [Items].
// It looks through wrappers that have the method Unwrap() Store, outermost first.
func As[T any](s Store) (found T, ok bool) {
	for s != nil {
		if found, ok = s.(T); ok {
			break
		}
		wrapper, wraps := s.(interface{ Unwrap() Store })
		if !wraps {
			break
		}
		s = wrapper.Unwrap()
	}
	return found, ok
}

// MailKind says what an entry is. A store keeps any kind, and has rules for these.
type MailKind string

// The kinds of entry.
const (
	MailAnswer MailKind = "answer"
	MailSignal MailKind = "signal"
	MailCancel MailKind = "cancel"
)

// Mail is one entry of a mailbox.
type Mail struct {
	// Seq numbers a thread's entries from 1, in the order accepted. Head is the
	// thread's at that moment, which orders the entry among the records.
	Seq, Head int64
	Kind      MailKind
	// Key, unless empty, makes posting idempotent for as long as the thread lives. It
	// has the limits of an ID, as have Topic, Wait and Run.
	Key   string
	Topic string
	// Wait is the wait that an answer is for, or that a signal has settled.
	Wait string
	// Run reserves an answer for one run to deliver, so it does not make the thread due.
	Run string
	// Sent is by the sender's clock, to the microsecond.
	Sent time.Time
	Data []byte
	// Taken marks what is left of an entry that had a Key: that, its Seq and its Kind.
	Taken bool
}

// MailQuery selects entries. The zero value gives all that have not been taken.
type MailQuery struct {
	// After leaves out the entries up to this Seq.
	After int64
	// SkipFree leaves out the signals that have settled no wait.
	SkipFree bool
	// Taken adds the entries that were taken and had a Key.
	Taken bool
}

// Wait is one thing that a thread waits for: an answer, a signal, or only the time.
type Wait struct {
	// ID is unique in the thread. Waits with the same Race are settled together, and an
	// empty Race stands for the ID. Both have the limits of an ID, as have Topic and
	// each name in Audience.
	ID, Race string
	// Since orders waits, oldest first. Ties go by ID.
	Since int64
	// Topic is set if it takes a signal.
	Topic string
	// Question is set if it takes an answer, and is JSON. Audience is for [Filter.Audience].
	Question []byte
	Audience []string
	// Until, unless zero, is when its race ends, to the microsecond. Of several in one
	// race the earliest counts.
	Until time.Time
	// Claimed is set by [Mailbox.Waits] if [MailChange.Settle] has ended its race.
	Claimed bool
}

// MailChange is what one [Batch] does to a mailbox, in the order of its fields. The
// store then pairs whatever it can.
type MailChange struct {
	// Guard fails the batch with [ErrMailChanged] if an entry in Take is gone, if an
	// entry above Seen has settled a wait that it closes, or if one is a cancellation.
	// Entries in Take count as seen.
	Guard bool
	Seen  int64

	// Take removes entries, by Seq. A race that one had settled is unsettled again.
	Take []int64
	// Close removes waits, by ID, and Replace every wait that is not in Open. A signal
	// that had settled one is free again. An answer stays until it is taken, and settles
	// its wait again if that is reopened. What is left of a race is unsettled once the
	// wait that won it is closed.
	Close   []string
	Replace bool
	// Open adds waits. One that is open already stays as it is, and one that joins a
	// settled race is settled.
	Open []Wait
	// Settle ends races, by their Race, unless they are settled already or mail that is
	// there can settle them. The holder does that when its timer or its own work comes
	// first, and then reads what won.
	Settle []string
	// Put adds entries as they are, past any limit and in place of a taken one with the
	// same Seq or Key; beside one that is not taken it adds nothing. A zero Seq gets the
	// next. An answer settles its wait if it can, whatever the time, and a signal is free.
	// It is how a rollback or an import puts mail back.
	Put []Mail
}
