//go:build unix

package trust

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

// shortLease makes a dead writer's thread soon free.
const shortLease = 200 * time.Millisecond

// driver is an application that takes a thread of the workload to its end. It
// remembers nothing, so any driver can take over from any other.
type driver struct {
	thread *fermata.Thread[order]
	tell   func(event)
	random *rand.Rand
}

func newDriver(s store.Store, thread string, options fermata.Options, tell func(event), seed uint64) driver {
	options.Wait = true
	graph := workload{tell, snapshotPadding}.graph().With(options)
	return driver{graph.Thread(s, thread), tell, rand.New(rand.NewPCG(seed, 0))}
}

// advance calls the one verb that the thread needs next.
func (d driver) advance(ctx context.Context) (finished bool, err error) {
	now, err := d.thread.State(ctx)
	switch {
	case errors.Is(err, fermata.ErrNotFound), err == nil && now.Status == fermata.StatusDone && now.State.Turn < turns:
		_, err = d.thread.Run(ctx, func(s *order) { s.Turn = now.State.Turn + 1 })
	case err != nil:
	case len(now.Interrupts) > 0 && (now.Status == fermata.StatusPaused || d.random.IntN(2) == 0):
		err = d.answerSome(ctx, now.Interrupts)
	default:
		now, err = d.thread.Continue(ctx)
		finished = err == nil && now.Status == fermata.StatusDone && now.State.Turn == turns
	}
	return finished, err
}

func (d driver) answerSome(ctx context.Context, open []fermata.Interrupt) error {
	answers, names := fermata.Answers{}, []string(nil)
	sure := d.random.IntN(len(open))
	for i, interrupt := range open {
		name, err := fermata.QuestionOf[string](interrupt)
		if err != nil {
			return err
		}
		d.tell(event{What: found, Thread: d.thread.ID(), Name: name, Key: interrupt.ID})
		if i == sure || d.random.IntN(2) == 0 {
			answers[interrupt.ID], names = "yes to "+name, append(names, name)
		}
	}
	if _, err := d.thread.Resume(ctx, answers); err != nil {
		return err
	}
	for _, name := range names {
		d.tell(event{What: accepted, Thread: d.thread.ID(), Name: name})
	}
	return nil
}

func (d driver) finish(ctx context.Context) error { return finish(ctx, d) }

// application is a [driver] or a [courier].
type application interface {
	advance(ctx context.Context) (finished bool, err error)
}

// trial is a workload, with its application and the check of its end.
type trial struct {
	start  func(s store.Store, thread string, options fermata.Options, tell func(event), seed uint64) application
	verify func(t testing.TB, s store.Store, thread string)
	// events is about how many an undisturbed run has.
	events func() int
	// mailbox is whether the store that it is given under faults must have one.
	mailbox bool
}

var trials = map[string]trial{
	"questions": {
		start: func(s store.Store, thread string, options fermata.Options, tell func(event), seed uint64) application {
			return newDriver(s, thread, options, tell, seed)
		},
		verify: verify, events: func() int { return undisturbed().events },
	},
	"waits": {
		start: func(s store.Store, thread string, options fermata.Options, tell func(event), seed uint64) application {
			return newCourier(s, thread, options, tell, seed)
		},
		verify: verifyErrand, events: func() int { return 80 }, mailbox: true,
	},
}

// eachTrial runs a test on each workload, side by side.
func eachTrial(t *testing.T, test func(t *testing.T, name string, trial trial)) {
	for name, trial := range trials {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name, trial)
		})
	}
}

// finish advances to the end. It bears only the errors that come of a short lease
// on a busy machine, or of a dead writer's last commit landing after a read.
func finish(ctx context.Context, app application) error {
	const maxVerbs = 200
	var last error
	for range maxVerbs {
		finished, err := app.advance(ctx)
		switch {
		case finished:
			return nil
		case errors.Is(err, fermata.ErrLeaseLost), errors.Is(err, fermata.ErrUnfinished), errors.Is(err, fermata.ErrNotOpen):
			last = err
		case err != nil:
			return err
		}
	}
	return errors.Join(fmt.Errorf("the thread is unfinished after %d verbs", maxVerbs), last)
}

// pause advances a thread by some verbs, none of which may fail.
func (d driver) pause(t testing.TB, verbs int) {
	t.Helper()
	for range verbs {
		_, err := d.advance(t.Context())
		must(t, err)
	}
}
