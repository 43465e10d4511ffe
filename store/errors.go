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
	// ErrClosed means that the store has been closed.
	ErrClosed = errors.New("store is closed")
)
