package fermata

import (
	"context"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
)

// This file undoes a thread that has been cancelled.
//
// The cancellation's record closes every wait, and marks as unwinding the root frame and
// each subgraph that has something to undo. The step of such a frame enters only the tasks
// that lead to those subgraphs, since only a node knows which graph it calls. There, calls
// with a record return it and all others return ErrCancelled. Once that is done the step
// gives way to the graph's own undo nodes, so the innermost graph goes first.

var errUndoNotReached = misuse("the thread is cancelled, but the node did not come again to the subgraph that must be undone; " +
	"make its calls in the same order on every entry")

// takeCancellations records those in the mailbox, and reports whether one has begun an
// undo. No task is running.
func (r *run) takeCancellations(ctx context.Context) (began bool, err error) {
	m := r.log.Machine
	for l := r.mail.cancellation(); l != nil; l = r.mail.cancellation() {
		if err := r.cancelChildren(ctx, *l); err != nil {
			return false, err
		}
		record := r.asideRecord(*l)
		if m.Root.Unfinished() && m.Cancellation == nil {
			began = true
			if _, err := r.recordMail(nil, everyAnswer); err != nil {
				return false, err
			}
			record.Kind, record.Unwind = journal.KindCancel, r.framesToUndo(&m.Root)
		}
		if err := r.log.Write(nil, record); err != nil {
			return false, err
		}
	}
	return began, nil
}

// framesToUndo locates the unfinished subgraphs beneath f that have undo nodes, or lead to one that has.
func (r *run) framesToUndo(f *journal.Frame) (locators []string) {
	for i := range f.Tasks {
		for _, inner := range f.Tasks[i].Frames() {
			if !inner.Unfinished() || inner.Caller().Abandoned() {
				continue
			}
			beneath := r.framesToUndo(inner)
			if p := r.thread.program.find(inner); inner.Undo || len(beneath) > 0 || p != nil && p.undoes() {
				locators = append(append(locators, beneath...), inner.Caller().Locator())
			}
		}
	}
	return locators
}

func (p *program) undoes() bool { return len(p.onCancel) > 0 || p.isRemote() }

// beginUndo gives up the step, and has the graph's undo nodes run next.
func (e editor) beginUndo() error {
	change, err := e.salvage()
	if err != nil {
		return err
	}
	tasks := convert(e.program.onCancel, func(name string) plan.Task { return plan.Task{Node: name} })
	return e.redirect(journal.Record{Source: journal.SourceCancel}, change, fixed(plan.Position{Tasks: tasks}))
}

// cancelled reports a call that must not go ahead, because its task is entered only to
// reach a subgraph that has to be undone.
func (c callSite) cancelled(call *journal.Action) (cancelled bool) {
	if g := c.graph(); g.frame.Unwinding {
		g.log.Look(func(*journal.Waits) { cancelled = call.Outcome != journal.Done && !call.MustUnwind() })
	}
	return cancelled
}
