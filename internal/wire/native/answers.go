package native

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/wire"
)

// AnswerQuery chooses a page of answers.
type AnswerQuery struct {
	// Question, if set, leaves out the answers to all others.
	Question string
	// A Limit of zero means all.
	Offset, Limit int
}

// Answers returns a page of the answers that a thread has recorded. It reads the whole journal.
func Answers(ctx context.Context, r *Reader, q AnswerQuery) (wire.AnswerPage, error) {
	var all []wire.Answered
	for d, err := range r.Decisions(ctx) {
		if err != nil {
			return wire.AnswerPage{}, err
		}
		isAnswer := d.Kind == fermata.DecisionAnswer || d.Kind == fermata.DecisionDefault
		if isAnswer && (q.Question == "" || q.Question == d.InterruptID) {
			all = append(all, wire.Answered{
				ID: d.InterruptID, Path: pathOf(d.Path), Question: d.Question, Answer: d.Value,
				Expired: d.Kind == fermata.DecisionDefault, Unused: d.Unused, By: d.By, Time: d.At, RunID: d.RunID,
			})
		}
	}
	slices.Reverse(all)
	page := all[min(q.Offset, len(all)):]
	if q.Limit > 0 {
		page = page[:min(q.Limit, len(page))]
	}
	err := addSequels(ctx, r, page)
	return wire.AnswerPage{Answers: page, Total: len(all)}, err
}

// addSequels finds in the trace what each function did once it had its answer.
func addSequels(ctx context.Context, r *Reader, answers []wire.Answered) error {
	if len(answers) == 0 {
		return nil
	}
	// After a rollback, a later run can answer the very same question.
	type answer struct{ question, run string }
	wanted := map[answer]*wire.Answered{}
	for i, d := range answers {
		wanted[answer{d.ID, d.RunID}] = &answers[i]
	}
	type answered struct {
		*wire.Answered
		site journal.Key
	}
	last := map[string]answered{} // by the address of the function, until it asks again
	for a, err := range r.Trace(ctx) {
		if err != nil {
			return err
		}
		if before, ok := last[a.Address]; ok && a.Outcome != fermata.OutcomeReused {
			before.Error = cmp.Or(a.Error, toolErrorOf(a))
		}
		if a.Kind != fermata.KindAsk {
			continue
		}
		id := journal.Hash(a.Address)
		if a.Outcome == fermata.OutcomePaused {
			if before, ok := last[a.Parent]; ok && before.ID != id {
				before.Next, before.Void = id, before.site == callSite(a)
			}
			delete(last, a.Parent)
		} else if d := wanted[answer{id, a.RunID}]; d != nil {
			last[a.Parent] = answered{d, callSite(a)}
		}
	}
	return nil
}

// callSite is a question's key in its function, without the part that changes when it is asked anew.
func callSite(a fermata.Action) journal.Key {
	key := journal.ParseKey(strings.TrimPrefix(a.Address, a.Parent+"/"))
	key.Variant = ""
	return key
}
