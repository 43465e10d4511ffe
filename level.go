package fermata

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
)

// level is one graph at work in a run: the root, or a call of a subgraph. The
// same code drives both.
type level struct {
	*run
	program *program
	// frame is nil until a subgraph has made its first checkpoint under call.
	frame *journal.Frame
	call  *journal.Action
	// state is frame.State, decoded.
	state any

	caller    *scope // nil for the root
	stepLimit int
	// names and firstNames are the path of node names down to here, with a slash
	// after each: as they are now, and as they were before any renames.
	names, firstNames string

	// unannounced are checkpoints that wait to be durable before they are streamed.
	unannounced []Checkpoint
}

// open decodes the frame's state, carrying it to the graph's version if need be.
func (l *level) open() (err error) {
	f := l.frame
	if err := l.program.accepts(f.Graph, f.Version); err != nil {
		return err
	}
	if f.Version == l.program.version {
		l.state, err = l.program.decode(f.State, f.Typed)
		if err == nil {
			f.Typed = journal.Typed{Schema: l.program.schema, State: l.state}
		}
		return err
	}
	record, migrated, err := l.program.migration(f)
	if err != nil {
		return err
	}
	return l.checkpoint(&record, migrated)
}

// checkpoint writes a checkpoint whose state, decoded, is next.
func (l *level) checkpoint(record *journal.Record, next any) error {
	record.Time = l.now()
	if l.frame != nil {
		l.call = l.frame.Caller()
	}
	if err := l.log.Write(l.call, record); err != nil {
		return err
	}
	if l.frame == nil {
		l.frame = l.call.Frame
	}
	l.state, l.frame.Typed = next, journal.Typed{Schema: l.program.schema, State: next}
	if l.listener != nil {
		l.unannounced = append(l.unannounced, checkpointOf(l.log.Machine.Moment(l.frame)))
	}
	return nil
}

// view returns the state as State shows it, in both forms.
func (l *level) view() (typed any, doc delta.Doc, err error) {
	// A write that will not merge is left out, so that an edit can still mend things.
	typed, merged, err := l.gather(nil)
	if typed == nil {
		return nil, doc, err
	}
	if doc, err = l.frame.View(); err != nil {
		return nil, doc, err
	}
	doc, err = doc.Apply(merged)
	return typed, doc, err
}

// drive runs steps until the graph finishes or has to stop.
func (l *level) drive(ctx context.Context) (journal.Outcome, error) {
	limit := cmp.Or(l.stepLimit, DefaultStepLimit)
	for steps := 0; len(l.frame.Tasks) > 0; steps++ {
		switch {
		case ctx.Err() != nil:
			return journal.Cancelled, errStopped(ctx)
		case !l.frame.Passed && l.breaksAt(l.options.BreakBefore) && !l.begun():
			return l.hold()
		case steps == limit:
			return journal.Failed, fmt.Errorf("%w: graph %q has taken %d steps, which are saved; "+
				"Continue takes as many again, and Options.StepLimit sets how many", ErrStepLimit, l.program.name, limit)
		}
		if outcome, err := l.observedStep(ctx); outcome != journal.Done {
			return outcome, err
		}
		if l.frame.Passed { // the step ended with a breakpoint
			return journal.Held, nil
		}
	}
	if arrivals := l.program.currentBacklog(l.frame.Backlog).Arrivals; len(arrivals) > 0 {
		join, missing := l.program.wiring.Stuck(arrivals)
		return journal.Failed, &StuckJoinError{Join: join, Missing: missing}
	}
	return journal.Done, nil
}

func (l *level) observedStep(ctx context.Context) (journal.Outcome, error) {
	if len(l.options.Interceptors) == 0 {
		return l.step(ctx)
	}
	info := TaskInfo{
		Thread: l.thread, RunID: l.id, Graph: l.program.name, Step: l.frame.Step,
		Path: pathOf(l.log.Machine.Path(l.frame.Caller())),
	}
	return l.intercept(ctx, &Span{Kind: KindStep, Name: l.program.name, TaskInfo: info}, l.step)
}

func (l *level) breaksAt(breakpoints []string) bool {
	if len(breakpoints) == 0 || l.program.standsIn() {
		return false
	}
	for i := range l.frame.Tasks {
		if slices.Contains(breakpoints, l.names+l.program.currentName(l.frame.Tasks[i].Name)) {
			return true
		}
	}
	return slices.Contains(breakpoints, l.names+"*")
}

// begun reports whether any task of the step has been entered.
func (l *level) begun() bool {
	for i := range l.frame.Tasks {
		if task := &l.frame.Tasks[i]; task.Attempts > 0 || len(task.Calls) > 0 {
			return true
		}
	}
	return false
}

// hold stops at a breakpoint, and records that the next verb is to pass it.
func (l *level) hold() (journal.Outcome, error) {
	if err := l.log.Write(l.frame.Caller(), &journal.Record{Kind: journal.KindBreak}); err != nil {
		return journal.Failed, err
	}
	return journal.Held, nil
}

// announceStart streams what the verb wrote, and the state that it starts from.
func (l *level) announceStart() error {
	if l.listener == nil {
		return nil
	}
	typed, doc, err := l.view()
	if err == nil {
		l.announce(typed, doc)
	}
	return err
}

func (l *level) announce(typed any, doc delta.Doc) {
	for _, checkpoint := range l.unannounced {
		l.listener.send(CheckpointEvent{checkpoint})
	}
	l.unannounced = nil
	if l.caller == nil {
		l.listener.send(l.listener.stateEvent(l.program, typed, doc))
	}
}
