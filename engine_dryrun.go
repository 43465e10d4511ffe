package fermata

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/store"
)

// This file has the dry runs, which store nothing: checks, playbacks and plans of a branch.
//
// A check compares a stored thread with a graph. It is a dry run on the thread's own
// machine, which enters paused tasks too, and ends no step.

func checkThread(ctx context.Context, s store.Store, id string, graph AnyGraph) (Checked, error) {
	p, options := graph.compiled()
	thread, checked := threadRef{s, id, p}, Checked{Thread: id, Graph: p.name}
	info, err := thread.describe(ctx)
	if errors.Is(err, ErrNotFound) {
		return checked, nil // it has been deleted since it was listed
	} else if err != nil {
		return checked, inThread(id, err)
	}
	m, err := thread.journal().Head(ctx, info)
	if err != nil || m.Root.Graph == "" {
		return checked, inThread(id, err)
	}
	h := &rehearsal{checks: true}
	root := dryRun(thread, options, m, h)
	if err = p.checkNodes(&m.Root); err == nil {
		root.checkFields(&m.Root)
		err = root.open(&m.Root)
	}
	if err == nil {
		_, _, err = root.view()
	}
	if err != nil {
		root.reportMisfit(nil, err)
	} else if len(m.Root.Tasks) > 0 {
		_, _ = root.step(ctx) // each task reports for itself
	}
	checked.Findings, checked.Unchecked, checked.LacksInputs = sortedFindings(h.findings), sortedFindings(h.unchecked), h.lacksInputs
	return checked, ctx.Err()
}

func sortedFindings(findings []Finding) []Finding {
	slices.SortStableFunc(findings, func(x, y Finding) int { return cmp.Compare(x.Path.String(), y.Path.String()) })
	return findings
}

// checkFields reports the values that a frame holds and its graph has no field for.
func (g *graphRun) checkFields(f *journal.Frame) {
	if f.Version != g.program.version {
		return // a migration says what becomes of them
	}
	doc, _ := f.View() // opening it reports damage
	values := doc.Values()
	for _, field := range slices.Sorted(maps.Keys(values)) {
		if g.program.schema.Field(field) == nil && !slices.Contains([]string{"null", `""`, "0", "false", "[]", "{}"}, string(values[field])) {
			g.rehearsal.report(g.finding(CauseField, f.Caller(), fmt.Sprintf("graph %q has no field %q, which holds a value", f.Graph, field),
				"If it was renamed, copy it in Builder.Migrate. If it is meant to go, declare a version with Migrate all the same."))
		}
	}
}

// reportMisfit reports an error that says that a graph cannot carry on, and whether err is one.
func (g *graphRun) reportMisfit(action *journal.Action, err error) bool {
	var f Finding
	switch {
	case has[*UnknownNodeError](err):
		f = g.finding(CauseNode, action, errorText(err), "")
	case errors.Is(err, ErrIncompatible) || has[*PanicError](err):
		f = g.finding(CauseType, action, errorText(err), "Keep the old type readable, or declare a migration with Builder.Migrate.")
	default:
		return false
	}
	g.rehearsal.report(f)
	return true
}

// checkReached reports the records beneath an action that its entry did not come to.
func (a *attempt) checkReached() {
	g := a.task.graph
	if a.stoppedShort || has[*NodeError](a.err) || a.outcome == journal.Failed && !has[*PanicError](a.err) && g.reportMisfit(a.action, a.err) {
		if a.parent != nil {
			a.parent.stopShort() // or it would report the same error
		}
		return
	}
	var calls []*journal.Action
	g.log.Look(func(*journal.Waits) { calls = a.action.Children() })
	for _, call := range calls {
		key := journal.ParseKey(call.Name)
		recorded := call.Outcome == journal.Done || !call.Withdrawn && !call.Lost && (call.Outcome == journal.Paused || call.Frame != nil)
		sameFunction := strings.HasPrefix(key.Variant, handlerVariant) == (a.variant == handlerVariant)
		if recorded && sameFunction && !a.made(key) {
			g.rehearsal.report(g.finding(CauseUnreached, call, "it has a record, but the node no longer comes to it, so what it did would be done again or lost",
				"Keep the call's name, and its place among those of that name. A new call is safe after the last recorded one; "+
					"a graph that was renamed keeps its calls with CallOptions.Name."))
		}
	}
}

// checkInput compares an input with the digest of the one that was recorded.
func (g *graphRun) checkInput(action *journal.Action, in *given) {
	h := g.rehearsal
	switch {
	case in == nil:
	case action.Given == "":
		h.mu.Lock()
		defer h.mu.Unlock()
		h.lacksInputs = true
	case action.Given != in.digest:
		f := g.finding(CauseInput, action, "it is now given another input, but keeps the result or the key that it had",
			"If the old result must not stand for the new input, give the call a new name.")
		f.Changes = []Change{{After: in.value}}
		h.report(f)
	}
}

// checkUnfinished stops at a Do or Go that has no result.
func (c callSite) checkUnfinished(call *journal.Action, e *effect) error {
	g := c.graph()
	if begun := call.Attempts > 0 || len(call.Calls) > 0; begun {
		g.checkInput(call, e.input)
		g.rehearsal.report(g.finding(CauseUnchecked, call, "it has not finished, and its function is never run in a check", ""))
		if call.Outcome != journal.Paused {
			c.from.stopShort()
		}
	} else if e.Repeatable {
		// It may be one that is made on every entry, so the records after it may yet be reached.
		g.rehearsal.report(g.finding(CauseUnchecked, call, "it is repeatable and has no record, and its function is never run in a check", ""))
		c.from.stopShort()
	}
	return c.from.callEnded(call, journal.Paused, nil)
}

// stopShort notes that the entry ends at a call that a real one might well get past.
func (a *attempt) stopShort() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ownCalls().stoppedShort = true
}

// pausedInEffect reports an action that is known to pause before it does anything new.
// One with no recorded input may have paused before its effect, at a call that is now gone.
func pausedInEffect(action *journal.Action) bool {
	return action.Outcome == journal.Paused && !action.BackingOff() && action.Given != ""
}

// checkEffect lets a task go on only if it has paused in its effect.
func (t *task) checkEffect(name string, in *given) error {
	t.graph.checkInput(t.action, in)
	if pausedInEffect(t.action) {
		return nil
	}
	return checker{&t.attempt}.Stop(fmt.Sprintf("the effect %q has not finished, and is never run in a check", name))
}

// checker implements [link.Checker].
type checker struct{ attempt *attempt }

func (c checker) Ahead() (ahead []link.RecordedCall) {
	a := c.attempt
	var calls []journal.Action
	a.task.graph.log.Look(func(*journal.Waits) {
		for _, call := range a.action.Children() {
			calls = append(calls, *call)
		}
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, call := range calls {
		if key := journal.ParseKey(call.Name); !a.made(key) {
			ahead = append(ahead, link.RecordedCall{Name: key.Name, Paused: call.Outcome == journal.Paused && !call.Withdrawn, Value: call.Value})
		}
	}
	return ahead
}

func (c checker) Stop(reason string) error {
	return c.stop(c.attempt.task.graph.finding(CauseUnchecked, c.attempt.action, reason, ""))
}

func (c checker) Unreached(question, problem, advice string) error {
	f := c.attempt.task.graph.finding(CauseUnreached, c.attempt.action, problem, advice)
	f.Call = describeCall(journal.Key{Kind: journal.CallAsk, Name: question})
	return c.stop(f)
}

func (c checker) stop(f Finding) error {
	a := c.attempt
	a.task.graph.rehearsal.report(f)
	a.stopShort()
	a.stopAtEffect(nil)
	return ErrPaused
}

const questionAdvice = "Give each question a Name of its own, and use a new Name for one that now means something else."

// checkQuestion compares a question with the one that is open at its address, or was answered there.
func (c callSite) checkQuestion(call *journal.Action, value json.RawMessage, answer reflect.Type) {
	g := c.graph()
	switch open := call.Question; {
	case open != nil && !bytes.Equal(open.Value, value):
		f := g.finding(CauseQuestion, call, "another question is now asked here, and would get the answer to the recorded one", questionAdvice)
		f.Changes = changesOf(open.Value, value)
		g.rehearsal.report(f)
	case open != nil:
		if was, now := jsonType(open.Schema), jsonType(schema.For(answer)); was != "" && now != "" && was != now && call.Outcome != journal.Done {
			g.rehearsal.report(g.finding(CauseType, call, fmt.Sprintf("it was asked for %s, and the node now expects %s", was, now), questionAdvice))
		}
	case call.Given == "":
		g.checkInput(call, new(given))
	case call.Given != journal.Digest(value):
		f := g.finding(CauseQuestion, call, "another question is now asked here, and would get the answer that the recorded one was given", questionAdvice)
		f.Changes = []Change{{After: value}}
		g.rehearsal.report(f)
	}
}

// jsonType returns the one type that a schema takes, if it names one.
func jsonType(valueSchema json.RawMessage) string {
	var s struct{ Type string }
	_ = json.Unmarshal(valueSchema, &s) // a list of types leaves it empty
	return strings.Replace(s.Type, "integer", "number", 1)
}

// checkNewWait stops at a wait that has no record, and reports one that another variant of it has.
func (c callSite) checkNewWait(call *journal.Action, question json.RawMessage) error {
	g := c.graph()
	if c.key.Kind == journal.CallDrain {
		return c.drainNothing(call)
	}
	var replaces bool
	g.log.Look(func(*journal.Waits) {
		replaces = slices.ContainsFunc(c.from.action.Children(), func(other *journal.Action) bool {
			key := journal.ParseKey(other.Name)
			key.Variant = c.key.Variant
			return key == c.key && other.Outcome != ""
		})
	})
	switch {
	case replaces && strings.Contains(c.key.Variant, "~"):
		g.rehearsal.report(g.finding(CauseType, call, "what it was sent no longer decodes, so it would wait again", "Keep the old type readable."))
	case replaces && c.from.variant == "":
		f := g.finding(CauseQuestion, call, "the bound question has changed, so it would be asked again under a new ID", "")
		f.Changes = []Change{{After: question}}
		g.rehearsal.report(f)
	}
	return c.from.callEnded(call, journal.Paused, nil)
}

// What follows are the two dry runs that take their results from a recording: of a whole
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
