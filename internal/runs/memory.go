package runs

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
)

// memoryTable is a table that lasts as long as its process. A write replaces a run
// and never changes it.
type memoryTable struct {
	mu   sync.RWMutex
	runs map[string]*Run
	// These index the runs as the SQL table is indexed.
	byThread, unfinished index[string]
	byState              index[State]
	byGate               index[gate]
	byDueSecond          index[int64]
	logs                 map[string][]chunk
}

func newMemoryTable() *memoryTable {
	return &memoryTable{
		runs: map[string]*Run{}, logs: map[string][]chunk{},
		byThread: index[string]{}, unfinished: index[string]{}, byState: index[State]{}, byGate: index[gate]{}, byDueSecond: index[int64]{},
	}
}

// index finds runs by one value.
type index[K comparable] map[K]map[*Run]struct{}

func (x index[K]) set(key K, run *Run, present bool) {
	if !present {
		if delete(x[key], run); len(x[key]) == 0 {
			delete(x, key)
		}
		return
	}
	if x[key] == nil {
		x[key] = map[*Run]struct{}{}
	}
	x[key][run] = struct{}{}
}

func (x index[K]) runs(keys ...K) iter.Seq[*Run] {
	return func(yield func(*Run) bool) {
		for _, key := range keys {
			for run := range x[key] {
				if !yield(run) {
					return
				}
			}
		}
	}
}

func (m *memoryTable) index(run *Run, present bool) {
	m.byThread.set(run.Thread, run, present)
	if !run.State.Ended() {
		m.unfinished.set(run.Thread, run, present)
		m.byState.set(run.State, run, present)
	}
	if run.Gate != "" {
		m.byGate.set(run.Gate, run, present)
	}
	if !run.Due.IsZero() {
		m.byDueSecond.set(run.Due.Unix(), run, present)
	}
}

// memoryTx is the table with its lock held.
type memoryTx struct{ *memoryTable }

func (m *memoryTable) transact(_ context.Context, l load, body func(tx, []*Run) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var runs []*Run
	for run := range m.unfinished.runs(l.threads...) {
		runs = append(runs, run.copy())
	}
	for run := range m.byID(slices.Concat(l.brief, l.whole)) {
		runs = append(runs, run.copy())
	}
	slices.SortFunc(runs, byCreated)
	return body(memoryTx{m}, runs)
}

func byCreated(a, b *Run) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) }

func (m *memoryTable) byID(ids []string) iter.Seq[*Run] {
	return func(yield func(*Run) bool) {
		for _, id := range ids {
			if run := m.runs[id]; run != nil && !yield(run) {
				return
			}
		}
	}
}

func (t memoryTx) save(_ context.Context, w *writes) error {
	for _, run := range slices.Concat(w.insert, w.update) {
		if old := t.runs[run.ID]; old != nil {
			t.index(old, false)
		}
		kept := run.copy()
		kept.Outcome.Local = nil
		t.runs[run.ID] = kept
		t.index(kept, true)
	}
	for run := range t.byID(w.remove) {
		t.index(run, false)
		delete(t.runs, run.ID)
	}
	for _, id := range slices.Concat(w.remove, w.forget) {
		delete(t.logs, id)
	}
	t.addChunks(w.events)
	return nil
}

func (memoryTx) mayHaveQueued() bool { return true }

func (t memoryTx) usage(_ context.Context, gates []gate, _ bool) ([]usage, error) {
	usages := make([]usage, len(gates))
	for i, g := range gates {
		kind, name, graph := g.parts()
		states := slices.DeleteFunc([]State{Ready, Running, Cancelling}, func(s State) bool { return !g.counts(s) })
		for run := range t.byState.runs(states...) {
			if kind == keyGate && run.LimitKey == name || kind == ownerGate && run.Owner == name && !run.IsTask() ||
				kind == shareGate && run.Owner == name && run.Graph == graph {
				usages[i].used++
			}
		}
		usages[i].waiting = len(t.byGate[g]) > 0
	}
	return usages, nil
}

func (m *memoryTable) find(ctx context.Context, query Query) ([]*Run, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return memoryTx{m}.find(ctx, query)
}

func (t memoryTx) find(_ context.Context, query Query) (found []*Run, _ error) {
	for run := range t.candidates(query) {
		if query.matches(run) {
			found = append(found, run)
		}
	}
	slices.SortFunc(found, func(a, b *Run) int {
		switch {
		case !query.dueBy.IsZero():
			return a.Due.Compare(b.Due)
		case !query.updatedBefore.IsZero():
			return a.Updated.Compare(b.Updated)
		case query.Newest:
			return byCreated(b, a)
		}
		return byCreated(a, b)
	})
	found = found[min(query.Offset, len(found)):]
	if query.Limit > 0 {
		found = found[:min(query.Limit, len(found))]
	}
	for i, run := range found {
		found[i] = run.copy()
	}
	return found, nil
}

// candidates yields at least the runs that match, by the index that suits the query.
func (m *memoryTable) candidates(query Query) iter.Seq[*Run] {
	switch {
	case query.IDs != nil:
		return m.byID(query.IDs)
	case query.Threads != nil && query.onlyUnfinished():
		return m.unfinished.runs(query.Threads...)
	case query.Threads != nil:
		return m.byThread.runs(query.Threads...)
	case query.gate != "":
		return m.byGate.runs(query.gate)
	case !query.dueBy.IsZero():
		seconds := slices.Collect(maps.Keys(m.byDueSecond))
		return m.byDueSecond.runs(slices.DeleteFunc(seconds, func(second int64) bool { return second > query.dueBy.Unix() })...)
	case query.onlyUnfinished():
		return m.byState.runs(query.States...)
	}
	return maps.Values(m.runs)
}

func (q *Query) onlyUnfinished() bool {
	return len(q.States) > 0 && !slices.ContainsFunc(q.States, State.Ended)
}

// matches leaves out the conditions that the choice of candidates has seen to.
func (q *Query) matches(run *Run) bool {
	return (q.Tasks || !run.IsTask()) &&
		(q.Owner == "" || q.Owner == run.Owner) &&
		(q.States == nil || slices.Contains(q.States, run.State)) &&
		(q.graphs == nil || slices.Contains(q.graphs, run.Graph)) &&
		(q.dueBy.IsZero() || isDue(run.Due, q.dueBy)) &&
		(q.updatedBefore.IsZero() || run.Updated.Before(q.updatedBefore))
}

func (m *memoryTable) latest(_ context.Context, threads []string) (found []*Run, _ error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, thread := range threads {
		var newest *Run
		for run := range m.byThread[thread] {
			if run.Attempt > 0 && run.State != Hidden && !run.IsTask() && (newest == nil || byCreated(run, newest) > 0) {
				newest = run
			}
		}
		if newest != nil {
			found = append(found, newest.copy())
		}
	}
	return found, nil
}

func (m *memoryTable) tally(context.Context) ([]tally, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	sums := map[tally]tally{}
	for run := range m.byState.runs(tallied...) {
		kind := tally{graph: run.Graph, owner: run.Owner, state: run.State, gate: run.Gate}
		sum := cmp.Or(sums[kind], kind)
		sum.count, sum.stalest = sum.count+1, earlier(sum.stalest, run.Updated)
		sums[kind] = sum
	}
	return slices.Collect(maps.Values(sums)), nil
}

// tallied are the states that a tally counts.
var tallied = append([]State{Waiting}, Active...)

// someThreads returns up to n of the threads that have runs, other ones each time.
func (m *memoryTable) someThreads(n int) (threads []string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for thread := range m.byThread {
		if threads = append(threads, thread); len(threads) == n {
			break
		}
	}
	return threads
}

func (m *memoryTable) appendEvents(_ context.Context, chunks []chunk, _ []string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addChunks(chunks)
	return nil
}

func (m *memoryTable) addChunks(chunks []chunk) {
	for _, c := range chunks {
		log := m.logs[c.run]
		if m.runs[c.run] != nil && (len(log) == 0 || c.last() > log[len(log)-1].last()) {
			m.logs[c.run] = append(log, chunk{c.run, slices.Clone(c.events)})
		}
	}
}

// chunksAfter returns the chunks of a run that end after an ID.
func (m *memoryTable) chunksAfter(run string, id int64) []chunk {
	first, _ := slices.BinarySearchFunc(m.logs[run], id+1, func(c chunk, id int64) int { return cmp.Compare(c.last(), id) })
	return m.logs[run][first:]
}

func (m *memoryTable) events(_ context.Context, places []place) ([][]chunk, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	found := make([][]chunk, len(places))
	for i, at := range places {
		chunks := m.chunksAfter(at.run, at.after)
		found[i] = chunks[:min(len(chunks), chunksPerLook)]
	}
	return found, nil
}

func (m *memoryTable) dropEvents(_ context.Context, run string, before int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.logs[run] != nil {
		m.logs[run] = slices.Clone(m.chunksAfter(run, before-1))
	}
	return nil
}

// No other process writes to the table, so there is no news but what the hub has passed on.
func (*memoryTable) marks(context.Context, []string, []string) (map[string]mark, error) {
	return nil, nil
}

func (*memoryTable) listening() bool             { return true }
func (*memoryTable) probe(context.Context) error { return nil }
func (*memoryTable) close()                      {}
