package fermata

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/store"
)

// This file has the two dry runs that take their results from a recording: of a whole
// thread, and of a branch that has yet to be made.

func (r threadRef) recording(ctx context.Context) (store.Thread, *journal.Recording, error) {
	thread, err := r.describe(ctx)
	if err != nil {
		return thread, nil, err
	}
	recording, err := r.journal().Recording(ctx, thread.Head, link.StandIn)
	return thread, recording, err
}

func playBack[S any](ctx context.Context, thread threadRef, options *Options, playback PlaybackOptions) (played Played[S], err error) {
	_, recording, err := thread.recording(ctx)
	switch {
	case err != nil:
		return played, err
	case recording.Pruned || len(recording.Inputs) == 0:
		return played, misuse("a playback needs the thread's history from its first input, which has been pruned or never came")
	case recording.Steps[recording.Last].Graph != thread.program.name:
		return played, thread.program.accepts(recording.Steps[recording.Last].Graph, 0)
	}
	m := new(journal.Machine)
	p := player{dryRun(thread, options, m, &rehearsal{recording: recording, answers: true, plays: true, live: playback.Live})}
	if played.Difference, err = p.play(ctx); err == nil {
		played.State, err = stateOf[S](thread.program, &m.Root)
	}
	return played, err
}

// player takes a graph through what a thread was given.
type player struct{ opening }

func (p player) play(ctx context.Context) (*Finding, error) {
	recording := p.rehearsal.recording
	if err := p.beginRun(); err != nil {
		return nil, err
	}
	for _, input := range recording.Inputs {
		// Each comes once its step has got as far as it did.
		if difference, err := p.playUntil(ctx, input.Step, input.Kind == journal.KindStep); difference != nil || err != nil {
			return difference, err
		}
		if input.Source == journal.SourceCancel {
			return nil, nil // what follows was no course of the graph's own
		}
		p.playUpToEdit(ctx, input)
		if err := p.intervene(input); err != nil {
			return &Finding{Cause: CauseType, Problem: fmt.Sprintf("the recorded %s no longer applies: %v", input.Source, err)}, nil
		}
	}
	return p.playUntil(ctx, recording.Last, true)
}

// playUpToEdit enters the tasks that had begun when an edit came in mid-step, so that they
// make their calls from the state that they had then. It reports nothing: a task that
// stops short is entered again after the edit, and shows then what differs.
func (p player) playUpToEdit(ctx context.Context, edit journal.Intervention) {
	h := p.rehearsal
	if len(h.live) > 0 || p.frame.Step != edit.Step || !slices.ContainsFunc(edit.Tasks, func(t journal.Progress) bool { return t.Begun }) {
		return
	}
	h.beforeEdit = edit.Tasks
	_, _ = p.step(ctx)
	h.beforeEdit, h.findings = nil, nil
	p.frame.Reopen()
}

func (p player) intervene(input journal.Intervention) error {
	m := p.log.Machine
	m.Nonce, m.Run.By = input.Nonce, input.By // so that keys and IDs come out as they were
	write := func(d *state.Draft) error { return d.Replay(input.Ops) }
	switch {
	case input.Source == journal.SourceInput:
		return p.start(write, journal.Extra{Nonce: input.Nonce})
	case input.Source == journal.SourceAbandon:
		return p.abandon()
	case input.Kind == journal.KindStep:
		return p.redirect(journal.Record{Source: input.Source}, write, fixed(input.Position))
	default:
		return p.editInPlace(journal.SourceEdit, write)
	}
}

// playUntil runs the steps before last, and with enter that one too, but does not end it.
// With live calls the numbers of steps mean nothing, and it runs as far as it can.
func (p player) playUntil(ctx context.Context, last int, enter bool) (*Finding, error) {
	h := p.rehearsal
	h.holdAt = last
	if len(h.live) > 0 {
		h.holdAt = -1
		if !enter {
			return nil, nil
		}
		p.steps = 0
		_, err := p.runSteps(ctx)
		if len(h.findings) > 0 {
			return &sortedFindings(h.findings)[0], nil
		}
		return nil, err
	}
	for len(p.frame.Tasks) > 0 && (p.frame.Step < last || enter) {
		step := p.frame.Step
		outcome, failure := p.step(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, errStopped(ctx)
		case len(h.findings) > 0:
			return &sortedFindings(h.findings)[0], nil
		case step == last:
			return nil, nil
		case outcome != journal.Done:
			problem := fmt.Sprintf("step %d ended when it was recorded, and is now %s", step, outcome)
			if failure != nil {
				problem += ": " + errorText(failure)
			}
			return &Finding{Cause: CauseState, Problem: problem}, nil
		}
		if difference := p.compareStep(step); difference != nil {
			return difference, nil
		}
	}
	return nil, nil
}

// compareStep compares the step that has just ended with the record.
func (p player) compareStep(step int) *Finding {
	h := p.rehearsal
	results := h.recording.InOrder
	first, _ := slices.BinarySearchFunc(results, step, func(r *journal.Result, step int) int { return cmp.Compare(r.RootStep, step) })
	for _, r := range results[first:] {
		if r.RootStep != step {
			break
		}
		if r.Finished() && !r.CallsGraph && !h.covers(r.Place) && r.Key.Kind != journal.CallDrain {
			f := &Finding{Cause: CauseUnreached, Path: pathOf(r.Path), Problem: "the recorded thread made this call, which is no longer made"}
			if r.Key.Kind != "" {
				f.Call = describeCall(r.Key)
			}
			return f
		}
	}
	was, now := checkpointOf(h.recording.Steps[step+1]), checkpointOf(p.log.Machine.Moment(p.frame))
	before, after := p.program.values(was.state), p.program.values(now.state)
	var changes []Change
	if !maps.EqualFunc(before, after, func(x, y json.RawMessage) bool { return bytes.Equal(x, y) }) {
		x, _ := codec.Encode(nil, before) // both are JSON already
		y, _ := codec.Encode(nil, after)
		changes = changesOf(x, y)
	}
	wasNext := slices.Sorted(slices.Values(convert(was.Next, p.program.currentName)))
	switch {
	case len(changes) > 0:
		return &Finding{Cause: CauseState, Problem: fmt.Sprintf("the state differs after step %d", step), Changes: changes}
	case !slices.Equal(wasNext, now.Next):
		return &Finding{Cause: CauseState, Problem: fmt.Sprintf("after step %d came %q, and now comes %q", step, wasNext, now.Next)}
	default:
		return nil
	}
}

func previewBranch(ctx context.Context, thread threadRef, options *Options, from CheckpointID, change edit) (preview Preview, err error) {
	if err := options.validate(thread.program); err != nil {
		return preview, err
	}
	info, recording, err := thread.recording(ctx)
	if err != nil {
		return preview, err
	}
	m, err := thread.journal().Head(ctx, info)
	if err != nil {
		return preview, err
	}
	h := &rehearsal{recording: recording, answers: options.Reuse == ReuseAnswers}
	if options.Reuse == "" {
		h.recording = new(journal.Recording)
	}
	root := dryRun(thread, options, m, h)
	if err := branchVerb(from, SubgraphEdit{edit: change}).begin(ctx, root); err != nil {
		return preview, err
	}
	_, _ = root.runSteps(ctx) // whatever stops it, the rest may run
	end := info.Head
	for _, input := range slices.Backward(recording.Inputs) {
		if input.Source == journal.SourceInput && input.Seq > int64(from) {
			end = input.Seq // the branch stops short of the next turn
		}
	}
	preview.Runs = h.missed
	for _, r := range recording.InOrder {
		_, missed := h.used[r.Place]
		planned := PlannedCall{Path: pathOf(r.Path), Kind: Kind(r.Key.Kind), Name: r.Key.Name}
		if planned.Kind == "" {
			planned.Kind, planned.Name = KindTask, planned.Path[len(planned.Path)-1].Node
		}
		switch {
		case r.Seq < int64(from) || r.Seq > end || r.CallsGraph || r.LostRace || planned.Kind == KindDrain:
		case h.used[r.Place]:
			preview.Reused = append(preview.Reused, planned)
		case !missed && !h.covers(r.Place):
			preview.MayRun = append(preview.MayRun, planned)
		}
	}
	return preview, ctx.Err()
}
