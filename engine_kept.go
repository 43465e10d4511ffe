package fermata

import (
	"sync"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// A graph keeps the threads that it ran last, so that the next turn of a
// conversation need not read and decode all the turns before it.
const (
	keptThreads     = 256
	keptThreadBytes = 64 << 20
)

// keptThread is good for as long as the store shows the same stamp and head.
type keptThread struct {
	stamp string
	head  int64

	mu      sync.Mutex
	machine *journal.Machine // nil once a verb has taken it
}

func (k *keptThread) matches(thread store.Thread) bool {
	return k != nil && k.stamp == thread.Stamp && k.head == thread.Head
}

func (p *program) keep(thread string, m *journal.Machine, stamp string) {
	p.recent.Put(thread, &keptThread{stamp: stamp, head: m.Head(), machine: m}, m.Weight())
}

// takeKept gives a verb the thread's machine to change, or nil.
func (p *program) takeKept(thread store.Thread) (m *journal.Machine) {
	if kept, _ := p.recent.Take(thread.ID); kept.matches(thread) {
		kept.mu.Lock()
		defer kept.mu.Unlock()
		m, kept.machine = kept.machine, nil
	}
	return m
}

// borrowKept gives a reader the thread's machine, or nil, until it calls done.
func (p *program) borrowKept(thread store.Thread) (m *journal.Machine, done func()) {
	if p != nil {
		if kept, _ := p.recent.Get(thread.ID); kept.matches(thread) {
			kept.mu.Lock()
			return kept.machine, kept.mu.Unlock
		}
	}
	return nil, func() {}
}
