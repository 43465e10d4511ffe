package journal

import (
	"cmp"
	"slices"
)

// Span names those calls of an action that finished from one record to another,
// both included. However many calls a loop reuses, they are then one span.
type Span [2]int64

// SpansOf returns the spans that name exactly the given calls of an action.
func (l *Log) SpansOf(parent *Action, calls []*Action) (spans []Span) {
	l.mu.Lock()
	defer l.mu.Unlock()
	named := make(map[*Action]bool, len(calls))
	for _, call := range calls {
		named[call] = true
	}
	extends := false
	for _, call := range parent.finishedCalls() {
		switch {
		case named[call] && extends:
			spans[len(spans)-1][1] = call.Ended
		case named[call]:
			spans = append(spans, Span{call.Ended, call.Ended})
		}
		extends = named[call]
	}
	return spans
}

// callsIn is the inverse of [Log.SpansOf].
func (a *Action) callsIn(spans []Span) (calls []*Action) {
	for _, call := range a.finishedCalls() {
		for len(spans) > 0 && spans[0][1] < call.Ended {
			spans = spans[1:]
		}
		if len(spans) > 0 && spans[0][0] <= call.Ended {
			calls = append(calls, call)
		}
	}
	return calls
}

// finishedCalls returns the action's calls of functions and graphs, as they finished.
func (a *Action) finishedCalls() (calls []*Action) {
	for _, call := range a.Calls {
		if call.Ended != 0 {
			calls = append(calls, call)
		}
	}
	slices.SortFunc(calls, func(x, y *Action) int { return cmp.Compare(x.Ended, y.Ended) })
	return calls
}

// findReused fills in e.reused, given the machine that e is about to be applied to.
func (e *entry) findReused(m *Machine) {
	if e.Reused == nil {
		return
	}
	if a, _ := m.locate(e.At); a != nil { // folding reports a bad locator
		e.reused = a.callsIn(e.Reused)
	}
}
