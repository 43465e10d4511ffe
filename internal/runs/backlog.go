package runs

import (
	"slices"
	"sync"
)

// backlog estimates the runs that wait to start: the last tally, and this process's changes since.
type backlog struct {
	mu      sync.Mutex
	tallies []tally
	total   int
	byOwner map[string]int
}

func isBacklog(state State, graph string) bool {
	return graph != "" && state != Delayed && slices.Contains(Pending, state)
}

func (b *backlog) set(tallies []tally) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tallies, b.total, b.byOwner = tallies, 0, nil
	for _, t := range tallies {
		if isBacklog(t.state, t.graph) {
			b.addLocked(t.owner, t.count)
		}
	}
}

func (b *backlog) addLocked(owner string, n int) {
	if b.byOwner == nil {
		b.byOwner = map[string]int{}
	}
	b.total += n
	b.byOwner[owner] += n
}

func (b *backlog) moved(before State, run *Run) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if isBacklog(before, run.Graph) {
		b.addLocked(run.Owner, -1)
	}
	if isBacklog(run.State, run.Graph) {
		b.addLocked(run.Owner, 1)
	}
}

// isFullFor spares an owner who has under a tenth of a full queue, until that is twice as long.
func (b *backlog) isFullFor(owner string, limit int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total >= limit && (b.byOwner[owner] >= (limit+9)/10 || b.total/2 >= limit)
}

func (b *backlog) snapshot() []tally {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tallies
}
