package fermata

import (
	"context"
	"errors"
	"fmt"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
)

// verb is what sets one way of calling a thread apart from the others.
type verb struct {
	name string
	// creates lets it work on a thread with no records, and runs has the graph run after it.
	creates, runs bool
	// begin writes the verb's own records, which reach the store in one commit. If
	// it fails, none does.
	begin func(ctx context.Context, root *level, header *journal.Run) error
}

var errNothingToDo = errors.New("nothing to do")

// beginRun records the start of a run and opens the root graph.
func (l *level) beginRun(header *journal.Run) error {
	if err := l.log.Write(nil, &journal.Record{Kind: journal.KindRun, Extra: journal.Extra{Run: header}}); err != nil {
		return err
	}
	l.frame = &l.log.Machine.Root
	return l.open()
}

func runVerb(input edit) verb {
	return verb{name: "run", creates: true, runs: true, begin: func(_ context.Context, l *level, header *journal.Run) error {
		if entry := l.control.Entry; entry != nil {
			return l.enterFromAfar(entry, header)
		}
		unfinished := l.log.Machine.Root.Unfinished()
		if unfinished && !l.options.Abandon {
			return ErrUnfinished
		}
		if err := l.beginRun(header); err != nil {
			return err
		}
		if unfinished {
			if err := l.abandon(); err != nil {
				return err
			}
		}
		return l.start(input, journal.Extra{Nonce: journal.NewNonce()})
	}}
}

func resumeVerb(answers Answers, change edit) verb {
	return verb{name: "resume", runs: true, begin: func(_ context.Context, l *level, header *journal.Run) error {
		if err := l.carryOn(header); err != nil {
			return err
		}
		if err := l.answer(answers); err != nil {
			return err
		}
		if change != nil {
			if err := l.editInPlace(journal.SourceEdit, change); err != nil {
				return err
			}
		}
		return l.expire()
	}}
}

func continueVerb() verb {
	return verb{name: "continue", runs: true, begin: func(_ context.Context, l *level, header *journal.Run) error {
		// The summary decides: a run that died or failed after its last step has no
		// work left, but still has to be marked as done.
		if l.lease.Info.Status == journal.StatusDone {
			return errNothingToDo
		}
		if err := l.carryOn(header); err != nil {
			return err
		}
		return l.expire()
	}}
}

// carryOn begins a run that picks up where the thread stands.
func (l *level) carryOn(header *journal.Run) error {
	if err := l.program.checkNodes(&l.log.Machine.Root); err != nil {
		return err
	}
	return l.beginRun(header)
}

func editVerb(change edit, options EditOptions) verb {
	return verb{name: journal.VerbEdit, creates: true, begin: func(_ context.Context, l *level, header *journal.Run) error {
		if err := l.beginRun(header); err != nil {
			return err
		}
		switch {
		case options.As != "" && len(options.Next) > 0:
			return misuse("an edit takes As or Next, not both")
		case options.As != "":
			return l.editAs(options.As, change)
		case len(options.Next) > 0:
			return l.editNext(options.Next, change)
		default:
			return l.editInPlace(journal.SourceEdit, change)
		}
	}}
}

func branchVerb(from CheckpointID, change SubgraphEdit) verb {
	source := journal.SourceReplay
	if change.edit != nil {
		source = journal.SourceFork
	}
	return verb{name: string(source), runs: true, begin: func(ctx context.Context, l *level, header *journal.Run) error {
		m, target, err := l.lease.Checkpoint(ctx, int64(from))
		if err != nil {
			return err
		}
		if err := l.log.Branch(m, target, header, l.now()); err != nil {
			return err
		}
		if err := l.program.checkNodes(&m.Root); err != nil {
			return err
		}
		if err := l.markBranch(target, source, change); err != nil {
			return err
		}
		l.frame = &m.Root
		return l.open()
	}}
}

// markBranch gives each graph from the root down to f its first checkpoint on
// the new branch. The edit goes to f.
func (l *level) markBranch(f *journal.Frame, source journal.Source, change SubgraphEdit) error {
	call := f.Caller()
	if call != nil {
		if err := l.markBranch(call.Owner(), source, SubgraphEdit{}); err != nil {
			return err
		}
	}
	if change.edit == nil {
		return l.log.Write(call, &journal.Record{Kind: journal.KindEdit, Source: source, Time: l.now()})
	}
	p := change.program
	if p == nil {
		p = l.program.find(f)
	}
	if p == nil {
		return misuse("the checkpoint is inside graph %q, which no node declares; use ForkInside, or list it in NodeConfig.Calls", f.Graph)
	}
	inner := &level{run: l.run, program: p, frame: f}
	if err := inner.open(); err != nil {
		return err
	}
	return inner.editInPlace(source, change.edit)
}

func rollbackVerb(runID string) verb {
	return verb{name: "rollback", begin: func(ctx context.Context, l *level, _ *journal.Run) error {
		if last := l.log.Machine.Run.ID; last != runID || runID == "" {
			return fmt.Errorf("run %q: %w; only the last run, %q, can be rolled back", runID, ErrNotFound, last)
		}
		return l.log.Rewind(ctx, l.now())
	}}
}

// start begins a pass through the graph, from Start, with the input.
func (l *level) start(input edit, extra journal.Extra) error {
	return l.redirect(journal.Record{Source: journal.SourceInput, Extra: extra}, input, l.after(l.program.nodes[Start], plan.Backlog{}))
}
