package fermata

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/jsondiff"
	"github.com/fermata/fermata/internal/engine/limit"
	"github.com/fermata/fermata/internal/engine/link"
)

// This file runs code against records that it did not make. The engine is the same, but
// at each call that has no result a rehearsal decides what happens in its place.

// rehearsal is nil in an ordinary run.
type rehearsal struct {
	// checks means that only the calls with records in the machine go ahead: see engine_dryrun.go.
	checks bool
	// recording is where other calls find their results, and answers whether questions do.
	recording *journal.Recording
	answers   bool
	// dry means that a call which finds none does not run, unless it is live.
	dry  bool
	live []string
	// plays marks a playback, which also takes failures and pauses from the recording.
	// holdAt is the step of the root graph that it runs but does not end.
	plays  bool
	holdAt int
	// beforeEdit, while a playback takes a step as far as an edit found it, is how far that was.
	beforeEdit []journal.Progress

	mu                  sync.Mutex
	findings, unchecked []Finding
	lacksInputs         bool
	// used are the places whose results have stood in, and missed the calls that found none.
	used   map[string]bool
	missed []PlannedCall
}

// isDry and isCheck work on the nil rehearsal of an ordinary run.
func (h *rehearsal) isDry() bool   { return h != nil && h.dry }
func (h *rehearsal) isCheck() bool { return h != nil && h.checks }

// holds reports whether the rehearsal keeps the step from ending, though its tasks have.
func (h *rehearsal) holds(g *graphRun) bool {
	return h != nil && (h.checks || g.caller == nil && g.frame.Step == h.holdAt)
}

// progressAtEdit returns how far a task had got when the edit came that a playback is
// running up to, and false if the task is not held to that.
func (g *graphRun) progressAtEdit(task *journal.Action) (journal.Progress, bool) {
	if h := g.rehearsal; h != nil && g.caller == nil {
		for i := range min(len(h.beforeEdit), len(g.frame.Tasks)) {
			if task == &g.frame.Tasks[i] {
				return h.beforeEdit[i], true
			}
		}
	}
	return journal.Progress{}, false
}

// dryRun returns the root graph of a run that has no lease and stores nothing.
func dryRun(thread threadRef, options *Options, m *journal.Machine, h *rehearsal) opening {
	h.dry = true
	r := &run{request: request{thread: thread}, id: "rehearsal", log: journal.NewLog(m, nil, false), rehearsal: h}
	r.options = Options{Clock: options.Clock, StepLimit: options.StepLimit, Reuse: options.Reuse, Concurrency: options.Concurrency}
	r.slots = limit.New(options.Concurrency)
	p := thread.program
	root := &graphRun{run: r, frameState: frameState{program: p}, stepLimit: options.StepLimit}
	return opening{editor{root}, &journal.Run{ID: r.id, Verb: "run", Graph: p.name, Version: p.version}}
}

// loadReuse makes the run a rehearsal if its branch reuses another's results.
func (r *run) loadReuse(ctx context.Context) error {
	reuse := r.log.Machine.Reuse
	if reuse == nil {
		return nil
	}
	recording, err := r.thread.journal().Recording(ctx, reuse.Head, link.StandIn)
	r.rehearsal = &rehearsal{recording: recording, answers: reuse.Answers}
	return err
}

func (g *graphRun) finding(cause Cause, action *journal.Action, problem, advice string) Finding {
	f := Finding{Cause: cause, Path: pathOf(g.log.Machine.Path(action)), Problem: problem, Advice: advice}
	if action != nil && !action.IsTask() {
		f.Call = describeCall(journal.ParseKey(action.Name))
	}
	return f
}

func describeCall(key journal.Key) string {
	text := string(key.Kind)
	if key.Name != "" {
		text += " " + strconv.Quote(key.Name)
	}
	if key.Occurrence > 0 {
		text += fmt.Sprint(" number ", key.Occurrence+1)
	}
	return text
}

func (h *rehearsal) report(f Finding) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f.Cause == CauseUnchecked {
		h.unchecked = append(h.unchecked, f)
	} else {
		h.findings = append(h.findings, f)
	}
}

func (h *rehearsal) use(result *journal.Result) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.used = with(h.used, result.Place, true)
}

// covers reports whether a result, or one above it, has stood in.
func (h *rehearsal) covers(place string) bool {
	for ; place != ""; place = place[:strings.LastIndexByte(place, '/')] {
		if h.used[place] {
			return true
		}
	}
	return false
}

// miss notes a call of a dry run that has no result to take. recorded is what was at its place.
func (g *graphRun) miss(action *journal.Action, name string, recorded *journal.Result, now json.RawMessage) {
	h := g.rehearsal
	f := g.finding(CauseUnrecorded, action, "the recorded thread did not make this call, so it was not run", "")
	planned := PlannedCall{Path: f.Path, Kind: KindTask, Name: action.Name}
	if action.IsTask() {
		f.Call = "effect " + strconv.Quote(name)
	} else {
		planned.Kind, planned.Name = Kind(journal.ParseKey(action.Name).Kind), name
	}
	switch {
	case len(h.live) > 0:
		f.Changes = []Change{{After: now}}
	case recorded != nil && recorded.Asked != nil:
		f.Cause, f.Problem, f.Changes = CauseQuestion, "the question has changed", changesOf(recorded.Asked.Value, now)
	case recorded != nil && recorded.Input != nil:
		before, _ := recorded.Input.MarshalJSON() // with damage, all of it shows as new
		f.Cause, f.Problem, f.Changes = CauseInput, "its input has changed", changesOf(before, now)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.missed = append(h.missed, planned)
	h.used = with(h.used, g.log.Machine.Place(action), false)
	if recorded != nil || g.log.Machine.Root.Step != h.holdAt { // where the record ends, anything may come next
		h.findings = append(h.findings, f)
	}
}

// changesOf returns how two values differ. IDs of list elements are left out, as those
// of messages are made up anew in each run.
func changesOf(before, after json.RawMessage) (changes []Change) {
	for _, c := range jsondiff.Objects(Values{"": before}, Values{"": after}) {
		c.Path = c.Path[1:]
		if len(c.Path) != 3 || c.Path[2] != "id" || strings.Trim(c.Path[1], "0123456789") != "" {
			changes = append(changes, Change(c))
		}
	}
	return changes
}

// find returns the result at an action's place, and whether it is for the same input.
func (g *graphRun) find(action *journal.Action, in *given) (recorded *journal.Result, same bool) {
	h := g.rehearsal
	matches := func(r *journal.Result) bool {
		switch {
		case r == nil:
			return false
		case r.LostRace:
			return true
		case r.Given == nil || r.Given.Digest == "":
			// A playback can only take an older record on trust.
			return in == nil || h.plays
		default:
			return r.Given.Digest == in.digestOrNone()
		}
	}
	recorded = h.recording.Results[g.log.Machine.Place(action)]
	if matches(recorded) || len(h.live) == 0 || in == nil {
		return recorded, matches(recorded)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.recording.InOrder {
		if r.Given != nil && r.Given.Digest == in.digest && (r.Key.Kind == "") == action.IsTask() && !h.used[r.Place] {
			return r, true
		}
	}
	return recorded, false
}

// withID returns a recorded value with a call's new ID in place of its old one.
func withID(value json.RawMessage, recorded *journal.Result, in *given) json.RawMessage {
	if in == nil || in.id == "" || recorded.Given == nil || recorded.Given.ID == "" {
		return value
	}
	return bytes.ReplaceAll(value, codec.AppendString(nil, recorded.Given.ID), codec.AppendString(nil, in.id))
}

// rehearseDo decides a Do or Go that has not finished. Unless it is to run, the error is its own.
func (c callSite) rehearseDo(call *journal.Action, e *effect) (runs bool, err error) {
	g, in := c.graph(), e.input
	h := g.rehearsal
	if h.checks {
		if e.checkable && pausedInEffect(call) {
			g.checkInput(call, in)
			return true, nil
		}
		return false, c.checkUnfinished(call, e)
	}
	recorded, same := g.find(call, in)
	switch {
	case slices.Contains(h.live, c.key.Name), same && recorded.CallsGraph:
		return true, nil
	case same && recorded.Finished():
		h.use(recorded)
		record := journal.Record{Kind: journal.KindEnd, Outcome: journal.Cached, Time: g.now(), Value: withID(recorded.Value, recorded, in)}
		record.Given = g.stored(in)
		return false, g.log.Write(call, &record)
	case same && recorded.LostRace:
		h.use(recorded)
		return false, ErrLostRace
	case !h.dry:
		return true, nil
	case same && recorded.Outcome == journal.Failed && h.plays:
		h.use(recorded)
		return false, c.from.callEnded(call, journal.Failed, recalledError{recorded.Error})
	case !same || !h.plays:
		g.miss(call, c.key.Name, recorded, in.valueOrNone())
	}
	return false, c.from.callEnded(call, journal.Paused, nil)
}

func (in *given) valueOrNone() json.RawMessage {
	if in == nil {
		return nil
	}
	return in.value
}

// rehearseEffect decides whether the rest of a task runs.
func (t *task) rehearseEffect(name string, in *given) error {
	g := t.graph
	h := g.rehearsal
	if h.checks {
		return t.checkEffect(name, in)
	}
	recorded, same := g.find(t.action, in)
	switch {
	case slices.Contains(h.live, name), same && recorded.CallsGraph:
		return nil
	case same && recorded.Finished():
		h.use(recorded)
		t.stopAtEffect(recorded)
	case !h.dry:
		return nil
	default:
		if !same || !h.plays {
			g.miss(t.action, name, recorded, in.valueOrNone())
		}
		t.stopAtEffect(nil)
	}
	return ErrPaused
}

// stopAtEffect keeps the attempt from going on. A task finishes with standIn's update, unless that is nil.
func (a *attempt) stopAtEffect(standIn *journal.Result) {
	a.mu.Lock()
	calls := a.ownCalls()
	calls.standIn, calls.held = standIn, true
	a.mu.Unlock()
	a.halt(a.callingGoroutine())
}

// takeStandIn gives the task the update and the routing of the one that stands in for it.
func (t *task) takeStandIn() (err error) {
	ops := slices.Clone(t.standIn.Ops)
	for i := range ops {
		ops[i].Value = withID(ops[i].Value, t.standIn, t.input)
	}
	t.chose, t.exit, t.memory = t.standIn.Chose, t.standIn.Exit, t.standIn.Memory
	if t.update, err = t.graph.program.schema.Restore(ops); err != nil {
		return errOldShape(err)
	}
	return nil
}

// rehearseWait settles a new question, race or drain as it was recorded, if it can. question
// returns what an arm asks. A round after the first means that the recorded value did not decode.
func (c callSite) rehearseWait(call *journal.Action, round int, question func(won int) json.RawMessage) error {
	g := c.graph()
	h := g.rehearsal
	if h.checks {
		return c.checkNewWait(call, question(0))
	}
	recorded := h.recording.Results[g.log.Machine.Place(call)]
	var now json.RawMessage
	if recorded != nil {
		now = question(recorded.Won)
	} else {
		now = question(0)
	}
	same := recorded != nil && round == 1 && (recorded.Asked == nil || bytes.Equal(recorded.Asked.Value, now))
	switch {
	case same && recorded.Finished() && (recorded.Asked == nil || h.answers):
		h.use(recorded)
		settled := cmp.Or(recorded.Settled, new(journal.Settlement))
		record := journal.Record{Kind: journal.KindSettle, Time: settled.At, Value: recorded.Value}
		record.Won, record.Lost, record.By, record.Senders = settled.Won, recorded.Lost, settled.By, recorded.AllSenders()
		record.Question = recorded.Asked // or the next branch would take this answer for a result
		return g.log.Write(call, &record)
	case !h.dry:
		return nil
	case c.key.Kind == journal.CallDrain:
		return c.drainNothing(call)
	case !same || !h.plays:
		g.miss(call, c.key.Name, recorded, now)
	}
	return c.from.callEnded(call, journal.Paused, nil)
}

// drainNothing lets a dry run go on past a drain that it has no record of.
func (c callSite) drainNothing(call *journal.Action) error {
	return c.graph().log.Write(call, &journal.Record{Kind: journal.KindEnd, Outcome: journal.Done, Value: json.RawMessage("[]")})
}

// rehearseRemote stands in for a call of a remote graph, which is all one effect.
func (t *task) rehearseRemote() error {
	g := t.graph
	if g.rehearsal.plays {
		return t.rehearseEffect(g.program.name, nil)
	}
	if g.rehearsal.checks {
		g.rehearsal.report(g.finding(CauseUnchecked, t.action, "the graph runs on another server; check it there", ""))
		t.stopShort()
	} else {
		g.miss(t.action, g.program.name, nil, nil) // a branch makes a new call
	}
	t.stopAtEffect(nil)
	return ErrPaused
}
