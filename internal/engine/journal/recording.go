package journal

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// Recording is what one branch of a thread did, for other code to take its results from.
type Recording struct {
	// Results has the last that happened at each place, and InOrder has the same as recorded.
	Results map[string]*Result
	InOrder []*Result
	// Inputs are the root graph's checkpoints that came from outside, in order.
	Inputs []Intervention
	// Steps has the root graph as each of its steps began, by number.
	Steps map[int]Moment
	// Last is the number of the step at which the branch stands.
	Last int
	// Pruned means that the beginning is missing.
	Pruned bool
}

// Result is how a call ended. A task has one only if it declared an effect.
type Result struct {
	Record
	Seq   int64
	Place string
	Key   Key // zero for a task
	Path  []Hop
	// RootStep is the root graph's step that it was in.
	RootStep int
	Input    *Input
	// Asked is the question that it opened or answered, and Settled says how a wait ended.
	Asked   *Question
	Settled *Settlement
	// CallsGraph means that a subgraph ran beneath it, and LostRace that it is a future that did.
	CallsGraph, LostRace bool
}

// Finished reports whether the result can stand in for its call.
func (r *Result) Finished() bool { return r.Outcome == Done }

// Intervention is an input, an edit, or a step's being cut short.
type Intervention struct {
	Record
	Seq int64
	// Step is the one that the root graph stood at, and Nonce the machine's afterwards.
	Step  int
	Nonce string
	By    string
	// Tasks says, for an edit that left its step as it was, how far each task had got.
	Tasks []Progress
}

// Progress is how far a task had got.
type Progress struct{ Begun, Done bool }

// Place is an action's address as it is on any branch: with no nonce and, for a wait,
// whatever variant of it was reached.
func (m *Machine) Place(a *Action) string {
	place := strings.TrimPrefix(m.Address(a), m.Nonce)
	if key := ParseKey(a.Name); !a.IsTask() && key.Variant != "" && key.Kind != CallDo && key.Kind != CallGraph {
		return strings.TrimSuffix(place, "#"+key.Variant)
	}
	return place
}

// Reopen has all that is paused in a frame run again. It is for a playback, whose machine is
// never stored, and whose tasks pause with no wait that a record could settle.
func (f *Frame) Reopen() {
	f.walk(func(a *Action) bool {
		if a.Outcome == Paused {
			a.Outcome = ""
		}
		return true
	})
}

// Recording reads the branch that ends at head. standIn names a node whose tasks are all effects.
func (r Reader) Recording(ctx context.Context, head int64, standIn string) (*Recording, error) {
	b := recorder{standIn: standIn, graphs: map[string]bool{}, moments: map[int64]Moment{}}
	if err := r.forward(ctx, 1, head, b.visit); err != nil {
		return nil, err
	}
	onBranch := b.lineage(head)
	recording := &Recording{Results: map[string]*Result{}, Steps: map[int]Moment{}, Pruned: b.first != 1}
	for _, result := range b.results {
		if earlier := recording.Results[result.Place]; onBranch(result.Seq) && (earlier == nil || !earlier.LostRace || result.Finished()) &&
			(earlier == nil || !earlier.Finished() || !result.LostRace) {
			result.CallsGraph, recording.Results[result.Place] = b.graphs[result.Place], result
		}
	}
	recording.InOrder = slices.DeleteFunc(b.results, func(result *Result) bool { return recording.Results[result.Place] != result })
	recording.Inputs = slices.DeleteFunc(b.inputs, func(input Intervention) bool { return !onBranch(input.Seq) })
	for seq, moment := range b.moments {
		if onBranch(seq) {
			recording.Steps[moment.Step], recording.Last = moment, max(recording.Last, moment.Step)
		}
	}
	return recording, nil
}

// recorder gathers from all branches what a [Recording] then picks one from.
type recorder struct {
	standIn string
	first   int64
	jumps   []Span // from the record that a jump goes back to, up to the jump
	results []*Result
	inputs  []Intervention
	moments map[int64]Moment
	graphs  map[string]bool
}

func (b *recorder) visit(m *Machine, a *Action, e *entry) bool {
	b.first = cmp.Or(b.first, e.seq)
	switch {
	case e.jumps():
		b.jumps = append(b.jumps, Span{e.From, e.seq})
	case e.Snapshot != nil:
	case e.isCheckpoint() && a == nil:
		b.visitCheckpoint(m, e)
	case e.Enter != nil:
		for above := a.Above(); above != nil; above = above.Above() {
			b.graphs[m.Place(above)] = true
		}
	case a != nil && !e.isCheckpoint() && e.Kind != KindBreak && e.Outcome != Reused:
		b.visitAction(m, a, e)
	}
	return true
}

func (b *recorder) visitCheckpoint(m *Machine, e *entry) {
	step := m.Root.Step
	if e.Kind == KindStep {
		b.moments[e.seq] = m.Moment(&m.Root)
		step--
	}
	if e.Source != "" && e.Source != SourceMigrate {
		input := Intervention{Record: e.Record, Seq: e.seq, Step: step, Nonce: m.Nonce, By: m.Requester}
		for i := 0; e.Kind == KindEdit && i < len(m.Root.Tasks); i++ {
			task := &m.Root.Tasks[i]
			input.Tasks = append(input.Tasks, Progress{Begun: task.Outcome == Done || len(task.Calls) > 0 || task.Frame != nil, Done: task.Outcome == Done})
		}
		b.inputs = append(b.inputs, input)
	}
}

func (b *recorder) visitAction(m *Machine, a *Action, e *entry) {
	result := b.resultOf(m, a, e)
	switch {
	case a.IsTask() && e.Given == nil && a.Name != b.standIn, result.Key.Kind == CallGraph:
		return
	case e.Kind == KindSettle && a.Outcome != Done: // a backoff has ended
		return
	}
	result.Outcome, result.Value, result.Input, result.Settled = a.Outcome, a.Value, e.input, a.Settled
	result.Asked = cmp.Or(e.answered, e.Question)
	b.results = append(b.results, result)
	for _, key := range e.Lost {
		if loser := a.Future(Arm{Future: key}); loser != nil {
			lost := b.resultOf(m, loser, e)
			lost.Record, lost.LostRace = Record{}, true
			b.results = append(b.results, lost)
		}
	}
}

func (b *recorder) resultOf(m *Machine, a *Action, e *entry) *Result {
	result := &Result{Record: e.Record, Seq: e.seq, Place: m.Place(a), Path: m.Path(a), RootStep: m.Root.Step}
	if !a.IsTask() {
		result.Key = ParseKey(a.Name)
	}
	return result
}

// lineage returns a test for the records that lead to head.
func (b *recorder) lineage(head int64) func(seq int64) bool {
	var skipped []Span
	for _, jump := range slices.Backward(b.jumps) {
		if jump[1] <= head {
			skipped, head = append(skipped, jump), jump[0]
		}
	}
	return func(seq int64) bool {
		return !slices.ContainsFunc(skipped, func(jump Span) bool { return jump[0] < seq && seq < jump[1] })
	}
}
