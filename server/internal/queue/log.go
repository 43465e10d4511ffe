package queue

import (
	"context"
	"sync"

	"github.com/fermata/fermata/server/internal/ledger"
)

// attemptSpan is the range of event IDs that each attempt has to itself. IDs
// thus rise across a takeover, and a worker that was only thought dead cannot
// write over its successor.
const attemptSpan = 1_000_000_000

// maxUnwritten is how many bytes of events a run may get ahead of the ledger.
const maxUnwritten = 1 << 20

// Log appends one attempt's events to its run's log, in batches behind the run.
type Log struct {
	q   *Queue
	run string

	mu        sync.Mutex
	written   sync.Cond
	next      int64
	batch     []ledger.Event
	unwritten int
	writing   bool

	// kept and keptBytes describe the batches in the ledger. Only the writer uses them.
	kept      []extent
	keptBytes int
}

type extent struct {
	first int64
	bytes int
}

func (q *Queue) newLog(run *Run) *Log {
	l := &Log{q: q, run: run.ID, next: int64(run.Attempt-1) * attemptSpan}
	l.written.L = &l.mu
	return l
}

// Add appends an event whose data is one line of JSON, and keeps the slice.
func (l *Log) Add(name string, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.unwritten > maxUnwritten {
		l.written.Wait()
	}
	l.batch = append(l.batch, ledger.Event{ID: l.next, Name: name, Data: data})
	l.next++
	l.unwritten += len(name) + len(data)
	if !l.writing {
		l.writing = true
		go l.write()
	}
}

func (l *Log) write() {
	for {
		l.mu.Lock()
		batch, bytes := l.batch, l.unwritten
		l.batch, l.unwritten, l.writing = nil, 0, len(batch) > 0
		l.written.Broadcast()
		l.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		_ = l.q.persist("write stream events", func(ctx context.Context) error {
			return l.q.Ledger.AppendEvents(ctx, l.run, batch)
		})
		l.q.signal(runSignal + l.run)
		l.trim(extent{batch[0].ID, bytes})
	}
}

// trim drops the oldest batches once the log is over its limit.
func (l *Log) trim(added extent) {
	l.kept = append(l.kept, added)
	if l.keptBytes += added.bytes; l.keptBytes <= l.q.MaxLogBytes {
		return
	}
	for len(l.kept) > 1 && l.keptBytes > l.q.MaxLogBytes/4*3 {
		l.keptBytes -= l.kept[0].bytes
		l.kept = l.kept[1:]
	}
	_ = l.q.Ledger.DropEvents(l.q.life, l.run, l.kept[0].first) // the next trim drops them otherwise
}

// close waits until all is written, and returns the last ID, or 0 if there were no events.
func (l *Log) close() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.writing {
		l.written.Wait()
	}
	if l.next%attemptSpan == 0 {
		return 0
	}
	return l.next - 1
}
