package fermata

import (
	"context"
	"encoding/json"
	"time"
)

// AskOptions adjust a call of [AskWith].
type AskOptions[T any] struct {
	// Name tells this question from the node's others, which are otherwise told
	// apart by their order. Goroutines of your own need a name each.
	Name string
	// Bind makes an answer count only for the very question that it was given to.
	// If the node comes to ask something else, as after an edit, that is a new
	// question with a new ID, and earlier answers no longer count. Use it for approvals.
	Bind bool
	// Schema is the JSON Schema of the answer. Nil infers it from T.
	Schema json.RawMessage
	// Deadline, unless zero, is when Default becomes the answer. It is fixed when
	// the question is first asked. The thread is then due: see [Thread.Wake].
	// It cannot be after the year 9999.
	Deadline time.Time
	Default  T

	// Audience names the roles that may answer, where a server enforces it.
	// Exclude names those who may not, by their [Options.By], and ExcludeRequester adds
	// whoever gave the thread its last input, and the sender of each signal that it has
	// taken since. Any of them implies Bind.
	Audience, Exclude []string
	ExcludeRequester  bool
	// From, if not nil, is set to who answered and when. That is the same on every entry.
	From *Origin
}

// Ask returns the answer to a question, which is any value that survives JSON.
// Until there is an answer it returns [ErrPaused], and the node should return
// that. The verb then returns an [Interrupt], and the process is free to exit.
//
// [Thread.Resume] brings the answer and starts the node again from its top, and
// this time Ask returns it. So does every later attempt at the same task.
//
// A pause counts even if the error is ignored: the node's writes are dropped, and
// its goroutine can start no further call. To have several questions open at once
// in one node, ask each inside [Go].
func Ask[T any](ctx context.Context, question any) (T, error) {
	return AskWith(ctx, question, AskOptions[T]{})
}

// AskWith is [Ask] with options.
func AskWith[T any](ctx context.Context, question any, options AskOptions[T]) (answer T, err error) {
	return ask(ctx, question, &options)
}
