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

// DecisionQuery chooses a page of decisions.
type DecisionQuery struct {
	// Question, if set, leaves out the decisions on all others.
	Question string
	// A Limit of zero means all.
	Offset, Limit int
}

// Decisions returns a page of the answers that a thread has recorded. It reads the whole journal.
func Decisions(ctx context.Context, r *Reader, q DecisionQuery) (wire.DecisionPage, error) {
	var all []wire.Decision
	for d, err := range r.Decisions(ctx) {
		if err != nil {
			return wire.DecisionPage{}, err
		}
		isAnswer := d.Kind == fermata.DecisionAnswer || d.Kind == fermata.DecisionDefault
		if isAnswer && (q.Question == "" || q.Question == d.InterruptID) {
			all = append(all, wire.Decision{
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
	return wire.DecisionPage{Decisions: page, Total: len(all)}, err
}

// addSequels finds in the trace what each function did once it had its answer.
func addSequels(ctx context.Context, r *Reader, decisions []wire.Decision) error {
	if len(decisions) == 0 {
		return nil
	}
	// After a rollback, a later run can answer the very same question.
	type answer struct{ question, run string }
	wanted := map[answer]*wire.Decision{}
	for i, d := range decisions {
		wanted[answer{d.ID, d.RunID}] = &decisions[i]
	}
	type answered struct {
		*wire.Decision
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
