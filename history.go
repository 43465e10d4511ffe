package fermata

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/jsondiff"
)

// CheckpointID identifies a checkpoint in its thread. Later checkpoints have
// higher IDs, whatever the clock says. Zero is no checkpoint.
type CheckpointID int64

// Source says what made a checkpoint.
type Source string

// The sources of a checkpoint. All but SourceEdit and SourceMigrate begin a step.
const (
	SourceInput    Source = "input"    // Run, or the call of a subgraph
	SourceStep     Source = "step"     // the step before finished
	SourceEdit     Source = "edit"     // Edit, or the edit of a Resume
	SourceRedirect Source = "redirect" // an edit that chose what runs next
	SourceAbandon  Source = "abandon"  // Run gave up an unfinished step
	SourceCancel   Source = "cancel"   // a cancellation gave up an unfinished step
	SourceReplay   Source = "replay"
	SourceFork     Source = "fork"
	SourceMigrate  Source = "migrate" // the state was carried to a new version
)

// Checkpoint is a graph's state between two steps, or after an edit. Checkpoints
// form a tree, by their parents.
type Checkpoint struct {
	ID, Parent CheckpointID
	// Branch is the same for all checkpoints of one branch, and 0 on the first.
	Branch int64
	Source Source
	RunID  string
	Time   time.Time
	// By is the [Options.By] of its run.
	By string

	Graph   string
	Version int
	// Path is empty for the root graph. For a subgraph it leads to the task that
	// called it, and Enclosing is the checkpoint at which that task's step began.
	Path      Path
	Enclosing CheckpointID

	// Step numbers the step that begins here, from 1. Tasks are its tasks, and
	// Next their sorted, distinct nodes.
	Step  int
	Tasks []Hop
	Next  []string

	state delta.Doc
}

// Values returns the fields that had been written by then, as they were stored.
func (c Checkpoint) Values() Values { return c.state.Values() }

// Decode decodes the state into a pointer to the graph's state type.
func (c Checkpoint) Decode(state any) error { return decodeDoc(c.state, state) }

// HistoryOptions choose the checkpoints of a history. The zero value gives the
// root graph's, on the current branch.
type HistoryOptions struct {
	// Before starts after this checkpoint: give it the last ID of a page to get the
	// next. Without AllBranches, that follows the checkpoint's own branch.
	Before CheckpointID
	// Limit is the most checkpoints to yield. Zero means all.
	Limit int
	// AllBranches includes the branches that Replay and Fork left behind.
	AllBranches bool
	// Subgraphs includes the checkpoints inside subgraphs, at every depth.
	Subgraphs bool
}

// History iterates over the thread's checkpoints, newest first. It reads only as
// far back as the loop goes.
func (r *Reader[S]) History(ctx context.Context, options HistoryOptions) iter.Seq2[Checkpoint, error] {
	return r.ref.history(ctx, options)
}

// Change is one difference between two states.
type Change struct {
	// Path starts with a field's name, and goes on by member names and indexes.
	Path []string
	// Before is nil for something added, and After for something removed.
	Before, After json.RawMessage
}

// Diff returns what differs between the states of two checkpoints, in any order
// and on any branches.
func Diff(before, after Checkpoint) []Change {
	return convert(jsondiff.Objects(before.Values(), after.Values()), func(c jsondiff.Change) Change { return Change(c) })
}
