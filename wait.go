package fermata

import (
	"context"
	"time"
)

// Sleep pauses the task until d has passed since it first came here. Until then it
// returns [ErrPaused], and the node should return that. A sleeping thread holds no
// goroutine, and is due when the time is up: see [Thread.Wake].
func Sleep(ctx context.Context, d time.Duration) error {
	_, err := race(ctx, KindSleep, "", []Case{After(d)})
	return err
}

// First waits for whichever case happens first, and returns its index. Until one has
// it returns [ErrPaused], or blocks if a future among them is still running.
//
// What happened first wins, however late the thread wakes: a signal that was accepted
// before a timer's end beats the timer. The losers take no signal, their questions
// close, and their futures are cancelled. A future that fails ends the call with its
// error, and is run again on the node's next entry.
func First(ctx context.Context, cases ...Case) (won int, err error) {
	return race(ctx, KindFirst, "", cases)
}

// Case is one thing that [First] can wait for. [After], [AskInto], [Topic.Into] and
// [Future.Into] make them. The pointer that each takes may be nil, and is written only
// if its case wins.
type Case struct{ arm arm }

// After is the case that d has passed since the task first came to the call.
func After(d time.Duration) Case { return Case{arm{timer: true, delay: d}} }

// AskInto is the case that a question is answered, or reaches its deadline. See [AskWith].
func AskInto[T any](answer *T, question any, options AskOptions[T]) Case {
	return Case{questionArm(answer, question, options)}
}

// Into is the case that the call finishes. It must have been started with the context
// that [First] is given.
func (f *Future[T]) Into(result *T) Case {
	return Case{arm{future: &f.future, decode: decodeInto(result)}}
}

// Wait is something other than a question that a thread waits for.
type Wait struct {
	// Path leads from the root graph to the task that waits.
	Path Path
	// Topics are those on which a signal would end it.
	Topics []string
	// Until, unless zero, is when its timer ends.
	Until time.Time
	// Error is set if it is the backoff of a [Retry] that is Durable, and is what failed.
	Error string
}

// Origin says who sent something to a thread, and when that was accepted.
type Origin struct {
	// By is the sender's [Options.By]. A default that a deadline applied is nobody's.
	By string
	At time.Time
}
