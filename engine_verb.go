package fermata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/schema"
)

// verb is what sets one way of calling a thread apart from the others.
type verb struct {
	name string
	// creates lets it work on a thread with no records, and runs has the graph run after it.
	creates, runs bool
	// begin writes the verb's own records, which reach the store in one commit. If
	// it fails, none does.
	begin func(ctx context.Context, o opening) error
}

// opening writes what a verb brings to the root graph, before any node runs.
type opening struct {
	editor
	header *journal.Run
}

var errNothingToDo = errors.New("nothing to do")

// write does what the run's control asks for, and then the verb's own part.
func (o opening) write(ctx context.Context, v verb) error {
	if o.control.Once && (o.control.Retried || o.log.Machine.Run.ID == o.id) {
		if err := o.refuseRepeat(ctx); err != nil {
			return err
		}
	}
	if o.control.From != nil && o.lease.Info.Head > 0 {
		if err := o.goBack(ctx, *o.control.From); err != nil {
			return err
		}
	}
	return v.begin(ctx, o)
}

func (o opening) refuseRepeat(ctx context.Context) error {
	switch began, held, err := o.lease.FindRun(ctx, o.id, o.lease.Info.Head); {
	case err != nil:
		return err
	case held:
		return link.ErrHeld
	case began || o.log.Machine.Run.ID == o.id: // its first record may have been pruned
		return link.ErrRepeated
	default:
		return nil
	}
}

// goBack starts a branch at a checkpoint of the root graph, or for 0 at the empty thread.
func (o opening) goBack(ctx context.Context, checkpoint int64) (err error) {
	m := new(journal.Machine)
	f := &m.Root
	if checkpoint != 0 {
		if m, f, err = o.lease.Checkpoint(ctx, checkpoint); err != nil {
			return err
		}
	}
	if f != &m.Root {
		return misuse("checkpoint %d is inside a subgraph, where a thread can only be replayed or forked", checkpoint)
	}
	return o.log.Branch(m, f, o.header, o.now())
}

// beginRun records the start of a run and opens the root graph.
func (o opening) beginRun() error {
	if err := o.log.Write(nil, &journal.Record{Kind: journal.KindRun, Extra: journal.Extra{Run: o.header}}); err != nil {
		return err
	}
	return o.open(&o.log.Machine.Root)
}

// carryOn begins a run that picks up where the thread stands.
func (o opening) carryOn() error {
	if err := o.program.checkNodes(&o.log.Machine.Root); err != nil {
		return err
	}
	return o.beginRun()
}

func runVerb(input edit) verb {
	return verb{name: "run", creates: true, runs: true, begin: func(_ context.Context, o opening) error {
		if o.control.Entry != nil {
			return o.enterAsRemote(o.control.Entry)
		}
		unfinished := o.log.Machine.Root.Unfinished()
		if unfinished && !o.options.Abandon {
			return ErrUnfinished
		}
		if err := o.beginRun(); err != nil {
			return err
		}
		if unfinished {
			if err := o.abandon(); err != nil {
				return err
			}
		}
		return o.start(input, journal.Extra{Nonce: journal.NewNonce()})
	}}
}

func resumeVerb(answers Answers, change edit) verb {
	return verb{name: "resume", runs: true, begin: func(_ context.Context, o opening) error {
		if err := o.carryOn(); err != nil {
			return err
		}
		if err := o.answer(answers); err != nil {
			return err
		}
		if change != nil {
			if err := o.editInPlace(journal.SourceEdit, change); err != nil {
				return err
			}
		}
		return o.expire()
	}}
}

func continueVerb() verb {
	return verb{name: "continue", runs: true, begin: func(_ context.Context, o opening) error {
		// The summary decides: a run that died or failed after its last step has no
		// work left, but still has to be marked as done.
		if o.lease.Info.Status == journal.StatusDone {
			return errNothingToDo
		}
		if err := o.carryOn(); err != nil {
			return err
		}
		return o.expire()
	}}
}

func editVerb(change edit, options EditOptions) verb {
	return verb{name: journal.VerbEdit, creates: true, begin: func(_ context.Context, o opening) error {
		if err := o.beginRun(); err != nil {
			return err
		}
		switch {
		case options.As != "" && len(options.Next) > 0:
			return misuse("an edit takes As or Next, not both")
		case options.As != "":
			return o.editAs(options.As, change)
		case len(options.Next) > 0:
			return o.editNext(options.Next, change)
		default:
			return o.editInPlace(journal.SourceEdit, change)
		}
	}}
}

func branchVerb(from CheckpointID, change SubgraphEdit) verb {
	source := journal.SourceReplay
	if change.edit != nil {
		source = journal.SourceFork
	}
	return verb{name: string(source), runs: true, begin: func(ctx context.Context, o opening) error {
		m, target, err := o.lease.Checkpoint(ctx, int64(from))
		if err != nil {
			return err
		}
		if err := o.log.Branch(m, target, o.header, o.now()); err != nil {
			return err
		}
		if err := o.program.checkNodes(&m.Root); err != nil {
			return err
		}
		if err := o.markBranch(target, source, change); err != nil {
			return err
		}
		return o.open(&m.Root)
	}}
}

// markBranch gives each graph from the root down to f its first checkpoint on
// the new branch. The edit goes to f.
func (o opening) markBranch(f *journal.Frame, source journal.Source, change SubgraphEdit) error {
	call := f.Caller()
	if call != nil {
		if err := o.markBranch(call.Owner(), source, SubgraphEdit{}); err != nil {
			return err
		}
	}
	if change.edit == nil {
		return o.log.Write(call, &journal.Record{Kind: journal.KindEdit, Source: source, Time: o.now()})
	}
	p := change.program
	if p == nil {
		p = o.program.find(f)
	}
	if p == nil {
		return misuse("the checkpoint is inside graph %q, which no node declares; use ForkInside, or list it in NodeConfig.Calls", f.Graph)
	}
	inner, err := o.editorOf(p, f)
	if err != nil {
		return err
	}
	return inner.editInPlace(source, change.edit)
}

func rollbackVerb(runID string) verb {
	return verb{name: "rollback", begin: func(ctx context.Context, o opening) error {
		if last := o.log.Machine.Run.ID; last != runID || runID == "" {
			return fmt.Errorf("run %q: %w; only the last run, %q, can be rolled back", runID, ErrNotFound, last)
		}
		return o.log.Rewind(ctx, o.now())
	}}
}

// answer records the answers of a Resume.
func (o opening) answer(answers Answers) error {
	if o.log.Machine.Called() {
		return misuse("the thread runs a remote graph for another thread, where its questions are open too; answer them there")
	}
	if len(answers) == 0 {
		return &AnswerError{Err: errNoAnswers}
	}
	open := map[string]*journal.Action{}
	for call := range o.frame.Open() {
		open[call.Question.ID] = call
	}
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		value, err := o.checkAnswer(open[id], answers[id])
		if err != nil {
			return &AnswerError{ID: id, Err: err}
		}
		if err := o.log.Write(open[id], &journal.Record{Kind: journal.KindAnswer, Time: o.now(), Value: value}); err != nil {
			return err
		}
	}
	return nil
}

func (o opening) checkAnswer(call *journal.Action, answer any) (json.RawMessage, error) {
	switch {
	case call == nil:
		return nil, ErrNotOpen
	case o.overdue(call):
		return nil, ErrExpired
	}
	value, err := codec.Marshal(answer)
	if err == nil {
		err = schema.Validate(call.Question.Schema, value)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidAnswer, err)
	}
	return value, nil
}

func (o opening) overdue(call *journal.Action) bool {
	now := o.now()
	if !o.control.AsOf.IsZero() {
		now = o.control.AsOf.UnixMicro()
	}
	return call.Question.Deadline != 0 && call.Question.Deadline <= now && !o.log.Machine.Called()
}

// expire gives the questions that are past their deadlines their default answers.
func (o opening) expire() error {
	for _, call := range slices.Collect(o.frame.Open()) {
		if !o.overdue(call) {
			continue
		}
		record := journal.Record{Kind: journal.KindAnswer, Outcome: journal.Expired, Time: o.now(), Value: call.Question.Default}
		if err := o.log.Write(call, &record); err != nil {
			return err
		}
	}
	return nil
}
