package command

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/signal"
	"syscall"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/internal/demo/deploygate"
)

type (
	snapshot = fermata.Snapshot[agent.State]
	events   = iter.Seq2[fermata.Event, error]
)

// rollout takes a thread from wherever it stands to its next question, or its end.
type rollout struct {
	options
	workspace *deploygate.Workspace
	thread    *fermata.Thread[agent.State]
}

func (r rollout) run(ctx context.Context) error {
	now, err := r.thread.State(ctx)
	if errors.Is(err, fermata.ErrNotFound) {
		now.Status = fermata.StatusDone
	} else if err != nil {
		return err
	}
	if r.answering() {
		now, err = r.answerByFlag(ctx, now)
	} else {
		now, err = r.start(ctx, now)
	}
	for err == nil && len(now.Interrupts) > 0 {
		showDiff(agent.Approvals(now.Interrupts))
		approved, answered := prompt()
		if !answered {
			return r.leaveWaiting()
		}
		now, err = r.answer(ctx, now, approved)
	}
	if err != nil {
		return err
	}
	outcome := deploygate.Outcome(now.State)
	if outcome == "" {
		return fmt.Errorf("nothing was changed: %s", now.State.Messages.Last().Text)
	}
	say("\n%s", outcome)
	return nil
}

// start runs the request. If that is already under way it carries on, and shows
// again any question that was open.
func (r rollout) start(ctx context.Context, now snapshot) (_ snapshot, err error) {
	if earlier := deploygate.Request(now.State); now.Status != fermata.StatusDone {
		if r.request == "" || r.request == earlier {
			say("Carrying on with %q.", earlier)
			return follow(ctx, r.thread.Stream().Continue)
		}
		say("Giving up %q, which was not finished.", earlier)
	}
	if r.request == "" {
		if r.request, err = r.workspace.SampleRequest(); err != nil {
			return now, err
		}
	}
	say("Request: %q\n", r.request)
	return follow(ctx, func(ctx context.Context) events {
		return r.thread.With(fermata.Options{Abandon: true}).Stream().Run(ctx, agent.Say(r.request))
	})
}

func (r rollout) answerByFlag(ctx context.Context, now snapshot) (snapshot, error) {
	switch {
	case len(now.Interrupts) > 0:
		return r.answer(ctx, now, r.approve)
	case now.Status == fermata.StatusDone:
		if outcome := deploygate.Outcome(now.State); outcome != "" {
			return now, fmt.Errorf("nothing is waiting for approval on thread %q: %q is already settled", r.options.thread, deploygate.Request(now.State))
		}
		return now, fmt.Errorf("nothing is waiting for approval on thread %q", r.options.thread)
	case r.approve:
		// An earlier answer was accepted, or no diff has been shown yet.
		return follow(ctx, r.thread.Stream().Continue)
	default:
		return now, fmt.Errorf("thread %q is unfinished but has no open question; run with no request to finish it, or with a new one to give it up", r.options.thread)
	}
}

func (r rollout) answer(ctx context.Context, asked snapshot, approved bool) (snapshot, error) {
	decision := agent.Reject("The reviewer said no.")
	if approved {
		decision = agent.Approve()
	}
	answers := fermata.Answers{}
	for _, approval := range agent.Approvals(asked.Interrupts) {
		answers[approval.ID] = decision
	}
	now, err := follow(ctx, func(ctx context.Context) events { return r.thread.Stream().Resume(ctx, answers) })
	// If the thread has not moved, the same call is asking about another diff.
	if err == nil && len(now.Interrupts) > 0 && now.Checkpoint.ID == asked.Checkpoint.ID {
		say("The manifest has changed since that diff was shown, so it needs a new approval.")
	}
	return now, err
}

func (r rollout) leaveWaiting() error {
	say("Waiting for approval. To resume, run this, or the same with -reject:\n\n  %s -approve", r.command())
	if r.answering() {
		return errors.New("another question is open")
	}
	return nil
}

// follow runs a verb and shows its steps. Ctrl-C stops it, keeping what has finished.
func follow(ctx context.Context, verb func(context.Context) events) (result snapshot, _ error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	for event, err := range verb(ctx) {
		if err != nil {
			return result, err
		}
		switch event := event.(type) {
		case fermata.UpdateEvent:
			showStep(event)
		case fermata.ResultEvent[agent.State]:
			result = event.Snapshot
		}
	}
	return result, nil
}
