package runs

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// gate names a limit on the runs that are handed out. A run must pass each of its
// gates at once, and waits, oldest first, at one that is full.
//
// Owners get fair shares because jobs are handed out in order, and each owner may have
// only a few of a graph's jobs waiting for a worker. That gate need not be exact. The
// other two count running work too, and are exact across replicas.
type gate string

// The first letter of a gate says which kind it is.
const (
	shareGate = 's'
	ownerGate = 'o'
	keyGate   = 'k'
)

// maxShare is how many jobs an owner may have waiting. It is enough to keep workers fed.
const maxShare = 256

func shareOf(graph, owner string) gate {
	return gate(string(shareGate) + strconv.Itoa(len(graph)) + " " + graph + owner)
}

// parts returns what a gate counts: the runs of an owner in a graph, of an owner, or of a key.
func (g gate) parts() (kind byte, name, graph string) {
	if g[0] != shareGate {
		return g[0], string(g[1:]), ""
	}
	size, rest, _ := strings.Cut(string(g[1:]), " ")
	n, _ := strconv.Atoi(size)
	return shareGate, rest[n:], rest[:n]
}

// counts reports whether a run in this state takes up room at a gate that it has passed.
func (g gate) counts(state State) bool {
	return state == Ready || g[0] != shareGate && state.executing()
}

// usage is what a table holds at a gate.
type usage struct {
	used    int
	waiting bool
}

type limit struct {
	gate gate
	max  int
}

func (q *Queue) limitsOf(run *Run) []limit {
	var limits []limit
	if run.LimitKey != "" && run.Limit > 0 {
		limits = append(limits, limit{gate(string(keyGate) + run.LimitKey), run.Limit})
	}
	if most := q.config.Limits.RunningPerOwner; most > 0 && !run.IsTask() {
		limits = append(limits, limit{gate(string(ownerGate) + run.Owner), most})
	}
	return append(limits, limit{shareOf(run.Graph, run.Owner), min(q.sizeOf(run.Graph), maxShare)})
}

// admit makes Ready those of the runs that their gates have room for, and Queued the rest.
func (b *batch) admit(ctx context.Context, t tx, next []*Run) error {
	usages, sizes, err := b.measure(ctx, t, next)
	if err != nil {
		return err
	}
	slices.SortFunc(next, func(x, y *Run) int { return x.Created.Compare(y.Created) })
	for _, run := range next {
		limits := b.q.limitsOf(run)
		// A run that has had its wait goes before those that wait now, and a new one after.
		hasWaited := run.State != Waiting
		closed := slices.IndexFunc(limits, func(l limit) bool {
			return usages[l.gate].used >= l.max || usages[l.gate].waiting && !hasWaited
		})
		if closed < 0 && len(b.q.graphs) == 0 {
			closed = len(limits) - 1 // a process that only reads leaves the jobs to others
		}
		if closed >= 0 {
			b.queue(run, limits[closed].gate)
			usages[run.Gate].waiting = true
			continue
		}
		for _, l := range limits {
			usages[l.gate].used++
		}
		b.handOut(run)
	}
	b.openings = map[gate]int{}
	for g, u := range usages {
		if u.waiting && u.used < sizes[g] && len(b.q.graphs) > 0 {
			b.openings[g] = sizes[g] - u.used
		}
	}
	return nil
}

func (b *batch) queue(run *Run, at gate) {
	if run.State != Queued || run.Gate != at {
		b.set(run, Queued, time.Time{})
		run.Gate = at
	}
}

func (b *batch) handOut(run *Run) {
	b.set(run, Ready, time.Time{})
	b.writes.handOut = append(b.writes.handOut, run)
}

// measure counts the gates that the runs want to pass and those that others have just
// left, as they will be once the changes so far are saved.
func (b *batch) measure(ctx context.Context, t tx, next []*Run) (map[gate]*usage, map[gate]int, error) {
	sizes, freed, exact := map[gate]int{}, map[gate]int{}, false
	for _, run := range next {
		for _, l := range b.q.limitsOf(run) {
			sizes[l.gate], exact = l.max, exact || l.gate[0] != shareGate
		}
	}
	for _, run := range b.dirty {
		for _, l := range b.q.limitsOf(run) {
			if l.gate.counts(b.before[run.ID].State) && !l.gate.counts(run.State) {
				freed[l.gate]++
				if t.mayHaveQueued() {
					sizes[l.gate] = l.max
				}
			}
		}
	}
	if len(sizes) == 0 {
		return nil, nil, nil
	}
	gates := slices.Collect(maps.Keys(sizes))
	counted, err := t.usage(ctx, gates, exact)
	usages := make(map[gate]*usage, len(gates))
	for i := range counted {
		counted[i].used -= freed[gates[i]]
		usages[gates[i]] = &counted[i]
	}
	return usages, sizes, err
}

// gateKeeper lets in the runs that wait at gates with room.
type gateKeeper struct {
	mu       sync.Mutex
	openings map[gate]int
	busy     bool
}

// openGates has the oldest runs at each gate tried again, as many as it has room for.
func (q *Queue) openGates(openings map[gate]int) {
	if len(openings) == 0 {
		return
	}
	k := &q.gates
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.openings == nil {
		k.openings = map[gate]int{}
	}
	maps.Copy(k.openings, openings)
	if !k.busy {
		k.busy = true
		q.tasks.start(q.keepGates)
	}
}

func (q *Queue) keepGates() {
	for {
		k := &q.gates
		k.mu.Lock()
		openings := k.openings
		k.openings, k.busy = nil, len(openings) > 0
		k.mu.Unlock()
		if len(openings) == 0 {
			return
		}
		var threads []string
		var failure error
		for g, room := range openings {
			waiting, err := q.table.find(q.life, Query{gate: g, Limit: min(room, page), Brief: true, Tasks: true})
			threads, failure = append(threads, threadsOf(waiting)...), cmp.Or(failure, err)
		}
		q.warn("find the runs that wait for a limit", failure)
		q.moveOn(threads...)
	}
}

func threadsOf(runs []*Run) []string {
	threads := make([]string, len(runs))
	for i, run := range runs {
		threads[i] = run.Thread
	}
	return threads
}
