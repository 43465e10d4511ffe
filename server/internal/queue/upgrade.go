package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/webhook"
)

// oldRecord is a row that the first release's queue left in the ledger: a run, a
// webhook that it had yet to deliver, or one of no further use.
type oldRecord struct {
	ledger.Versioned `json:"-"`
	ID               string `json:"id"`
	Thread           string `json:"thread"`

	Graph       string            `json:"graph"`
	Owner       string            `json:"owner"`
	Request     wire.RunCreate    `json:"request"`
	Caller      json.RawMessage   `json:"caller"`
	Trace       map[string]string `json:"trace"`
	Fingerprint string            `json:"fingerprint"`
	Temporary   bool              `json:"temporary"`
	Awaited     bool              `json:"awaited"`
	AsOf        time.Time         `json:"as_of"`
	Deadline    time.Time         `json:"deadline"`
	Phase       string            `json:"phase"`
	Attempt     int               `json:"attempt"`
	Cancel      runs.Strategy     `json:"cancel"`
	Outcome     struct {
		Status     string               `json:"status"`
		Error      *wire.Error          `json:"error"`
		Checkpoint fermata.CheckpointID `json:"checkpoint"`
		Interrupts []wire.Interrupt     `json:"interrupts"`
		Paused     bool                 `json:"paused"`
	} `json:"outcome"`
	Output      wire.Object `json:"output"`
	LastEvent   int64       `json:"last_event"`
	Created     time.Time   `json:"created"`
	Updated     time.Time   `json:"updated"`
	EventsUntil time.Time   `json:"events_until"`
	KeepUntil   time.Time   `json:"keep_until"`

	URL      string          `json:"url"`
	Body     json.RawMessage `json:"body"`
	Attempts int             `json:"attempts"`
	Due      time.Time       `json:"due"`
}

// Index gives a lane, which has no ID, that of its thread.
func (r *oldRecord) Index() ledger.Index {
	if r.ID == "" {
		return ledger.Index{ID: r.Thread}
	}
	return ledger.Index{ID: r.ID}
}

// Upgrade moves the runs, events and webhooks of the first release out of the ledger.
// Each is copied before it is deleted, and copying skips what is there, so any number
// of replicas may do this at once, and any may die halfway.
func (q *Queue) Upgrade(ctx context.Context, from *ledger.SQL) error {
	// The run whose turn it was goes first, so that it keeps its turn.
	active := ledger.Query{States: []string{"ready", "running", "cancelling"}}
	err := q.move(ctx, from, "run", active, (*oldRecord).run)
	if err == nil {
		err = q.move(ctx, from, "run", ledger.Query{States: []string{"waiting"}}, (*oldRecord).run)
	}
	if err == nil {
		err = q.move(ctx, from, "run", ledger.Query{}, (*oldRecord).run)
	}
	if err == nil {
		err = errors.Join(
			q.move(ctx, from, "webhook", ledger.Query{}, (*oldRecord).webhook),
			ledger.Table[*oldRecord]{Ledger: from, Kind: "lane"}.DeleteAll(ctx, ledger.Query{}),
			ledger.Table[*oldRecord]{Ledger: from, Kind: "worker"}.DeleteAll(ctx, ledger.Query{}),
		)
	}
	if err != nil {
		return fmt.Errorf("move the runs of an earlier release: %w", err)
	}
	return nil
}

func (q *Queue) move(ctx context.Context, from *ledger.SQL, kind string, query ledger.Query, convert func(*oldRecord) *runs.Run) error {
	table := ledger.Table[*oldRecord]{Ledger: from, Kind: kind}
	for query.Limit = 500; ; {
		records, err := table.List(ctx, query)
		if err != nil || len(records) == 0 {
			return err
		}
		moved, events, removals := make([]*runs.Run, len(records)), map[string][]runs.Event{}, make([]ledger.Write, len(records))
		for i, record := range records {
			moved[i], removals[i] = convert(record), table.Remove(record)
			if record.Attempt == 0 || moved[i].State.Ended() && record.EventsUntil.IsZero() {
				continue
			}
			if events[record.ID], err = from.OldEvents(ctx, record.ID); err != nil {
				return err
			}
		}
		if err := q.Import(ctx, moved, events); err != nil {
			return err
		}
		for id := range events {
			if err := from.DropOldEvents(ctx, id); err != nil {
				return err
			}
		}
		if err := from.Commit(ctx, removals...); err != nil && !errors.Is(err, ledger.ErrConflict) {
			return err
		}
	}
}

var oldOutcomes = map[string]runs.State{wire.RunSuccess: runs.Succeeded, wire.RunError: runs.Failed, wire.RunInterrupted: runs.Cancelled}

func (r *oldRecord) run() *runs.Run {
	spec := Spec{
		ID: r.ID, Thread: r.Thread, Graph: r.Graph, Owner: r.Owner, Fingerprint: r.Fingerprint, Temporary: r.Temporary,
		Awaited: r.Awaited, AsOf: r.AsOf, Request: r.Request, Caller: r.Caller, Trace: r.Trace, Wake: !r.Deadline.IsZero(),
	}
	run := &runs.Run{
		Spec: spec.Encode(), Accepted: true, Attempt: r.Attempt, Cancel: r.Cancel, LastEvent: r.LastEvent,
		Created: r.Created, Updated: r.Updated, EventsUntil: r.EventsUntil, KeepUntil: r.KeepUntil,
	}
	if command := r.Request.Command; command != nil && command.Resume != nil {
		run.Delivery = runs.Carried
	}
	switch o := r.Outcome; {
	case o.Status != "":
		run.Outcome = runs.Outcome{
			Status: oldOutcomes[o.Status], Checkpoint: o.Checkpoint, Paused: o.Paused,
			Detail: wire.Raw(detail{Error: o.Error, Interrupts: o.Interrupts, Output: r.Output}),
		}
		if run.State = run.Outcome.Status; r.Phase == "hidden" {
			run.State = runs.Hidden
		}
	case r.Phase == "waiting":
		run.State, run.Due = runs.Delayed, r.Created.Add(time.Duration(r.Request.AfterSeconds*float64(time.Second)))
	default:
		run.State, run.Due = runs.Retrying, r.Updated
	}
	return run
}

func (r *oldRecord) webhook() *runs.Run {
	var body wire.Run
	_ = json.Unmarshal(r.Body, &body) // the server wrote it
	run := &runs.Run{Spec: webhook.Task(r.ID, r.URL, r.Body), State: runs.Retrying, Due: r.Due, Created: r.Due, Updated: r.Due, Retries: r.Attempts}
	// Nothing says whether its thread was meant to last, so it is delivered either way.
	run.Thread, run.Temporary, run.Dialect = body.ThreadID, true, Dialect
	return run
}
