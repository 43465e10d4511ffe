package runs

import (
	"sync"
	"time"
)

// batcher gives the items that arrive while one batch is being handled to the next.
// A lone item thus waits for nothing, and many share the cost of one.
type batcher[T any] struct {
	limit  int
	tasks  *goroutines
	handle func([]T)
	// costly means that a batch costs as much as many items. After a crowd, the next
	// batch then gets a moment to fill.
	costly bool

	mu      sync.Mutex
	waiting []T
	busy    bool
}

func (b *batcher[T]) add(items ...T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, items...)
	if !b.busy {
		b.busy = true
		b.tasks.start(b.drain)
	}
}

func (b *batcher[T]) drain() {
	for batch := b.take(); len(batch) > 0; batch = b.take() {
		b.handle(batch)
		clear(batch)
		if b.costly && len(batch) >= crowd && b.length() < enough {
			time.Sleep(min(time.Duration(len(batch))*pausePerItem, maxPause))
		}
	}
}

const (
	crowd, enough          = 4, 32
	pausePerItem, maxPause = 200 * time.Microsecond, 2 * time.Millisecond
)

func (b *batcher[T]) length() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting)
}

func (b *batcher[T]) take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := min(len(b.waiting), b.limit)
	batch := b.waiting[:n:n]
	b.waiting, b.busy = b.waiting[n:], n > 0
	return batch
}
