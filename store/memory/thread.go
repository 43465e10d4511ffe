package memory

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/mailbox"
)

type thread struct {
	id               string
	records          []store.Record // consecutive, and never changed in place
	summary          store.Summary
	metadata         []entry
	position         int // in Store.all
	created, updated time.Time

	box   *box // nil while it would have no rows
	tally mailbox.Tally
	// mailDue is when the mailbox is due, and summaryDue is the deadline of a summary
	// that came with no mail.
	mailDue, summaryDue time.Time
}

type entry struct {
	key   string
	value json.RawMessage
	label contract.Label
}

func (t *thread) head() int64 {
	_, head := contract.Span(t.records)
	return head
}

// read also works on a nil thread, which has no records.
func (t *thread) read(from, to int64) []store.Record {
	if t == nil || len(t.records) == 0 {
		return nil
	}
	first, head := contract.Span(t.records)
	if from, to = max(from, first), min(to, head); from > to {
		return nil
	}
	return slices.Clip(t.records[from-first : to-first+1])
}

func (t *thread) summarize(batch store.Batch) {
	if batch.Summary == nil {
		return
	}
	t.summary = *batch.Summary
	t.summary.Deadline = contract.Instant(t.summary.Deadline)
	t.summaryDue = time.Time{}
	if batch.Mail == nil {
		t.summaryDue = t.summary.Deadline
	}
	t.updated = contract.Instant(time.Now())
}

func (t *thread) annotate(patch store.Metadata) {
	t.metadata = slices.DeleteFunc(t.metadata, func(e entry) bool {
		_, patched := patch[e.key]
		return patched
	})
	for key, value := range patch {
		if len(value) > 0 {
			t.metadata = append(t.metadata, entry{key, bytes.Clone(value), contract.LabelOf(key, value)})
		}
	}
	t.updated = contract.Instant(time.Now())
}

func (t *thread) dueBy(limit time.Time) bool {
	return !t.mailDue.IsZero() && !t.mailDue.After(mailbox.DueBy(limit)) || !t.summaryDue.IsZero() && !t.summaryDue.After(limit)
}

// view returns a copy that the caller is free to change.
func (t *thread) view(leased bool) store.Thread {
	view := store.Thread{ID: t.id, Head: t.head(), Summary: t.summary, Leased: leased, Created: t.created, Updated: t.updated}
	view.LastMail, view.Unread, view.Due = t.tally.LastMail, int(t.tally.Unread), mailbox.Due(t.mailDue, t.summaryDue)
	view.Interrupts = append([]byte(nil), t.summary.Interrupts...)
	if len(t.metadata) > 0 {
		view.Metadata = make(store.Metadata, len(t.metadata))
		for _, entry := range t.metadata {
			view.Metadata[entry.key] = bytes.Clone(entry.value)
		}
	}
	return view
}
