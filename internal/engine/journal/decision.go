package journal

import (
	"context"
	"encoding/json"
	"iter"
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/store"
)

// Decision is something that came to a thread from outside: a verb, an answer, a signal
// or a cancellation. A default that a deadline applied is one too, and is nobody's.
type Decision struct {
	Kind string `json:"kind"`
	// Name is a verb's, a topic's or a question's.
	Name string `json:"name,omitempty"`
	Run  string `json:"run,omitempty"`
	By   string `json:"by,omitempty"`
	Time int64  `json:"ts,omitempty"`
	// ID, Path and Question describe what an answer was given to.
	ID       string          `json:"id,omitempty"`
	Path     []Hop           `json:"path,omitempty"`
	Question json.RawMessage `json:"question,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
	// Ops are what an input or an edit wrote.
	Ops []delta.Op `json:"ops,omitempty"`
	// Unused marks mail that came too late to have any effect.
	Unused bool `json:"unused,omitempty"`
}

// The kinds of decision, beside those of mail.
const (
	decisionVerb    = "verb"
	decisionEdit    = "edit"
	decisionDefault = "default"
)

// Decisions iterates over the decisions up to a record, oldest first, on all branches.
func (r Reader) Decisions(ctx context.Context, head int64) iter.Seq2[Decision, error] {
	return func(yield func(Decision, error) bool) {
		err := r.forward(ctx, 1, head, func(m *Machine, a *Action, e *entry) bool {
			for _, decision := range slices.Concat(e.Decisions, m.decisionsIn(a, e)) {
				if !yield(decision, nil) {
					return false
				}
			}
			return true
		})
		if err != nil {
			yield(Decision{}, err)
		}
	}
}

// decisionsIn returns what a record that has just been applied was decided by.
func (m *Machine) decisionsIn(a *Action, e *entry) (decisions []Decision) {
	own := Decision{Run: m.Run.ID, By: m.Run.By, Time: e.Time}
	switch {
	case e.Run != nil:
		own.Kind, own.Name = decisionVerb, e.Run.Verb
		return []Decision{own}
	case e.Kind == KindRewind:
		return []Decision{{Kind: decisionVerb, Name: "rollback", By: e.By, Time: e.Time}}
	case e.Snapshot == nil && (e.Source == SourceEdit || e.Source == SourceRedirect || e.Source == SourceFork && e.Ops != nil):
		own.Kind, own.Name, own.Path, own.Ops = decisionEdit, string(e.Source), m.Path(a), e.Ops
		return []Decision{own}
	case e.answered != nil:
		interrupt := m.interrupt(a, e.answered)
		own.Kind, own.By, own.Time = string(store.MailAnswer), a.Settled.By, a.Settled.At
		own.Name, own.ID, own.Path, own.Question, own.Value = interrupt.Name, interrupt.ID, interrupt.Path, interrupt.Value, a.Value
		if e.Outcome == Expired {
			own.Kind = decisionDefault
		}
		return []Decision{own}
	}
	for _, letter := range e.Taken {
		if letter.Kind == MailStart {
			continue
		}
		decision := Decision{
			Kind: string(letter.Kind), Name: letter.Topic, Run: m.Run.ID, By: letter.By, Time: letter.Sent,
			Path: m.Path(a), Value: letter.Value, Unused: e.Kind == KindAside,
		}
		if letter.Kind == store.MailAnswer {
			decision.ID = letter.Wait
		}
		decisions = append(decisions, decision)
	}
	return decisions
}

// findAnswered fills in e.answered, given the machine that e is about to be applied to.
func (e *entry) findAnswered(m *Machine) {
	if e.Kind != KindAnswer && e.Kind != KindSettle {
		return
	}
	if a, _ := m.locate(e.At); a != nil && !a.BackingOff() { // folding reports a bad locator
		if wait := a.Awaited(); wait != nil && e.Won >= 0 && e.Won < len(wait.Arms) {
			e.answered = wait.Arms[e.Won].Question
		}
	}
}
