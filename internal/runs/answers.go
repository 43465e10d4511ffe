package runs

import (
	"context"
	"errors"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store"
)

func (q *Queue) hasMailbox() bool {
	_, found := store.As[store.Mailbox](q.Store)
	return found && !q.guest
}

func (q *Queue) deliveryOf(sub *Submission) Delivery {
	plain := !sub.Edits && sub.Delay == 0 && (sub.Strategy == "" || sub.Strategy == Enqueue)
	switch {
	case len(sub.Answers) == 0:
		return ""
	case !q.hasMailbox():
		return Carried
	case plain && sub.Leased: // it must not wait for the verb that is running
		return Live
	case q.lasting:
		return Reserved
	default:
		return Carried
	}
}

// keepAnswersInTime keeps a run that passes a delayed answer from applying the default in its place.
func (l *lane) keepAnswersInTime(run *Run) {
	for _, other := range l.unfinished {
		if other.Delivery == Carried {
			run.AsOf = earlier(run.AsOf, other.AsOf)
		}
	}
}

// accept offers a Held run's answers to the mailbox, and lets the run go or removes it.
func (q *Queue) accept(ctx context.Context, sub Submission, delivery Delivery) (*Run, error) {
	refusal := post(ctx, q.graphs[sub.Graph].Thread(q.Store, sub.Thread), &sub.Spec, delivery, sub.Answers)
	if errors.Is(refusal, ErrUnavailable) {
		return nil, refusal // it may have been posted, so the run stays, and goes on at its Due
	}
	var result *Run
	err := q.change(ctx, &change{thread: sub.Thread, run: sub.ID, edit: func(l *lane) error {
		run := l.runs[sub.ID]
		switch {
		case run == nil:
			return noRun(sub.ID)
		case run.State != Held: // this request was so slow that the run has gone on without it
		case needsLease(refusal):
			run.Delivery = Carried
			l.release(run, &sub)
		case refusal != nil:
			l.remove(run)
			return refusal
		default:
			l.release(run, &sub)
		}
		result = run.copy()
		result.Request = sub.Request
		return nil
	}})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// needsLease reports whether the mailbox refused answers that a verb may yet take, as
// those to a remote graph's thread, or to a busy one that an earlier release wrote.
func needsLease(refusal error) bool {
	_, isAboutAnswer := errors.AsType[*fermata.AnswerError](refusal)
	return !isAboutAnswer && (errors.Is(refusal, fermata.ErrMisuse) || errors.Is(refusal, store.ErrBusy))
}

// post puts a run's answers in the mailbox. It can be repeated.
func post(ctx context.Context, thread *fermata.Thread[fermata.Values], spec *Spec, delivery Delivery, answers fermata.Answers) error {
	control := link.Control{Key: spec.ID}
	if delivery == Reserved {
		control = link.Control{Reserve: spec.ID}
	}
	return link.With(thread.With(spec.options()), control).Accept(ctx, answers)
}

// withdraw reopens the questions whose answers are still reserved for a run.
func (q *Queue) withdraw(ctx context.Context, run *Run) error {
	mailbox, found := store.As[store.Mailbox](q.Store)
	if !found || run.Delivery != Reserved {
		return nil
	}
	return mailbox.Withdraw(ctx, run.Thread, run.ID)
}
