package mcp

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// cancelGrace is how long a server has to act on the cancellation of a call, before
// its question is dismissed. Dismissed at once, it might carry on without the answer.
const cancelGrace = 5 * time.Second

// liveCalls places the questions of a server older than [firstStateless].
//
// Such a server asks in a request of its own and waits, which no pause can outlast.
// So the call is cancelled, and once there is an answer it is made again and the
// answer given at once. Nor does the request say which call it is about. That is
// known only if one call is in flight, and a question must never reach another thread.
// With several, the others are left to finish, and those that remain run again, alone.
type liveCalls struct {
	// turns admits any number of calls side by side, or one alone.
	turns *semaphore.Weighted

	mu    sync.Mutex
	calls map[*liveCall]bool
	// unplaced holds the questions that came while several calls were in flight. Each is
	// a function that tells the question's handler that its call has been cancelled.
	unplaced map[*context.CancelFunc]bool
}

type liveCall struct {
	// known holds the answers to earlier rounds that have not been given in this one.
	known  []answered
	cancel context.CancelCauseFunc
	// suspect says that the call was in flight when an unplaced question came.
	suspect bool
}

// errRunAlone cancels a call that has asked something, when it is not known what.
var errRunAlone = errors.New("the call must run alone")

// askedError cancels a call that has asked a new question.
type askedError struct{ elicitation }

func (askedError) Error() string { return "the server has a question" }

func newLiveCalls() *liveCalls {
	return &liveCalls{turns: semaphore.NewWeighted(math.MaxInt32), calls: map[*liveCall]bool{}, unplaced: map[*context.CancelFunc]bool{}}
}

// run makes a call. If that asks a question which is not among known, its error is an [askedError].
func (l *liveCalls) run(ctx context.Context, known []answered, send func(context.Context) error) error {
	err := l.attempt(ctx, known, len(known) > 0, send)
	if errors.Is(err, errRunAlone) {
		return l.attempt(ctx, known, true, send)
	}
	return err
}

func (l *liveCalls) attempt(ctx context.Context, known []answered, alone bool, send func(context.Context) error) error {
	weight := int64(1)
	if alone {
		weight = math.MaxInt32
	}
	if err := l.turns.Acquire(ctx, weight); err != nil {
		return err
	}
	defer l.turns.Release(weight)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	call := &liveCall{known: slices.Clone(known), cancel: cancel}
	l.change(func() { l.calls[call] = true })
	defer l.change(func() { delete(l.calls, call) })
	err := send(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// answer returns the answer that the call in flight has for a question, or else cancels the call and dismisses the question.
func (l *liveCalls) answer(ctx context.Context, question elicitation) Answer {
	waiting, placed := context.WithCancel(ctx)
	defer placed()
	given, found := Answer{}, false
	l.change(func() {
		if len(l.calls) > 1 {
			l.unplaced[&placed] = true
			for call := range l.calls {
				call.suspect = true
			}
			return
		}
		placed()
		for call := range l.calls {
			if given, found = call.take(question); !found {
				call.cancel(askedError{question})
			}
		}
	})
	if found {
		return given
	}
	<-waiting.Done()
	l.change(func() { delete(l.unplaced, &placed) })
	select {
	case <-ctx.Done():
	case <-time.After(cancelGrace):
	}
	return Answer{Action: actionCancel}
}

func (call *liveCall) take(question elicitation) (Answer, bool) {
	i := slices.IndexFunc(call.known, func(a answered) bool { return a.question.same(question) })
	if i < 0 {
		return Answer{}, false
	}
	answer := call.known[i].answer
	call.known = slices.Delete(call.known, i, i+1)
	return answer, true
}

// change applies an edit. Then, if no more suspects remain than there are
// unplaced questions, each of them is waiting for one, and is cancelled.
func (l *liveCalls) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	var suspects []*liveCall
	for call := range l.calls {
		if call.suspect = call.suspect && len(l.unplaced) > 0; call.suspect {
			suspects = append(suspects, call)
		}
	}
	if len(suspects) > len(l.unplaced) {
		return
	}
	for _, call := range suspects {
		call.cancel(errRunAlone)
	}
	for placed := range l.unplaced {
		(*placed)()
	}
	clear(l.unplaced)
}
