package store

import "errors"

// Errors that a store wraps. Any other error from a store is taken to be
// passing, and the call may be repeated.
var (
	// ErrNotFound means that there is no such thread.
	ErrNotFound = errors.New("not found")
	// ErrBusy means that another writer holds the thread.
	ErrBusy = errors.New("thread is busy with another run")
	// ErrLeaseLost means that the lease has ended or gone to another writer.
	ErrLeaseLost = errors.New("lease on the thread was lost")
	// ErrConflict means that a write does not fit the journal as it stands.
	ErrConflict = errors.New("records do not follow the thread's head")
	// ErrInvalid means that an argument cannot be stored.
	ErrInvalid = errors.New("invalid argument")
	// ErrCorrupt means that stored data is damaged.
	ErrCorrupt = errors.New("stored data is damaged")
	// ErrNewerFormat means that a later release wrote the data.
	ErrNewerFormat = errors.New("written by a newer version of Fermata; upgrade to read it")
	// ErrKey means that data is encrypted with a key that the store was not given.
	ErrKey = errors.New("missing or wrong encryption key")
	// ErrClosed means that the store has been closed.
	ErrClosed = errors.New("store is closed")
)

// Errors that a [Mailbox] wraps. Nothing has changed, and repeating the call is no use.
var (
	// ErrMailboxFull means that a signal would take a mailbox past its limits.
	ErrMailboxFull = errors.New("the thread's mailbox is full; send again once it has received some of its signals")
	// ErrMailChanged means that mail overtook a batch with [MailChange.Guard].
	ErrMailChanged = errors.New("the thread's mailbox has changed since it was read")
)

// WaitError is an answer that [Mailbox.Post] refused.
type WaitError struct {
	Wait string
	// Expired means that the wait was unsettled, but its time was up.
	Expired bool
}

func (e *WaitError) Error() string {
	if e.Expired {
		return "the time to answer " + e.Wait + " is up"
	}
	return "the question " + e.Wait + " is not open"
}
