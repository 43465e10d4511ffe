package store

import "time"

// Filter selects threads. A thread must meet every condition that is set.
type Filter struct {
	IDs   []string
	Graph string
	// Statuses matches any of the given values of [Summary.Status].
	Statuses []Status
	// Metadata matches threads that have each key with an equal JSON value.
	// White space, escapes and the order of members make no difference.
	Metadata Metadata
	// Asking matches threads with open questions.
	Asking bool
	// Audience matches threads with an open question that has one of these names
	// in its [Wait.Audience].
	Audience []string
	// DueBy matches threads with a deadline or a timer that ends at or before this
	// time and, whatever the time, those whose [Mailbox] has something to deliver.
	DueBy time.Time
	// UpdatedBefore matches threads last updated before this time.
	UpdatedBefore time.Time
	// AfterID matches IDs that sort after this one, byte by byte. With [ByID]
	// it pages through threads that change meanwhile, skipping none.
	AfterID string

	Order Order
	// Reverse turns the order around.
	Reverse bool
	Offset  int
	// Limit is the most threads to return. Zero means [DefaultLimit].
	Limit int
	// Count asks for [Page.Total].
	Count bool
}

// DefaultLimit is the size of a page when [Filter.Limit] is zero.
const DefaultLimit = 100

// Order is the order of a list. Ties are broken by ID.
type Order int

// The orders of a list.
const (
	ByID      Order = iota // ascending, byte by byte
	ByUpdated              // newest first
	ByCreated              // newest first
)

// Page is one page of a list.
type Page struct {
	Threads []Thread
	// Total counts the matches on all pages, if [Filter.Count] asked for it.
	Total int
}
