package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata/store"
)

// A snapshot is written when it makes opening the thread at least snapshotGain
// times cheaper, and never for less than snapshotFloor bytes of records. State
// that only grows therefore costs no snapshots at all.
const (
	snapshotGain  = 2
	snapshotFloor = 16 << 10
)

// Log is a thread that is open for writing: it applies records to the machine
// and queues them for the store. Its methods are safe for concurrent use.
//
// The goroutine that runs an action or a frame may read it with no lock, apart from
// Calls, Memory, Woken and Lost. An action that is not running can be woken at any
// moment, and is read only in [Log.Locked].
type Log struct {
	Machine *Machine

	writer *writer // nil if there is no store
	stamp  string

	mu      sync.Mutex
	waits   Waits
	scratch []byte
	arena   []byte
	needed  int64 // the last record that later work can depend on
	running store.Summary
	written bool
}

// NewLog opens a machine for writing. With no lease, nothing is stored. With rows, the
// store has a mailbox, which is told of every wait that opens or closes.
func NewLog(m *Machine, lease *Lease, rows bool) *Log {
	l := &Log{Machine: m, waits: indexOf(m)}
	if lease != nil {
		l.writer, l.stamp = newWriter(lease, rows), newStamp(rows)
	}
	return l
}

// Locked calls use with the log to itself, so that it can look at the machine and
// write what follows from that in one go.
func (l *Log) Locked(use func(Locked) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return use(Locked{&l.waits, l})
}

// Locked is a log whose lock is held.
type Locked struct {
	*Waits
	log *Log
}

// Write is [Log.Write].
func (l Locked) Write(a *Action, r *Record) error { return l.log.write(a, r) }

// Look is [Log.Locked] for reading.
func (l *Log) Look(look func(*Waits)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	look(&l.waits)
}

// Stamp identifies the thread, together with its head, as this log leaves it.
func (l *Log) Stamp() string { return l.stamp }

// Written reports whether any record has been written.
func (l *Log) Written() bool { return l.written }

// Call returns the call with the key beneath an action, and its outcome at this moment.
func (l *Log) Call(parent *Action, key string) (*Action, Outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	call := parent.Call(key)
	return call, call.Outcome
}

// Recall is [Action.Recall] for use during a run.
func (l *Log) Recall(a *Action, key string) (Memory, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return a.Recall(key)
}

// RecallUnder returns all that is remembered under keys with a prefix, by the
// rest of the key.
func (l *Log) RecallUnder(a *Action, prefix string) Memories {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := Memories{}
	for at := a; at != nil; at = at.owner.caller {
		for _, memories := range []Memories{at.Task().Memory, at.owner.Memory} {
			for key := range memories {
				if rest, ok := strings.CutPrefix(key, prefix); ok {
					found[rest], _ = a.Recall(key)
				}
			}
		}
	}
	return found
}

// Write records something about an action, or about the frame that runs in it.
// The action is nil for the root frame and for the thread as a whole.
func (l *Log) Write(a *Action, r *Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.write(a, r)
}

func (l *Log) write(a *Action, r *Record) error {
	m := l.Machine
	l.written = true
	var change mailChange
	if r.Kind == KindEnd && a != nil {
		l.completeEnd(a, r, &change)
	}
	if l.writer == nil {
		return l.apply(a, r, &change)
	}
	r.At = a.Locator()
	data, err := l.encode(r)
	if err == nil {
		err = l.apply(a, r, &change)
	}
	if err != nil {
		// The machine may be half changed, so nothing more can be trusted.
		err = fmt.Errorf("%w: %w", store.ErrInvalid, err)
		l.writer.fail(err)
		return err
	}
	if r.isOrigin() || m.head == 1 {
		m.origin = m.head
	}
	if r.Outcome != Reused {
		l.needed = m.head
	}
	m.weight += len(data)
	l.writer.add(store.Record{Seq: m.head, Data: data}, nil, &change)
	if r.Kind == KindStep && l.running.Status != "" {
		return l.snapshotIfWorthIt()
	}
	return nil
}

// completeEnd adds to the end of an attempt what can be known only with the log locked.
func (l *Log) completeEnd(a *Action, r *Record, change *mailChange) {
	l.Machine.omitShared(r.Given)
	switch r.Outcome {
	case Paused, Held, Failed:
		r.Woken = max(r.Woken, a.wokenSince(r.Waiting))
		if r.Outcome == Failed && (r.Wait != nil || r.Handling != nil) {
			r.Woken = 0 // what comes next is the timer, or the handler
		}
		if r.Outcome == Failed {
			r.Waiting = nil
		}
	case Done:
		// A future wins its race in the very commit of its result, unless mail already has.
		if race := l.waits.finish(a, r.Time); race != nil {
			r.Raced, change.settle = true, []string{race.ID}
		}
	}
}

// apply applies a record, and notes the waits that it opens and closes.
func (l *Log) apply(a *Action, r *Record, change *mailChange) error {
	m := l.Machine
	change.take = r.Taken
	if !l.waits.touchesWaits(r) {
		return m.apply(m.head+1, a, r)
	}
	futures := r.futures(a)
	before := m.openUnder(a, futures...)
	if err := m.apply(m.head+1, a, r); err != nil {
		return err
	}
	after := m.openUnder(a, futures...)
	for closed := range before {
		if !after[closed] {
			wait := l.waits.remove(closed)
			for i := range wait.Arms {
				change.close = append(change.close, wait.armID(i))
			}
		}
	}
	for opened := range after {
		if before[opened] {
			continue
		}
		wait := l.waits.add(opened)
		if HasRows(l.stamp) {
			rows, err := m.rowsOf(opened, wait)
			if err != nil {
				return err
			}
			change.open = append(change.open, rows...)
		}
	}
	return nil
}

// encode gives small records slices of shared blocks, to save allocations.
func (l *Log) encode(r *Record) (data []byte, err error) {
	const maxBlock = 32 << 10
	if l.scratch, err = r.Append(l.scratch[:0]); err != nil {
		return nil, err
	}
	size := len(l.scratch)
	if size > maxBlock/8 {
		return slices.Clone(l.scratch), nil
	}
	if size > cap(l.arena)-len(l.arena) {
		l.arena = make([]byte, 0, min(max(2*cap(l.arena), 2*size), maxBlock))
	}
	l.arena = append(l.arena, l.scratch...)
	return slices.Clip(l.arena[len(l.arena)-size:]), nil
}

func (l *Log) snapshotIfWorthIt() error {
	m := l.Machine
	if m.weight < max(m.lightest, snapshotFloor) {
		return nil
	}
	if m.tooLightFor(m.Root.Start.Size()) { // spares most tries the encoding
		return nil
	}
	record := Record{Kind: KindSnapshot, Extra: Extra{Snapshot: m}}
	data, err := record.Append(nil)
	if err != nil || m.tooLightFor(len(data)) {
		return err
	}
	m.head++
	m.origin, m.weight, l.running.Snapshot = m.head, len(data), m.head
	l.writer.add(store.Record{Seq: m.head, Data: data}, new(l.running), new(mailChange))
	return nil
}

// tooLightFor reports that a snapshot of this size is not worth it, and notes when to try again.
func (m *Machine) tooLightFor(size int) bool {
	if m.lightest = snapshotGain * size; m.weight >= m.lightest {
		return false
	}
	// Each try costs the size of the state, so they must grow rarer.
	m.lightest = max(m.lightest, m.weight+m.weight/2)
	return true
}

// Branch takes the thread back to a checkpoint, given as [Reader.Checkpoint]
// returned it, and begins a run. No checkpoint may have been written before it.
func (l *Log) Branch(m *Machine, f *Frame, run *Run, time int64) error {
	return l.jump(m, f.caller, &Record{Kind: KindBranch, Time: time, Extra: Extra{Run: run}})
}

// Rewind makes the thread what it was before its last run. It returns the letters which
// that run had taken, and which go back into the mailbox.
func (l *Log) Rewind(ctx context.Context, by string, time int64) ([]Letter, error) {
	lease, last := l.writer.lease, l.Machine
	m, err := lease.load(ctx, last.RunBegan-1, 0)
	if errors.Is(err, errPruned) {
		return nil, fmt.Errorf("what came before the run has been pruned: %w", store.ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	var letters []Letter
	if lease.Info.LastMail > 0 {
		if letters, err = lease.takenBy(ctx, last.Run.ID, last.RunBegan, last.head); err != nil {
			return nil, err
		}
	}
	return letters, cmp.Or(l.jump(m, nil, &Record{Kind: KindRewind, Time: time, Extra: Extra{By: by}}), l.Put(letters...))
}

func (l *Log) jump(m *Machine, call *Action, r *Record) error {
	if r.From, r.Nonce = m.head, l.Machine.Nonce; r.Kind == KindBranch || l.Machine.Ran {
		r.Nonce = NewNonce()
	}
	m.head, l.Machine = l.Machine.head, m
	if err := l.Write(call, r); err != nil {
		return err
	}
	l.waits = indexOf(m)
	return l.replaceRows()
}

// NewNonce returns the random value that names the steps of a run or a branch.
func NewNonce() string { return Random(10) }

// Label has metadata merged into the thread's by the next write.
func (l *Log) Label(metadata store.Metadata) {
	if l.writer != nil {
		l.writer.label(metadata)
	}
}

// Start makes all that has been written durable in one commit, and marks the
// thread as running.
func (l *Log) Start() (err error) {
	if l.writer == nil {
		return nil
	}
	if l.running, err = l.Machine.summary(l.stamp, &l.waits); err != nil {
		return err
	}
	l.running.Status = StatusRunning
	l.writer.describe(new(l.running))
	return l.Flush()
}

// Doubt takes what has been written to be not yet durable, so that the next flush goes to
// the store even if it has nothing to add.
func (l *Log) Doubt() {
	w := l.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	w.durable = w.lease.Info.Head
}

// Flush returns once every record that work can depend on is durable.
func (l *Log) Flush() error {
	if l.writer == nil {
		return nil
	}
	l.mu.Lock()
	needed := l.needed
	l.mu.Unlock()
	return l.writer.flush(needed)
}

// FlushSoon has the records written shortly, without waiting for that.
func (l *Log) FlushSoon() error {
	if l.writer == nil {
		return nil
	}
	return l.writer.flushSoon()
}

// Commit makes everything durable and releases the thread.
func (l *Log) Commit() error {
	if l.writer == nil {
		return nil
	}
	if !l.written {
		return l.writer.close(nil)
	}
	err := l.snapshotIfWorthIt()
	summary, summaryErr := l.Machine.summary(l.stamp, &l.waits)
	if err = errors.Join(err, summaryErr); err != nil {
		l.Discard()
		return err
	}
	return l.writer.close(&summary)
}

// Discard drops what is not yet durable and releases the thread. After Commit it
// does nothing.
func (l *Log) Discard() {
	if l.writer != nil {
		_ = l.writer.close(nil)
	}
}
