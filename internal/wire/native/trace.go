package native

import (
	"context"
	"encoding/json"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/genai"
)

// TraceQuery chooses a page of a trace.
type TraceQuery struct {
	// RunID and Outcome, if set, leave out the actions that have another.
	RunID   string
	Outcome fermata.Outcome
	// Action, if set, keeps only the attempts at the action with this ID, and adds their inputs.
	Action string
	// A Limit of zero means all.
	Offset, Limit int
	// Sources says where in the program each panic was.
	Sources bool
}

func (q TraceQuery) matches(a fermata.Action) bool {
	outcome := a.Outcome
	if toolFailed(a) {
		outcome = fermata.OutcomeFailed
	}
	return (q.RunID == "" || a.RunID == q.RunID) && (q.Outcome == "" || outcome == q.Outcome) &&
		(q.Action == "" || journal.Hash(a.Address) == q.Action)
}

// Trace returns a page of a thread's actions. It reads the whole journal, for the totals.
func Trace(ctx context.Context, r *Reader, q TraceQuery) (page wire.TracePage, err error) {
	places, causes, calls := map[string]int{}, causes{}, toolCalls{}
	for action, err := range r.Trace(ctx) {
		if err != nil {
			return wire.TracePage{}, err
		}
		place, known := places[action.RunID]
		if !known {
			place, places[action.RunID] = len(page.Runs), len(page.Runs)
			page.Runs = append(page.Runs, wire.RunTotals{RunID: action.RunID, Start: action.Start})
		}
		passedOn := causes.add(action)
		calls.add(action)
		tally(&page.Runs[place], action, passedOn)
		if !q.matches(action) {
			continue
		}
		if page.Total++; page.Total > q.Offset && (q.Limit == 0 || len(page.Actions) < q.Limit) {
			shown := ActionOf(action)
			shown.PassedOn, shown.Arguments = passedOn, calls.argumentsOf(action)
			if q.Sources {
				shown.Panic = sourceOfPanic(action.Error)
			}
			if q.Action != "" && action.Input != nil {
				if shown.Input, err = action.Input.MarshalJSON(); err != nil {
					return wire.TracePage{}, err
				}
			}
			page.Actions = append(page.Actions, shown)
		}
	}
	return page, nil
}

func tally(run *wire.RunTotals, a fermata.Action, passedOn bool) {
	if a.Start.Before(run.Start) {
		run.Start = a.Start
	}
	if a.End.After(run.End) {
		run.End = a.End
	}
	run.Actions++
	switch {
	case a.Outcome == fermata.OutcomeFailed && !passedOn, toolFailed(a):
		run.Failed++
	case a.Outcome == fermata.OutcomeReused, a.Outcome == fermata.OutcomeCached:
		run.Reused++
	}
	usage := usageOf(a)
	run.Usage.Input += usage.Input
	run.Usage.Output += usage.Output
	run.Usage.Cost += usage.Cost
}

// usageOf reads the notes that a model call leaves. One that is not a number counts as none.
func usageOf(a fermata.Action) (usage wire.Usage) {
	if len(a.Notes) > 0 {
		_ = json.Unmarshal(a.Notes[genai.InputTokens], &usage.Input)
		_ = json.Unmarshal(a.Notes[genai.OutputTokens], &usage.Output)
		_ = json.Unmarshal(a.Notes[genai.Cost], &usage.Cost)
	}
	return usage
}
