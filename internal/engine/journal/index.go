package journal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/store"
)

// Waits indexes a machine's open waits. A [Log] keeps it up to date record by record,
// and tells the store only what has changed, so one answer costs the same among twenty
// thousand questions as among two. Use it with the log locked.
type Waits struct {
	open   map[*Action]*Wait
	arms   map[string]OpenArm
	topics map[string]int
	// racing has the wait in which each future runs.
	racing map[*Action]*Wait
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
func (w *Waits) IsOpen(arm OpenArm) bool { return w.open[arm.Action] == arm.Wait }

// Awaits reports whether any wait is on the topic.
func (w *Waits) Awaits(topic string) bool { return w.topics[topic] > 0 }

// Len returns how many waits are open.
func (w *Waits) Len() int { return len(w.open) }

// Next returns the first end of a timer after the given time, or 0.
func (w *Waits) Next(after int64) (next int64) {
	for _, wait := range w.open {
		if _, until := wait.Timer(); until > after && (next == 0 || until < next) {
			next = until
		}
	}
	return next
}

// Ripe returns, in a stable order, the arms that win with no mail, unless mail came
// first: a future that finished in time, or else a timer that has run out.
func (w *Waits) Ripe(now int64) (ripe []OpenArm) {
	for a, wait := range w.open {
		winner, _ := a.FirstFinished(wait)
		if winner >= 0 && !a.Future(wait.Arms[winner]).Raced {
			winner = -1 // it finished too late
		}
		if timer, until := wait.Timer(); winner < 0 && until != 0 && until <= now {
			winner = timer
		}
		if winner >= 0 {
			ripe = append(ripe, OpenArm{a, wait, winner})
		}
	}
	slices.SortFunc(ripe, func(x, y OpenArm) int {
		return cmp.Or(cmp.Compare(x.Wait.Since, y.Wait.Since), cmp.Compare(x.Wait.ID, y.Wait.ID))
	})
	return ripe
}

func (w *Waits) add(a *Action) *Wait {
	if w.open == nil {
		*w = Waits{map[*Action]*Wait{}, map[string]OpenArm{}, map[string]int{}, map[*Action]*Wait{}}
	}
	wait := a.Awaited()
	w.open[a] = wait
	for i, arm := range wait.Arms {
		w.arms[wait.armID(i)] = OpenArm{a, wait, i}
		w.topics[arm.Topic]++
		if future := a.Future(arm); future != nil {
			w.racing[future] = wait
		}
	}
	return wait
}

func (w *Waits) remove(a *Action) *Wait {
	wait := w.open[a]
	delete(w.open, a)
	for i, arm := range wait.Arms {
		delete(w.arms, wait.armID(i))
		w.topics[arm.Topic]--
		if arm.Future != "" {
			maps.DeleteFunc(w.racing, func(_ *Action, race *Wait) bool { return race == wait })
		}
	}
	return wait
}

// indexOf returns the index of a machine as it stands.
func indexOf(m *Machine) (w Waits) {
	for a := range m.openUnder(nil) {
		w.add(a)
	}
	return w
}

// openUnder returns the waits that are open at or beneath an action, or for nil anywhere.
func (m *Machine) openUnder(top *Action) (open map[*Action]bool) {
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
	return open
}

func (a *Action) hidesWaits() bool { return a.Outcome == Done || a.Withdrawn || a.Lost }

// touchesWaits reports whether a record about a can open or close waits, and beneath
// which action.
func (w *Waits) touchesWaits(a *Action, r *Record) (top *Action, touches bool) {
	switch r.Kind {
	case KindAsk, KindAnswer, KindCancel:
		return a, true
	case KindWait, KindSettle:
		if r.Lost != nil || r.Wait != nil && slices.ContainsFunc(r.Wait.Arms, func(arm Arm) bool { return arm.Future != "" }) {
			return a.parent, true
		}
		return a, true
	case KindEnd:
		// A call that was hidden can come back with its questions, though none is open now.
		return a, r.Outcome != Reused && (w.Len() > 0 || r.Outcome != Done)
	default:
		return a, r.Kind == KindStep && w.Len() > 0
	}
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
	for a, wait := range w.open {
		rows, err := m.rowsOf(a, wait)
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
