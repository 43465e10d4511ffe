package journal

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/store"
)

// Bounds on how far the store may lag behind a run that does not wait for it.
const (
	maxLag        = 10 * time.Millisecond
	maxLagRecords = 8192
	maxLagBytes   = 8 << 20
)

// writer queues records and hands them to the store in order. Whoever needs
// theirs written takes everyone's along, so concurrent tasks share commits.
type writer struct {
	lease *Lease
	rows  bool // the store has a mailbox, and this writer keeps its rows

	mu    sync.Mutex
	idle  sync.Cond // signalled when a write ends
	queue store.Batch
	// opening are the rows that the queue opens, which one that it closes again leaves.
	opening map[string]store.Wait
	// mailQueued and mailDurable count changes to the mailbox, which may come with no record.
	mailQueued, mailDurable int
	bytes                   int
	queued                  int64 // the last record queued
	durable                 int64 // the last record written
	writing                 bool
	timer                   *time.Timer
	timed                   bool  // the timer is running
	err                     error // once a write fails, so does every later one
}

func newWriter(lease *Lease, rows bool) *writer {
	w := &writer{lease: lease, rows: rows, queued: lease.Info.Head, durable: lease.Info.Head}
	w.idle.L = &w.mu
	return w
}

// add queues a record with what it does to the mailbox, and a new summary unless that is nil.
func (w *writer) add(record store.Record, summary *store.Summary, change *mailChange) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue.Records = append(w.queue.Records, record)
	w.queued, w.bytes = record.Seq, w.bytes+len(record.Data)
	if summary != nil {
		w.queue.Summary = summary
	}
	w.addMailLocked(change)
}

func (w *writer) addMail(change *mailChange) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addMailLocked(change)
}

func (w *writer) addMailLocked(change *mailChange) {
	if len(change.take)+len(change.close)+len(change.open)+len(change.settle) == 0 {
		return
	}
	mail := w.mailLocked()
	for _, letter := range change.take {
		if letter.Seq != 0 { // a remote caller's cancellation was never in the mailbox
			mail.Take = append(mail.Take, letter.Seq)
		}
	}
	mail.Close, mail.Settle = append(mail.Close, change.close...), append(mail.Settle, change.settle...)
	for _, id := range change.close {
		delete(w.opening, id)
	}
	for _, row := range change.open {
		if w.opening == nil {
			w.opening = map[string]store.Wait{}
		}
		w.opening[row.ID] = row
	}
}

func (w *writer) changeMail(change func(*store.MailChange)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(w.mailLocked())
}

func (w *writer) mailLocked() *store.MailChange {
	if w.queue.Mail == nil {
		w.queue.Mail = new(store.MailChange)
	}
	w.mailQueued++
	return w.queue.Mail
}

// flushMail returns once the changes to the mailbox so far are durable.
func (w *writer) flushMail() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for needed := w.mailQueued; w.err == nil && w.mailDurable < needed; {
		w.writeOrWait()
	}
	return w.err
}

// takeQueue empties the queue into a batch.
func (w *writer) takeQueue() store.Batch {
	batch := w.queue
	switch {
	case !w.rows && batch.Mail != nil && len(batch.Mail.Take) > 0:
		batch.Mail = &store.MailChange{Take: batch.Mail.Take} // what a remote caller has relayed
	case !w.rows:
		batch.Mail = nil
	case batch.Mail != nil:
		batch.Mail.Open = slices.Collect(maps.Values(w.opening))
	case batch.Summary != nil:
		batch.Mail = new(store.MailChange) // without one, the store would drop the rows
	}
	w.queue, w.opening, w.bytes = store.Batch{}, nil, 0
	return batch
}

// describe sets the summary that goes with the next write.
func (w *writer) describe(summary *store.Summary) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue.Summary = summary
}

// label adds to the metadata that goes with the next write.
func (w *writer) label(metadata store.Metadata) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queue.Metadata == nil && len(metadata) > 0 {
		w.queue.Metadata = store.Metadata{}
	}
	maps.Copy(w.queue.Metadata, metadata)
}

// fail stops all writing, and with it the work that could not be recorded.
func (w *writer) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = err
	w.lease.cancel(err)
}

// flush returns once the records up to seq are durable.
func (w *writer) flush(seq int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.flushLocked(seq)
}

func (w *writer) flushLocked(seq int64) error {
	for w.err == nil && w.durable < seq {
		w.writeOrWait()
	}
	return w.err
}

func (w *writer) writeOrWait() {
	if w.writing {
		w.idle.Wait()
	} else {
		w.write()
	}
}

// flushSoon has the queue written behind the caller's back, and makes the caller
// wait only when the queue is full.
func (w *writer) flushSoon() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(w.queue.Records) >= maxLagRecords || w.bytes >= maxLagBytes:
		return w.flushLocked(w.queued)
	case w.timed:
	case w.timer == nil:
		w.timed, w.timer = true, time.AfterFunc(maxLag, w.flushBehind)
	default:
		w.timed = true
		w.timer.Reset(maxLag)
	}
	return w.err
}

func (w *writer) flushBehind() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timed = false
	_ = w.flushLocked(w.queued) // the error stays in w.err
}

// write sends the queue to the store, without the lock while it does.
func (w *writer) write() {
	batch, last, lastMail := w.takeQueue(), w.queued, w.mailQueued
	w.writing = true
	w.mu.Unlock()
	err := w.lease.append(batch)
	w.mu.Lock()
	if w.writing = false; err == nil {
		w.durable, w.mailDurable = last, lastMail
	} else {
		w.err = fmt.Errorf("writing to the store: %w", err)
		w.lease.cancel(w.err)
	}
	w.idle.Broadcast()
}

// close writes what is left together with the last summary, and releases the
// lease in the same commit. With no summary it drops what is left.
func (w *writer) close(summary *store.Summary) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.writing {
		w.idle.Wait()
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.err == nil && summary != nil {
		w.queue.Summary, w.queue.Release = summary, true
		if w.write(); w.err == nil {
			w.lease.stop()
		}
	}
	err := w.err
	w.err = errEnded
	w.lease.Release()
	return err
}
