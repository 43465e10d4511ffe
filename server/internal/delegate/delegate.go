// Package delegate is what the MCP and A2A dialects share. In both, another agent
// hands a graph a job, watches it, and is told how it stands in words that a model
// or a person can read.
//
// A [Job] keeps nothing of its own. All is read from the thread and its runs, so
// any replica can take it up, and an answer that came by another route counts.
package delegate

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// Job is one request's handle on the work of a thread.
type Job struct {
	Service *core.Service
	Call    *web.Call
	Graph   *core.Graph
	Thread  string
	// Tokens makes the job's runs keep a model's text as it is written.
	Tokens bool
}

// Start makes a run with new input, and the thread if need be. Like [Job.Answer] and
// [Job.Continue], it returns the earlier run if one has this ID.
func (j Job) Start(ctx context.Context, id string, input wire.Object) (*queue.Run, error) {
	if input == nil {
		input = wire.Object{}
	}
	return j.submit(ctx, id, wire.RunCreate{Input: input, IfNotExists: "create", Strategy: wire.StrategyReject})
}

// Answer makes a run that delivers one answer, or an object of answers by question ID.
func (j Job) Answer(ctx context.Context, id string, resume json.RawMessage) (*queue.Run, error) {
	return j.submit(ctx, id, wire.RunCreate{Command: &wire.Command{Resume: resume}})
}

// Continue makes a run that carries on where a cancelled one stopped.
func (j Job) Continue(ctx context.Context, id string) (*queue.Run, error) {
	return j.submit(ctx, id, wire.RunCreate{})
}

func (j Job) submit(ctx context.Context, id string, request wire.RunCreate) (*queue.Run, error) {
	request.AssistantID, request.StreamSubgraphs = j.Graph.ID, true
	request.StreamMode = wire.List[string]{modeProgress}
	if j.Tokens {
		request.StreamMode = append(request.StreamMode, modeDraft)
	}
	sub := j.Call.Submission(request, "")
	sub.Thread, sub.ID, sub.Fingerprint = j.Thread, id, id
	return j.Service.Submit(ctx, sub)
}

// pollEvery is how often a thread is looked at while it has no run to follow.
const pollEvery = 250 * time.Millisecond

// Watch passes on the job's progress, beginning with that of run unless it is nil,
// until the job stands so that enough is true. Between events it calls progress with
// the zero [Progress], at the pace of a heartbeat.
func (j Job) Watch(ctx context.Context, run *queue.Run, enough func(Report) bool, progress func(Progress) error) (Report, error) {
	heartbeat := time.NewTicker(web.HeartbeatEvery)
	defer heartbeat.Stop()
	for delay := pollEvery; ; {
		if run != nil {
			if err := j.follow(ctx, run, heartbeat.C, progress); err != nil {
				return Report{}, err
			}
			delay = pollEvery
		}
		report, err := j.Look(ctx)
		if err != nil || enough(report) {
			return report, err
		}
		if run = report.unfinished; run != nil {
			continue
		}
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-heartbeat.C:
			err = progress(Progress{})
		case <-time.After(delay):
			delay = min(2*delay, 8*pollEvery)
		}
		if err != nil {
			return Report{}, err
		}
	}
}

// follow returns once the run has ended.
func (j Job) follow(ctx context.Context, run *queue.Run, heartbeat <-chan time.Time, progress func(Progress) error) error {
	follower := j.Service.Follow(run.ID, queue.FromStart)
	defer follower.Close()
	for {
		events, ended, err := follower.Next(ctx, heartbeat)
		switch {
		case errors.Is(err, queue.ErrEventsExpired): // progress may have gaps, since the report is whole
			_, err = j.Service.Queue.Wait(ctx, run.ID)
			return err
		case err != nil || ended != nil:
			return err
		case len(events) == 0:
			err = progress(Progress{})
		}
		for _, event := range events {
			var p Progress
			if err == nil && event.Name == modeProgress && json.Unmarshal(event.Data, &p) == nil {
				err = progress(p)
			}
		}
		if err != nil {
			return err
		}
	}
}

// Cancel cancels the job's thread, waits for it to undo its work, and returns how the job ended.
func (j Job) Cancel(ctx context.Context) (Report, error) {
	s, caller := j.Service, j.Call.Caller
	thread, err := s.FindThread(ctx, caller, j.Thread)
	if err == nil {
		err = s.Permit(ctx, caller, core.VerbCancel, thread)
	}
	if err != nil {
		return Report{}, err
	}
	// A run that has not begun would otherwise start the cancelled thread again.
	pending, err := s.Queue.List(ctx, wire.RunPending, ledger.Query{Parent: j.Thread, Newest: true})
	for _, run := range pending {
		err = errors.Join(err, s.Queue.Cancel(ctx, run, wire.StrategyInterrupt))
	}
	if err == nil {
		err = s.Send(ctx, caller, thread, "", func(to core.Sender) error { return to.Cancel(ctx, "the client cancelled its task") })
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) { // which is so of a thread that has not run
		return Report{}, err
	}
	return j.Watch(ctx, nil, Report.Ended, func(Progress) error { return nil })
}
