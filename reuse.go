package fermata

import "context"

// Reuse says what a replay or a fork takes from the branch that it leaves. The zero
// value takes nothing.
//
// A call gets the old result if it has the same place, which is its step, task and name,
// and the same declared input. One that declares none is judged by its place alone. A call
// that ran a subgraph is entered again, and the subgraph's own calls are judged one by one.
// This lasts through pauses and restarts, until the thread's next input.
type Reuse string

// What a branch can reuse.
const (
	// ReuseResults takes results, signals and timers, and asks questions again.
	ReuseResults Reuse = "results"
	// ReuseAnswers also takes the answer to a question that is the very same.
	ReuseAnswers Reuse = "answers"
)

// Preview says what a replay or a fork would do with the old branch's calls.
type Preview struct {
	// Reused will not run again.
	Reused []PlannedCall
	// Runs are the first that will run, or be asked.
	Runs []PlannedCall
	// MayRun come after those. Each is reused only if its input turns out the same.
	MayRun []PlannedCall
}

// PlannedCall is a call in a [Preview].
type PlannedCall struct {
	// Path leads to the task that makes it.
	Path Path
	// Kind is [KindTask] for an [Effect], whose Name is then its node's.
	Kind Kind
	Name string
}

// Preview says what [Thread.Fork], or with a nil edit [Thread.Replay], would reuse under
// the thread's [Options.Reuse]. It takes no lease, writes nothing and runs no effect, but
// the code of the nodes does run.
func (t *Thread[S]) Preview(ctx context.Context, from CheckpointID, edit func(*S)) (Preview, error) {
	preview, err := previewBranch(ctx, t.ref, &t.options, from, editOf(edit))
	return preview, inThread(t.ref.id, err)
}
