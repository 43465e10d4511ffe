package runs

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/store"
)

// Event is one entry of a run's log.
type Event struct {
	ID   int64
	Name string
	Data []byte
}

func (e Event) size() int { return len(e.Name) + len(e.Data) }

// attemptSpan is the range of event IDs that each attempt has to itself. IDs thus rise
// across a takeover, and a worker that was only thought dead cannot write over its successor.
const attemptSpan = 1_000_000_000

// SplitEventID returns the attempt that wrote an event, and the event's place among
// that attempt's. Both count from zero.
func SplitEventID(id int64) (attempt, index int64) { return id / attemptSpan, id % attemptSpan }

const (
	// storeEvery is how long events gather before those of all runs are stored together.
	// Only readers on other replicas wait for that.
	storeEvery = 100 * time.Millisecond
	// maxUnstored is how far a run may get ahead of the table, and maxRecent how much
	// of what is stored it also keeps at hand.
	maxUnstored = 1 << 20
	maxRecent   = 64 << 10
	chunkBytes  = 256 << 10
)

// chunk is one row of a log: events with consecutive IDs. Two chunks may overlap.
type chunk struct {
	run    string
	events []Event
}

func (c chunk) last() int64 { return c.events[len(c.events)-1].ID }

func chunksOf(run string, events []Event) (chunks []chunk) {
	for start, end, size := 0, 1, 0; end <= len(events); end++ {
		size += events[end-1].size()
		if end == len(events) || size >= chunkBytes || events[end].ID != events[end-1].ID+1 {
			chunks = append(chunks, chunk{run, events[start:end:end]})
			start, size = end, 0
		}
	}
	return chunks
}

// encode writes each event's name and data, each after its length.
func (c chunk) encode() (data []byte) {
	for _, e := range c.events {
		data = append(binary.AppendUvarint(data, uint64(len(e.Name))), e.Name...)
		data = append(binary.AppendUvarint(data, uint64(len(e.Data))), e.Data...)
	}
	return data
}

func decodeChunk(run string, last int64, data []byte) (chunk, error) {
	var fields [][]byte
	for len(data) > 0 {
		size, n := binary.Uvarint(data)
		if n <= 0 || size > uint64(len(data)-n) {
			break
		}
		fields, data = append(fields, data[n:n+int(size)]), data[n+int(size):]
	}
	if len(data) > 0 || len(fields) == 0 || len(fields)%2 != 0 {
		return chunk{}, fmt.Errorf("%w: the events of run %q up to %d", store.ErrCorrupt, run, last)
	}
	events := make([]Event, len(fields)/2)
	for i := range events {
		events[i] = Event{ID: last - int64(len(events)-1-i), Name: string(fields[2*i]), Data: fields[2*i+1]}
	}
	return chunk{run, events}, nil
}

// Log takes one attempt's events. Readers in this process get them at once.
type Log struct {
	q       *Queue
	run     string
	attempt int

	mu    sync.Mutex
	moved sync.Cond
	next  int64
	// recent ends with the events that are not yet stored, of which there are unstored.
	recent                     []Event
	unstored                   int
	recentBytes, unstoredBytes int
	closed                     bool

	// kept and keptBytes describe what is in the table. Only the event writer uses them.
	kept      []extent
	keptBytes int
}

type extent struct {
	first int64
	bytes int
}

func (q *Queue) newLog(run *Run) *Log {
	l := &Log{q: q, run: run.ID, attempt: run.Attempt, next: int64(run.Attempt-1) * attemptSpan}
	l.moved.L = &l.mu
	q.hub.attach(l)
	return l
}

// Add appends an event, and keeps the slice.
func (l *Log) Add(name string, data []byte) {
	l.mu.Lock()
	for l.unstoredBytes > maxUnstored && l.q.life.Err() == nil {
		l.q.events.hurry()
		l.moved.Wait()
	}
	event := Event{ID: l.next, Name: name, Data: data}
	l.recent, l.next, l.unstored = append(l.recent, event), l.next+1, l.unstored+1
	l.recentBytes += event.size()
	l.unstoredBytes += event.size()
	first := l.unstored == 1
	l.mu.Unlock()
	if first {
		l.q.storeSoon(l)
	}
	l.q.hub.wake(runTopic+l.run, false)
}

// after returns the events after an ID, if it has them all. With skip it may pass over
// the end of an earlier attempt, whose last events were never stored.
func (l *Log) after(id int64, skip bool) (events []Event, has bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.next - int64(len(l.recent))
	if id+1 < first && (!skip || first%attemptSpan != 0) {
		return nil, false
	}
	from := min(max(id, first-1)-first+1, int64(len(l.recent)))
	return slices.Clip(l.recent[from:]), true
}

func (l *Log) pending() []Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	return slices.Clip(l.recent[len(l.recent)-l.unstored:])
}

// stored takes note that the oldest pending events are in the table, and reports whether more wait.
func (l *Log) stored(events []Event) (bytes int, more bool) {
	for _, e := range events {
		bytes += e.size()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unstored -= len(events)
	l.unstoredBytes -= bytes
	for l.recentBytes-l.unstoredBytes > maxRecent {
		l.recentBytes -= l.recent[0].size()
		l.recent = l.recent[1:]
	}
	l.moved.Broadcast()
	return bytes, l.unstored > 0 && !l.closed
}

// trim drops the oldest events once the log is over its limit.
func (l *Log) trim(added extent) {
	limit := l.q.config.Limits.LogBytes
	l.kept = append(l.kept, added)
	if l.keptBytes += added.bytes; l.keptBytes <= limit {
		return
	}
	for len(l.kept) > 1 && l.keptBytes > limit/4*3 {
		l.keptBytes -= l.kept[0].bytes
		l.kept = l.kept[1:]
	}
	l.q.warn("drop a run's oldest events", l.q.table.dropEvents(l.q.life, l.run, l.kept[0].first))
}

// close returns what is not yet stored, for the transaction that ends the attempt.
func (l *Log) close() []chunk {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return chunksOf(l.run, l.recent[len(l.recent)-l.unstored:])
}

// last returns the ID of the last event, or 0 if there were none.
func (l *Log) last() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next%attemptSpan == 0 {
		return 0
	}
	return l.next - 1
}

func (l *Log) detach() { l.q.hub.detach(l) }

// eventWriter stores the events of all the logs in this process, a batch at a time.
type eventWriter struct {
	mu     sync.Mutex
	logs   []*Log
	busy   bool
	urgent chan struct{}
}

func (w *eventWriter) hurry() {
	select {
	case w.urgent <- struct{}{}:
	default:
	}
}

func (q *Queue) storeSoon(l *Log) {
	w := &q.events
	w.mu.Lock()
	defer w.mu.Unlock()
	w.logs = append(w.logs, l)
	if !w.busy {
		w.busy = true
		q.tasks.start(q.writeEvents)
	}
}

func (q *Queue) writeEvents() {
	for w := &q.events; ; {
		select {
		case <-time.After(storeEvery):
		case <-w.urgent:
		case <-q.life.Done():
		}
		w.mu.Lock()
		logs := w.logs
		w.logs, w.busy = nil, len(logs) > 0
		w.mu.Unlock()
		if len(logs) == 0 {
			return
		}
		for some := range slices.Chunk(logs, changesPerCommit) {
			q.storeEvents(some)
		}
	}
}

func (q *Queue) storeEvents(logs []*Log) {
	var chunks []chunk
	var signals []string
	pending := make([][]Event, len(logs))
	for i, l := range logs {
		if pending[i] = l.pending(); len(pending[i]) > 0 {
			chunks, signals = append(chunks, chunksOf(l.run, pending[i])...), append(signals, runTopic+l.run)
		}
	}
	if len(chunks) == 0 {
		return
	}
	// It fails only when the queue has stopped, and the events go with the process.
	_ = q.persist(q.life, "store events", func(ctx context.Context) error { return q.table.appendEvents(ctx, chunks, signals) })
	for i, l := range logs {
		if len(pending[i]) == 0 {
			continue
		}
		bytes, more := l.stored(pending[i])
		l.trim(extent{pending[i][0].ID, bytes})
		if more {
			q.storeSoon(l)
		}
	}
}
