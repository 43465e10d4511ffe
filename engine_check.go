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

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/store"
)

// This file checks a stored thread against a graph. It is a dry run on the thread's own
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
