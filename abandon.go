package fermata

import "encoding/json"

// AbandonedTask is a task that had not finished when its step was given up.
type AbandonedTask struct {
	Node string
	// Item is what was sent to it, if it is a [Worker]'s.
	Item json.RawMessage
	// Results are what its calls had returned, by name and then in order: those of [Do]
	// and [Go], answers, and signals. They include the calls inside a Do or Go that had
	// not finished, but none inside a subgraph.
	Results []Recorded
	// Subgraphs are the states in which it left the graphs that it ran with [Call], after
	// their own hooks. They are only those that its [NodeConfig.Calls] declares.
	Subgraphs []Values
}

// OnAbandonTasks is [Builder.OnAbandon] for a hook that must know how far each task got.
//
// A graph that such a task had called with [CallOptions.Remember] keeps what it had
// done, if it has a hook itself.
func (b *Builder[S]) OnAbandonTasks(hook func(s *S, tasks []AbandonedTask) error) {
	b.draft.onAbandon.tasks = func(draft any, tasks []AbandonedTask) error { return hook(draft.(*S), tasks) }
}
