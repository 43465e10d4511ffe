package fermata

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/fermata/fermata/store"
)

// Cause is the kind of a [Finding].
type Cause string

// What [Check] and a playback can find.
const (
	CauseUnreached Cause = "unreached" // a recorded call is no longer made
	CauseQuestion  Cause = "question"  // another question stands at a question's address
	CauseInput     Cause = "input"     // a call is given another input
	CauseType      Cause = "type"      // a stored value no longer decodes
	CauseNode      Cause = "node"      // a node or a graph is gone
	CauseField     Cause = "field"     // a field with a value is gone

	CauseUnrecorded Cause = "unrecorded" // playback: a call is made that the thread did not make
	CauseState      Cause = "state"      // playback: a step ends differently

	CauseUnchecked Cause = "unchecked" // no fault: the check could not look further
)

// Finding is one way in which a graph does not fit what a thread has recorded.
type Finding struct {
	Cause Cause
	// Path leads to the task, and Call names the call in it, if it is about one.
	Path Path
	Call string
	// Problem says what differs, and Advice what to do about it.
	Problem, Advice string
	// Changes go from what was recorded to what is there now, where both are known.
	Changes []Change
}

// String describes the finding over several lines, with its changes as a diff.
func (f Finding) String() string {
	var text strings.Builder
	if len(f.Path) > 0 {
		fmt.Fprintf(&text, "node %q: ", f.Path)
	}
	if f.Call != "" {
		fmt.Fprintf(&text, "%s: ", f.Call)
	}
	text.WriteString(f.Problem)
	for _, change := range f.Changes {
		fmt.Fprintf(&text, "\n  at %q", strings.Join(change.Path, "."))
		if change.Before != nil {
			fmt.Fprintf(&text, "\n  - %.2000s", change.Before)
		}
		if change.After != nil {
			fmt.Fprintf(&text, "\n  + %.2000s", change.After)
		}
	}
	if f.Advice != "" {
		text.WriteString("\n  " + f.Advice)
	}
	return text.String()
}

// Checked is what [Check] makes of one thread.
type Checked struct {
	Thread, Graph string
	// Findings put the thread at risk. Unchecked are the places that could not be looked into.
	Findings, Unchecked []Finding
	// LacksInputs means that some of its records do not say what their calls were given, as
	// those of the first release do not. A change to those inputs would go unnoticed.
	LacksInputs bool
}

// Check says, for each stored thread that matches the filter and belongs to one of the
// graphs, whether the graph as it is now could carry it on. An error about one thread
// does not end the sequence.
//
// It takes no lease and writes nothing, so it is safe on a live store. It enters the
// unfinished tasks against their records, and stops each at its first call that has
// none. It never runs the function of a [Do] or [Go], but code outside those does run.
func Check(ctx context.Context, s store.Store, filter store.Filter, graphs ...AnyGraph) iter.Seq2[Checked, error] {
	return func(yield func(Checked, error) bool) {
		for info, err := range Threads(ctx, s, filter) {
			checked := Checked{Thread: info.ID, Graph: info.Graph}
			at := slices.IndexFunc(graphs, func(g AnyGraph) bool { return g.Name() == info.Graph })
			switch {
			case err != nil:
			case at >= 0:
				checked, err = checkThread(ctx, s, info.ID, graphs[at])
			case info.Graph != "":
				checked.Unchecked = []Finding{{Cause: CauseUnchecked, Problem: fmt.Sprintf("this program has no graph %q", info.Graph)}}
			}
			if !yield(checked, err) {
				return
			}
		}
	}
}
