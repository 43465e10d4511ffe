// Package store defines where threads are kept.
//
// A store knows nothing of graphs. It keeps, for each thread, an ordered
// journal of opaque records, a summary for lists to read, and a lease that
// admits one writer at a time. The packages memory, sqlite and postgres
// implement [Store]; package storetest checks any other implementation.
package store

import (
	"context"
	"encoding/json"
	"time"
)

// Store keeps threads. Its methods are safe for concurrent use.
//
// A thread exists from its first Append or Annotate until its Delete. A lease
// alone does not make it exist.
//
// The methods that take a [Lease] are fenced: they fail with [ErrLeaseLost]
// and change nothing unless that lease is the last one acquired on the thread
// and has not been released. A lease that has expired stays good until someone
// else acquires the thread.
type Store interface {
	// Acquire takes the lease and returns the thread as it then stands, which
	// holds only the ID if the thread does not exist. It fails with [ErrBusy]
	// while another token holds an unexpired lease. Repeating it with the same
	// token succeeds.
	Acquire(ctx context.Context, lease Lease) (Thread, error)

	// Renew makes the lease last for its TTL from now.
	Renew(ctx context.Context, lease Lease) error

	// Release ends the lease. It does nothing if the lease is already lost.
	Release(ctx context.Context, lease Lease) error

	// Append writes the batch, all of it or none, and returns once it is
	// durable. The first record must follow the thread's head, or Append fails
	// with [ErrConflict]; only a thread with no records may begin above 1.
	//
	// If the journal already holds exactly these records, Append succeeds and
	// changes nothing, even when the lease has since ended. That makes it safe
	// to repeat after a lost acknowledgement. A batch with no records is fenced as usual.
	Append(ctx context.Context, lease Lease, batch Batch) error

	// Read returns the records with from <= Seq <= to, in order. The caller
	// does not modify them. A thread that does not exist has none.
	Read(ctx context.Context, thread string, from, to int64) ([]Record, error)

	// Get returns one thread, or [ErrNotFound].
	Get(ctx context.Context, thread string) (Thread, error)

	// List returns the threads that match the filter.
	List(ctx context.Context, filter Filter) (Page, error)

	// Annotate merges a patch into the thread's metadata, creating the thread
	// if need be. It takes no lease, so it works during a run.
	Annotate(ctx context.Context, thread string, patch Metadata) error

	// Compact rewrites the journal, all at once or not at all. Records that
	// stay keep their numbers. It fails with [ErrConflict] if the compaction does
	// not fit the journal, and with [ErrNotFound] if there is no such thread.
	Compact(ctx context.Context, lease Lease, compaction Compaction) error

	// Delete removes the thread with its records and its lease.
	Delete(ctx context.Context, lease Lease) error
}

// Lease is the right to write to one thread.
type Lease struct {
	Thread string
	// Token is the fencing token: a random value that no other holder uses.
	Token string
	// TTL is how long Acquire and Renew keep others out, by the store's clock.
	TTL time.Duration
}

// Record is one entry of a journal.
type Record struct {
	Seq  int64
	Data []byte
}

// Batch is what one Append writes. The store may keep its byte slices, so the
// caller does not modify them afterwards.
type Batch struct {
	// Records are numbered consecutively. There may be none.
	Records []Record
	// Summary replaces the thread's summary. Nil keeps it.
	Summary *Summary
	// Metadata is merged into the thread's, as by Annotate.
	Metadata Metadata
	// Release ends the lease in the same commit.
	Release bool
	// Mail is what the batch does to the thread's [Mailbox]. Only a store that has
	// one is given it.
	//
	// A batch that has a Summary and no Mail comes from a writer that cannot see the
	// mailbox. It closes every wait, and fails with [ErrConflict] if the mailbox
	// holds anything but signals, since that would be lost.
	Mail *MailChange
}

// Compaction is what one Compact does.
type Compaction struct {
	// Before drops the records with a lower Seq. It is at most the head.
	Before int64
	// Replace gives new data to records that stay.
	Replace []Record
}

// Status says how a thread stands. Package fermata names the values, and a store
// keeps any.
type Status string

// Summary is what a thread's writer says about it, so that lists and inboxes
// need not read journals. A store filters by it and otherwise keeps it as is.
type Summary struct {
	Graph  string
	Status Status
	// Snapshot is the record from which to start reading to open the thread.
	Snapshot int64
	// Stamp changes with every writer, which tells a cached thread from a stale one.
	Stamp string
	// Interrupts describes the open questions. It is empty when there are none.
	//
	// A writer that sends [Batch.Mail] leaves it empty. Get and List, but not Acquire,
	// then give a JSON array of each unsettled [Wait.Question], oldest first.
	Interrupts []byte
	// Deadline is when the first open question expires, to the microsecond. It
	// is zero when none does.
	Deadline time.Time
}

// Metadata labels a thread with JSON values. Keys are plain text with no
// structure: "a.b" is one key. In a patch, an empty value removes its key.
type Metadata map[string]json.RawMessage

// Thread is a thread's entry in a store.
type Thread struct {
	ID string
	// Head is the Seq of the last record, or 0.
	Head int64
	Summary
	Metadata Metadata
	// Leased reports whether a writer holds an unexpired lease.
	Leased bool
	// Created and Updated come from the store's clock. Updated moves when the
	// summary or the metadata is written.
	Created, Updated time.Time

	// The rest is set only by a store with a [Mailbox].

	// LastMail is the highest [Mail.Seq] so far, and Unread counts the entries that
	// have not been taken.
	LastMail int64
	Unread   int
	// Due is when the thread next has something to deliver, or zero if it has nothing
	// to come. It is long past if that is already there. See [Filter.DueBy].
	Due time.Time
}
