package native

import (
	"cmp"
	"context"
	"encoding/json"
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
	type answered struct {
		index int
		site  journal.Key
	}
	var all []wire.Decision
	open := map[string]json.RawMessage{} // the questions, by address
	last := map[string]answered{}        // each function's last decision, until it asks again
	for a, err := range r.Trace(ctx) {
		if err != nil {
			return wire.DecisionPage{}, err
		}
		if before, ok := last[a.Address]; ok && a.Outcome != fermata.OutcomeReused {
			all[before.index].Error = cmp.Or(a.Error, toolErrorOf(a))
		}
		if a.Kind != fermata.KindAsk {
			continue
		}
		id := journal.Hash(a.Address)
		switch a.Outcome {
		case fermata.OutcomePaused:
			open[a.Address] = a.Value
			// A rollback opens the very same question again.
			if before, ok := last[a.Parent]; ok && all[before.index].ID != id {
				all[before.index].Next, all[before.index].Void = id, before.site == callSite(a)
			}
			delete(last, a.Parent)
		case fermata.OutcomeDone, fermata.OutcomeExpired:
			last[a.Parent] = answered{len(all), callSite(a)}
			all = append(all, wire.Decision{
				ID: id, Path: pathOf(a.Path), Question: open[a.Address], Answer: a.Value,
				Expired: a.Outcome == fermata.OutcomeExpired, Time: a.End, RunID: a.RunID,
			})
		}
	}
	all = slices.DeleteFunc(all, func(d wire.Decision) bool { return q.Question != "" && d.ID != q.Question })
	slices.Reverse(all)
	page := all[min(q.Offset, len(all)):]
	if q.Limit > 0 {
		page = page[:min(q.Limit, len(page))]
	}
	return wire.DecisionPage{Decisions: page, Total: len(all)}, nil
}

// callSite is a question's key in its function, without the part that changes when it is asked anew.
func callSite(a fermata.Action) journal.Key {
	key := journal.ParseKey(strings.TrimPrefix(a.Address, a.Parent+"/"))
	key.Variant = ""
	return key
}
