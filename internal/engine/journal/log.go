package journal

import (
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
// Only the goroutine that runs an action or a frame writes records about it, so
// that goroutine may read its fields, apart from Calls and Memory, with no lock.
type Log struct {
	Machine *Machine

	writer *writer // nil if there is no store
	stamp  string

	mu      sync.Mutex
	scratch []byte
	arena   []byte
	needed  int64 // the last record that later work can depend on
	running store.Summary
	written bool
}

// NewLog opens a machine for writing. With no lease, nothing is stored.
func NewLog(m *Machine, lease *Lease) *Log {
	l := &Log{Machine: m}
	if lease != nil {
		l.writer, l.stamp = newWriter(lease), Random(8)
	}
	return l
}

// Stamp identifies the thread, together with its head, as this log leaves it.
func (l *Log) Stamp() string { return l.stamp }

// Written reports whether any record has been written.
func (l *Log) Written() bool { return l.written }

// Call returns the call with the key beneath an action.
func (l *Log) Call(parent *Action, key string) *Action {
	l.mu.Lock()
	defer l.mu.Unlock()
	return parent.Call(key)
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
	if l.writer == nil {
		return m.apply(m.head+1, a, r)
	}
	r.At = a.locator()
	data, err := l.encode(r)
	if err == nil {
		err = m.apply(m.head+1, a, r)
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
	l.writer.add(store.Record{Seq: m.head, Data: data}, nil)
	if r.Kind == KindStep && l.running.Status != "" {
		return l.snapshotIfWorthIt()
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
	l.writer.add(store.Record{Seq: m.head, Data: data}, new(l.running))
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
// returned it, and begins a run. It must be the first thing written.
func (l *Log) Branch(m *Machine, f *Frame, run *Run, time int64) error {
	return l.jump(m, f.caller, &Record{Kind: KindBranch, Time: time, Extra: Extra{Run: run}})
}

// Rewind makes the thread what it was before its last run.
func (l *Log) Rewind(ctx context.Context, time int64) error {
	m, err := l.writer.lease.load(ctx, l.Machine.RunBegan-1, 0)
	if errors.Is(err, errPruned) {
		return fmt.Errorf("what came before the run has been pruned: %w", store.ErrNotFound)
	} else if err != nil {
		return err
	}
	return l.jump(m, nil, &Record{Kind: KindRewind, Time: time})
}

func (l *Log) jump(m *Machine, call *Action, r *Record) error {
	if r.From, r.Nonce = m.head, l.Machine.Nonce; r.Kind == KindBranch || l.Machine.Ran {
		r.Nonce = NewNonce()
	}
	m.head, l.Machine = l.Machine.head, m
	return l.Write(call, r)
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
	if l.running, err = l.Machine.summary(l.stamp); err != nil {
		return err
	}
	l.running.Status = StatusRunning
	l.writer.describe(new(l.running))
	return l.Flush()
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
	summary, summaryErr := l.Machine.summary(l.stamp)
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
