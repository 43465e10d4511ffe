// Package mailbox holds the rules of [store.Mailbox], so that all stores apply them
// alike. It decides and does nothing: [Post], [Apply] and [Withdraw] read the few
// rows that a change concerns from a [Source], and return a [Diff] for the store to
// write. The store keeps other writers off the thread from the first read to the write.
package mailbox

import (
	"bytes"
	"cmp"
	"strings"
	"time"

	"github.com/fermata/fermata/store"
)

// AtOnce is the [store.Thread.Due] of a thread that has something to deliver.
var AtOnce = time.Unix(0, 0).UTC()

// State sorts entries for indexes. The SQL stores keep these numbers.
type State int

// The states of an entry.
const (
	Free  State = 0 // a signal that has settled no wait
	Held  State = 1 // any other entry that has not been taken
	Taken State = 2
)

// States returns the states of the entries that a query matches.
func States(query store.MailQuery) []State {
	states := []State{Held}
	if !query.SkipFree {
		states = append(states, Free)
	}
	if query.Taken {
		states = append(states, Taken)
	}
	return states
}

// Entry is a row of mail. A [Source] may leave out its Head and Data.
type Entry struct {
	store.Mail
	// Size is the length of Data.
	Size int64
}

// State returns the entry's state.
func (e *Entry) State() State {
	switch {
	case e.Taken:
		return Taken
	case e.Kind == store.MailSignal && e.Wait == "":
		return Free
	default:
		return Held
	}
}

// Values of [Wait.Settled] other than the Seq of an entry. The SQL stores keep these numbers.
const (
	Unsettled int64 = 0
	ByHolder  int64 = -1
)

// Wait is a row for an open wait. A [Source] may leave out its Question and Audience.
type Wait struct {
	store.Wait
	// Asks means that it has a Question.
	Asks bool
	// Settled says what settled it, and is the same throughout a race.
	Settled int64
}

// Shown returns the wait as [store.Mailbox.Waits] does.
func (w *Wait) Shown() store.Wait {
	shown := w.Wait
	shown.Claimed = w.Settled == ByHolder
	return shown
}

// RaceKey names the wait's race.
func (w *Wait) RaceKey() string { return cmp.Or(w.Race, w.ID) }

// Older orders waits, oldest first.
func Older(a, b *Wait) int {
	return cmp.Or(cmp.Compare(a.Since, b.Since), strings.Compare(a.ID, b.ID))
}

// Tally is what a store keeps beside a thread's summary, so that neither a list nor
// a change has to count rows.
type Tally struct {
	LastMail int64
	// Unread counts the entries that have not been taken, and the next three count among them.
	Unread, Signals, SignalBytes, Cancels int64
	// Waits counts the open waits, and Questions those that are unsettled and ask.
	Waits, Questions int64
	// Ready counts the entries and waits that make the thread due at once.
	Ready int64
}

// Empty reports whether there is neither an open wait nor an entry to take.
func (t *Tally) Empty() bool { return t.Unread == 0 && t.Waits == 0 }

// countEntry counts an entry in, with n = 1, or out, with n = -1.
func (t *Tally) countEntry(e *Entry, n int64) {
	if e.Taken {
		return
	}
	t.Unread += n
	switch e.Kind {
	case store.MailSignal:
		t.Signals += n
		t.SignalBytes += n * e.Size
	case store.MailCancel:
		t.Cancels += n
	}
	if reserved := e.Kind == store.MailAnswer && e.Run != ""; e.State() == Held && !reserved {
		t.Ready += n
	}
}

func (t *Tally) countWait(w *Wait, n int64) {
	t.Waits += n
	if w.Asks && w.Settled == Unsettled {
		t.Questions += n
	}
	if w.Settled == ByHolder {
		t.Ready += n
	}
}

// Source reads the rows of one thread, as they were before the change.
type Source func(Selection) (Rows, error)

// Selection says which rows to read: those that any of its fields picks. Each wait
// comes with the rest of its race.
type Selection struct {
	// Seqs and Keys pick entries, taken or not.
	Seqs []int64
	Keys []string
	// Waits picks the waits with these IDs, and the entries that name them.
	Waits []string
	// Races picks waits by [Wait.RaceKey].
	Races []string
	// Topics picks, on each topic, the oldest Depth free signals and the oldest Depth
	// unsettled waits.
	Topics []string
	Depth  int
	// AllHeld picks every entry that is [Held], and AllWaits every wait.
	AllHeld, AllWaits bool
}

// Rows is what a [Source] found, in any order and perhaps with repeats.
type Rows struct {
	Head    int64
	Tally   Tally
	Entries []Entry
	Waits   []Wait
}

// Diff is what a store must write, in the order of its fields.
type Diff struct {
	DropEntries []int64
	AddEntries  []Entry
	// PairEntries gives stored signals a new Wait, and so a new State.
	PairEntries []Entry

	DropWaits []string
	AddWaits  []Wait
	// SettleWaits gives stored waits a new Settled.
	SettleWaits []Wait

	// Tally replaces the thread's. The mailbox is then due [AtOnce] if Tally.Ready is
	// positive, and otherwise at the earliest Until of an unsettled wait.
	Tally Tally
}

// Due returns the earlier of when a mailbox is due and the deadline of a summary
// that came with no mail. The zero time stands for never.
func Due(mailbox, deadline time.Time) time.Time {
	if mailbox.IsZero() || !deadline.IsZero() && deadline.Before(mailbox) {
		return deadline
	}
	return mailbox
}

// DueBy returns the latest due time of a mailbox that a [store.Filter.DueBy] matches.
func DueBy(t time.Time) time.Time {
	if t.Before(AtOnce) {
		return AtOnce
	}
	return t
}

// Interrupts makes a [store.Summary.Interrupts] of questions.
func Interrupts(questions [][]byte) []byte {
	return append(append([]byte{'['}, bytes.Join(questions, []byte{','})...), ']')
}
