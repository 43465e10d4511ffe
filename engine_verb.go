package fermata

import (
	"cmp"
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

// This file has what each verb checks and writes before any node runs.

// verb is what sets one way of calling a thread apart from the others.
type verb struct {
	name string
	// creates lets it work on a thread with no records, and runs has the graph run after it.
	creates, runs bool
	// delivers lets it take the mail of a thread that has no records yet.
	delivers bool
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
	var hadWaits bool
	o.log.Look(func(w *journal.Waits) { hadWaits = w.Len() > 0 })
	if o.control.From != nil && o.lease.Info.Head > 0 {
		if err := o.goBack(ctx, *o.control.From); err != nil {
			return err
		}
	}
	if err := v.begin(ctx, o); err != nil || o.mail.box == nil {
		return err
	}
	return o.log.Guard(hadWaits)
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
	return o.branch(ctx, m, f)
}

// branch leaves the thread's head for a checkpoint.
func (o opening) branch(ctx context.Context, m *journal.Machine, f *journal.Frame) error {
	if err := o.giveUpStep(ctx); err != nil {
		return err
	}
	return o.log.Branch(m, f, o.header, o.now())
}

// giveUpStep must come before any record that drops the step, and so closes its waits. It
// records the answers that were accepted for them, so that none is lost. It refuses if the
// thread has an undo still to run, unless that undo has failed.
func (o opening) giveUpStep(ctx context.Context) error {
	m := o.log.Machine
	undoing := m.Cancellation != nil && m.Status(&m.Root) != journal.StatusFailed
	if m.Root.Unfinished() && (undoing || m.Cancellation == nil && o.mail.cancellation() != nil) {
		return fmt.Errorf("%w: it has been cancelled, and must be undone first; call Wake, or Resume if the undoing has a question", errUndoing)
	}
	_, err := o.recordMail(nil, everyAnswer)
	if err == nil {
		_, err = o.takeCancellations(ctx)
	}
	return err
}

// errUndoing matches ErrUnfinished, but leaves out its advice, which does not fit an undo.
var errUndoing = undoingError{}

type undoingError struct{}

func (undoingError) Error() string        { return "the thread has unfinished work" }
func (undoingError) Is(target error) bool { return target == ErrUnfinished }

// beginRun records the start of a run and opens the root graph.
func (o opening) beginRun() error {
	if err := o.log.Write(nil, &journal.Record{Kind: journal.KindRun, Time: o.now(), Extra: journal.Extra{Run: o.header}}); err != nil {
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
	return verb{name: "run", creates: true, runs: true, begin: func(ctx context.Context, o opening) error {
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
		if err := o.giveUpStep(ctx); err != nil {
			return err
		}
		if unfinished {
			if err := o.abandon(); err != nil {
				return err
			}
		}
		nonce := journal.NewNonce()
		if o.control.Seed != "" {
			nonce = journal.Hash(o.control.Seed)[:len(nonce)]
		}
		return o.start(input, journal.Extra{Nonce: nonce})
	}}
}

func resumeVerb(answers Answers, change edit) verb {
	return verb{name: "resume", runs: true, begin: func(ctx context.Context, o opening) error {
		ripe, err := o.claimRipe(ctx, o.asOf())
		if err != nil {
			return err
		}
		if err := o.carryOn(); err != nil {
			return err
		}
		delivered, err := o.recordMail(ripe, ownAnswers)
		if err != nil {
			return err
		}
		if err := o.answer(answers, delivered); err != nil {
			return err
		}
		if change != nil {
			if err := o.editInPlace(journal.SourceEdit, change); err != nil {
				return err
			}
		}
		_, err = o.takeCancellations(ctx)
		return err
	}}
}

func continueVerb() verb {
	return verb{name: "continue", runs: true, delivers: true, begin: func(ctx context.Context, o opening) error {
		// The summary decides: a run that died or failed after its last step has no
		// work left, but still has to be marked as done.
		status := o.lease.Info.Status
		return o.deliver(ctx, status != journal.StatusDone && status != journal.StatusCancelled && status != "")
	}}
}

const verbWake = "wake"

func wakeVerb() verb {
	return verb{name: verbWake, runs: true, delivers: true, begin: func(ctx context.Context, o opening) error {
		o.wakeOnly, o.recovers = true, o.lease.Info.Status == journal.StatusRunning
		return o.deliver(ctx, o.recovers)
	}}
}

// deliver begins a run with what is due. If nothing is, it does so only if needed.
func (o opening) deliver(ctx context.Context, needed bool) error {
	now := o.asOf()
	ripe, err := o.claimRipe(ctx, now)
	if err != nil {
		return err
	}
	due := o.lease.Info.Due
	isDue := !due.IsZero() && due.UnixMicro() <= now
	if isDue && len(ripe) == 0 && o.mail.box != nil && o.mail.first(makesDue) == nil {
		// The store says that it is due, and neither the mail nor this clock says why. If a
		// timer was claimed by a clock that is ahead, every wake-up would find it so.
		if ripe, err = o.log.ClaimedTimers(ctx, o.mail.box); err != nil {
			return err
		}
	}
	if !needed && len(ripe) == 0 && !isDue {
		if o.lease.Info.Head == 0 {
			return errNeverRun
		}
		return errNothingToDo
	}
	if err := o.carryOn(); err != nil {
		return err
	}
	if _, err := o.recordMail(ripe, freeAnswers); err != nil {
		return err
	}
	signal := o.mail.first(func(l *letter) bool { return l.StartsTurn() && slices.Contains(o.program.startOn, l.Topic) })
	if signal != nil && !o.frame.Unfinished() && o.mail.cancellation() == nil {
		o.wakeOnly, o.mail.startedTurn = false, true
		// Whoever wakes the thread is not its requester, or the sender could approve its own request.
		return o.start(nil, journal.Extra{Nonce: journal.NewNonce(), By: cmp.Or(signal.By, o.log.Machine.Requester)})
	}
	cancelled, err := o.takeCancellations(ctx)
	o.wakeOnly = o.wakeOnly && !cancelled
	return err
}

var errNeverRun = fmt.Errorf("%w; Run starts a thread", ErrNotFound)

// asOf is the time by which the verb judges timers and deadlines.
func (o opening) asOf() int64 {
	if !o.control.AsOf.IsZero() {
		return o.control.AsOf.UnixMicro()
	}
	return o.clockNow()
}

func editVerb(change edit, options EditOptions) verb {
	return verb{name: journal.VerbEdit, creates: true, begin: func(ctx context.Context, o opening) error {
		if err := o.beginRun(); err != nil {
			return err
		}
		if options.As != "" || len(options.Next) > 0 {
			if err := o.giveUpStep(ctx); err != nil {
				return err
			}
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
		m, target, err := o.thread.journal().Checkpoint(ctx, int64(from))
		if err != nil {
			return err
		}
		if o.options.Reuse != "" {
			o.header.Reuse = &journal.Reuse{Head: o.log.Machine.Head(), Answers: o.options.Reuse == ReuseAnswers}
		}
		kept, err := o.keptTasks(m, target)
		if err != nil {
			return err
		}
		if err := o.branch(ctx, m, target); err != nil {
			return err
		}
		if err := o.program.checkNodes(&m.Root); err != nil {
			return err
		}
		for _, i := range slices.Sorted(maps.Keys(kept)) {
			if err := o.log.Write(&target.Tasks[i], kept[i]); err != nil {
				return err
			}
		}
		if err := o.markBranch(target, source, change); err != nil {
			return err
		}
		return o.open(&m.Root)
	}}
}

// keptTasks returns the records that finish again the tasks that the control keeps, by
// their places in the step of f, which is a checkpoint's frame in m.
func (o opening) keptTasks(m *journal.Machine, f *journal.Frame) (map[int]*journal.Record, error) {
	if head := o.log.Machine; head.Root.Checkpoint.ID == f.Checkpoint.ID {
		m, f = head, &head.Root // it also has the tasks that have finished since the checkpoint
	}
	kept := map[int]*journal.Record{}
	for i := range f.Tasks {
		if task := &f.Tasks[i]; task.Outcome == journal.Done && slices.Contains(o.control.Keep, m.ID(task)) {
			kept[i] = &journal.Record{
				Kind: journal.KindEnd, Outcome: journal.Cached, Time: o.now(), Ops: task.Writes, Chose: task.Chose, Value: task.Value,
				Extra: journal.Extra{Exit: task.Exit, Memory: task.Memory},
			}
		}
	}
	if len(kept) < len(o.control.Keep) {
		return nil, fmt.Errorf("a finished task to keep at checkpoint %d: %w; the thread may have moved on", f.Checkpoint.ID, ErrNotFound)
	}
	return kept, nil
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
		restored, err := o.log.Rewind(ctx, o.options.By, o.now())
		o.mail.putBack(restored)
		return err
	}}
}

// answer records the answers of a Resume, but for those that were reserved for it.
func (o opening) answer(answers Answers, delivered delivery) error {
	if o.log.Machine.Called() {
		return errAnswerTheCaller
	}
	if len(answers) == 0 {
		return &AnswerError{Err: errNoAnswers}
	}
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		if delivered.reserved[id] {
			continue
		}
		var open journal.OpenArm
		var found bool
		o.log.Look(func(w *journal.Waits) { open, found = w.Find(id) })
		switch {
		case delivered.expired[id]:
			return &AnswerError{ID: id, Err: ErrExpired}
		case !found || open.Wait.Arms[open.Arm].Question == nil || delivered.withheld[open.Action],
			o.mail.cancellation() != nil:
			return &AnswerError{ID: id, Err: ErrNotOpen}
		}
		value, err := checkAnswer(open.Wait.Arms[open.Arm].Question, answers[id], o.options.By)
		if err != nil {
			return &AnswerError{ID: id, Err: err}
		}
		record := o.settleRecord(open)
		record.Value, record.By = value, o.options.By
		if err := o.log.Write(open.Action, &record); err != nil {
			return err
		}
	}
	return nil
}

var errAnswerTheCaller = misuse("the thread runs a remote graph for another thread, where its questions are open too; answer them there")

// checkAnswer returns an answer as JSON, if the question takes it from this sender.
func checkAnswer(q *journal.Question, answer any, by string) (json.RawMessage, error) {
	if slices.Contains(q.Excluded, by) {
		return nil, ErrExcluded
	}
	value, err := checkValue(q, answer)
	if err != nil || !q.Formats {
		return value, err
	}
	if err := schema.CheckFormats(q.Schema, value); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidAnswer, err)
	}
	return value, nil
}

func checkValue(q *journal.Question, answer any) (json.RawMessage, error) {
	value, err := codec.Marshal(answer)
	if err == nil {
		err = schema.Validate(q.Schema, value)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidAnswer, err)
	}
	return value, nil
}
