package journal

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"strconv"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/store"
)

// Waits indexes a machine's open waits. A [Log] keeps it up to date record by record,
// and tells the store only what has changed, so one answer costs the same among twenty
// thousand questions as among two. Use it with the log locked.
type Waits struct {
	open   map[*Action]*openWait
	arms   map[string]OpenArm
	topics map[string]int
	timers timers
	// racing has the wait in which each future runs, and raced the waits with a future
	// that has finished in time.
	racing map[*Action]*openWait
	raced  map[*openWait]bool
}

type openWait struct {
	*Wait
	action  *Action
	futures []*Action
	// until is when its first timer ends, or 0. With a timer, place is its index in the heap.
	until int64
	place int
}

// OpenArm is one arm of an open wait.
type OpenArm struct {
	Action *Action
	Wait   *Wait
	Arm    int
}

// Find returns the arm that a question's ID, or a letter's Wait, names.
func (w *Waits) Find(id string) (OpenArm, bool) {
	arm, ok := w.arms[id]
	return arm, ok
}

// IsOpen reports whether the arm's wait is still open.
func (w *Waits) IsOpen(arm OpenArm) bool {
	open := w.open[arm.Action]
	return open != nil && open.Wait == arm.Wait
}

// Awaits reports whether any wait is on the topic.
func (w *Waits) Awaits(topic string) bool { return w.topics[topic] > 0 }

// Len returns how many waits are open.
func (w *Waits) Len() int { return len(w.open) }

// Next returns the first end of a timer after the given time, or 0.
func (w *Waits) Next(after int64) int64 { return w.timers.split(0, after, func(*openWait) {}) }

// Ripe returns, in a stable order, the arms that win with no mail, unless mail came
// first: a future that finished in time, or else a timer that has run out.
func (w *Waits) Ripe(now int64) (ripe []OpenArm) {
	for open := range w.raced {
		if winner := open.finishedInTime(); winner >= 0 {
			ripe = append(ripe, OpenArm{open.action, open.Wait, winner})
		}
	}
	w.timers.split(0, now, func(open *openWait) {
		if open.finishedInTime() < 0 {
			timer, _ := open.Timer()
			ripe = append(ripe, OpenArm{open.action, open.Wait, timer})
		}
	})
	slices.SortFunc(ripe, func(x, y OpenArm) int {
		return cmp.Or(cmp.Compare(x.Wait.Since, y.Wait.Since), cmp.Compare(x.Wait.ID, y.Wait.ID))
	})
	return ripe
}

// finishedInTime returns the arm of the future that finished first, or -1 if none has
// or that was after the time was up.
func (o *openWait) finishedInTime() int {
	if arm, _ := o.action.FirstFinished(o.Wait); arm >= 0 && o.action.Future(o.Arms[arm]).Raced {
		return arm
	}
	return -1
}

func (w *Waits) add(a *Action) *Wait {
	if w.open == nil {
		w.open, w.arms, w.topics = map[*Action]*openWait{}, map[string]OpenArm{}, map[string]int{}
		w.racing, w.raced = map[*Action]*openWait{}, map[*openWait]bool{}
	}
	open := &openWait{Wait: a.Awaited(), action: a}
	w.open[a] = open
	for i, arm := range open.Arms {
		w.arms[open.armID(i)] = OpenArm{a, open.Wait, i}
		w.topics[arm.Topic]++
		if future := a.Future(arm); future != nil {
			w.racing[future], open.futures = open, append(open.futures, future)
		}
	}
	if open.finishedInTime() >= 0 {
		w.raced[open] = true
	}
	if _, open.until = open.Timer(); open.until != 0 {
		heap.Push(&w.timers, open)
	}
	return open.Wait
}

func (w *Waits) remove(a *Action) *Wait {
	open := w.open[a]
	delete(w.open, a)
	delete(w.raced, open)
	for i, arm := range open.Arms {
		delete(w.arms, open.armID(i))
		w.topics[arm.Topic]--
	}
	for _, future := range open.futures {
		if w.racing[future] == open {
			delete(w.racing, future)
		}
	}
	if open.until != 0 {
		heap.Remove(&w.timers, open.place)
	}
	return open.Wait
}

// finish notes that a call has finished at the given time. If it is a future, and in time
// for its race, finish returns that.
func (w *Waits) finish(call *Action, at int64) *Wait {
	race := w.racing[call]
	if race == nil || race.until != 0 && at >= race.until {
		return nil
	}
	w.raced[race] = true
	return race.Wait
}

// indexOf returns the index of a machine as it stands.
func indexOf(m *Machine) (w Waits) {
	for a := range m.openUnder(nil) {
		w.add(a)
	}
	return w
}

// openUnder returns the waits that are open at or beneath an action and the given
// siblings of it, or for nil anywhere.
func (m *Machine) openUnder(top *Action, siblings ...*Action) (open map[*Action]bool) {
	visit := func(a *Action) bool {
		if a.hidesWaits() {
			return false
		}
		if a.Question != nil || a.Wait != nil {
			if open == nil {
				open = map[*Action]bool{}
			}
			open[a] = true
		}
		return true
	}
	if top == nil {
		m.Root.walk(visit)
		return open
	}
	for above := top.Above(); above != nil; above = above.Above() {
		if above.hidesWaits() {
			return nil
		}
	}
	top.walk(visit)
	for _, sibling := range siblings {
		sibling.walk(visit)
	}
	return open
}

func (a *Action) hidesWaits() bool { return a.Outcome == Done || a.Withdrawn || a.Lost }

// touchesWaits reports whether a record can open or close waits, which are then beneath
// its action or its [Record.futures].
func (w *Waits) touchesWaits(r *Record) bool {
	switch r.Kind {
	case KindAsk, KindAnswer, KindCancel, KindWait, KindSettle:
		return true
	case KindEnd:
		// A call that was hidden can come back with its questions, though none is open now.
		return r.Outcome != Reused && (w.Len() > 0 || r.Outcome != Done)
	default:
		return r.Kind == KindStep && w.Len() > 0
	}
}

// futures returns the calls beside a that a record about it enters in a race, or names as losers.
func (r *Record) futures(a *Action) (futures []*Action) {
	var arms []Arm
	for _, key := range r.Lost {
		arms = append(arms, Arm{Future: key})
	}
	if r.Wait != nil {
		arms = append(arms, r.Wait.Arms...)
	}
	for _, arm := range arms {
		if future := a.Future(arm); future != nil {
			futures = append(futures, future)
		}
	}
	return futures
}

// rowsOf returns a wait as the store keeps it: a row for each arm that takes mail, or
// else one for its time alone.
func (m *Machine) rowsOf(a *Action, wait *Wait) (rows []store.Wait, err error) {
	_, until := wait.Timer()
	for i, arm := range wait.Arms {
		if arm.Question == nil && arm.Topic == "" && (i > 0 || wait.TakesMail()) {
			continue
		}
		row := store.Wait{ID: wait.armID(i), Race: wait.ID, Since: wait.Since, Topic: arm.Topic, Until: Time(until)}
		if q := arm.Question; q != nil {
			interrupt := m.interrupt(a, q)
			interrupt.Order = a.order() + strconv.Itoa(i)
			if row.Question, err = codec.Encode(nil, interrupt); err != nil {
				return nil, err
			}
			row.Audience = q.Audience
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// allRows returns the rows of every open wait.
func (w *Waits) allRows(m *Machine) (all []store.Wait, err error) {
	for a, open := range w.open {
		rows, err := m.rowsOf(a, open.Wait)
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// order returns text that sorts actions as [Frame.Open] yields them.
func (a *Action) order() (order string) {
	if above := a.Above(); above != nil {
		order = above.order()
	}
	if a.IsTask() {
		return fmt.Sprintf("%s%06x ", order, a.index)
	}
	key := ParseKey(a.Name)
	return fmt.Sprintf("%s%x %06x%s ", order, key.Name, key.Occurrence, key.Kind)
}
