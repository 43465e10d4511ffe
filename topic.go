package fermata

import (
	"context"
	"encoding/json"
	"reflect"
)

// Topic names a kind of signal: a T that anyone can send to a thread at any time.
//
// A signal is kept until a node takes it, so it can come before the wait, during a run,
// to a finished thread, or before the thread's first run. Signals are taken oldest
// first, each by exactly one call: the one that has waited longest. One that does not
// decode as a T is set aside, and shows in [Snapshot.Signals].
//
// Topics need a store with a [store.Mailbox], and otherwise fail with [ErrNoMailbox].
type Topic[T any] struct{ name string }

// NewTopic returns the topic with a name, which is UTF-8 text of at most 255 bytes.
func NewTopic[T any](name string) Topic[T] { return Topic[T]{name} }

// AnyTopic is a [Topic] of any type.
type AnyTopic interface {
	Name() string

	valueType() reflect.Type
}

// AnyThread is a [*Thread] of any state type.
type AnyThread interface {
	ID() string

	sender() sender
}

// SendOptions adjust the sending of a signal.
type SendOptions struct {
	// Key, unless empty, makes sending idempotent: a signal whose key the thread has seen
	// on the topic is accepted and ignored, for as long as the thread lives.
	Key string
}

// Name returns the topic's name.
func (t Topic[T]) Name() string { return t.name }

func (Topic[T]) valueType() reflect.Type { return reflect.TypeFor[T]() }

// Send returns once the signal is durable. It takes no lease and runs nothing: a verb
// that is at work delivers the signal at once, and otherwise the thread is due if a
// task waits for it. Past the limits of [store.Mailbox] it is refused.
func (t Topic[T]) Send(ctx context.Context, thread AnyThread, value T, options SendOptions) error {
	return thread.sender().signal(ctx, t.name, &value, nil, options)
}

// Receive takes the oldest signal. Until there is one it returns [ErrPaused], and the
// node should return that. Every later entry of the node gets the same signal here.
func (t Topic[T]) Receive(ctx context.Context) (value T, err error) {
	_, err = race(ctx, KindReceive, t.name, []Case{t.Into(&value)})
	return value, err
}

// Drain takes all the signals that are there, oldest first, and never waits. Every later
// entry of the node gets the same ones here, even if there were none.
func (t Topic[T]) Drain(ctx context.Context) (values []T, err error) {
	var value T
	err = drain(ctx, t.Into(&value).arm, true, func() { values = append(values, value) })
	return values, err
}

// Into is the case of [First] that a signal comes.
func (t Topic[T]) Into(value *T) Case { return t.IntoFrom(value, nil) }

// IntoFrom is [Topic.Into] that also says who sent the signal, as [AskOptions.From] does of an answer.
func (t Topic[T]) IntoFrom(value *T, from *Origin) Case {
	return Case{arm{topic: t.name, decode: decodeInto(value), origin: from, invalid: checkTopic(t)}}
}

// Topics declares topics that the graph's nodes receive from. That is needed only for
// [Thread.Signal], and so for a server, which check a signal against its topic's type.
// The topics of declared subgraphs count as the graph's own.
func (b *Builder[S]) Topics(topics ...AnyTopic) { b.draft.topics = append(b.draft.topics, topics...) }

// StartOn declares topics as [Builder.Topics] does, and has a signal on one of them start
// the next turn of a thread that is done: it is then due, and is woken with no input.
// The signal stays for a node to take, and its sender, if it has one, becomes the thread's
// requester. In a subgraph it starts nothing.
func (b *Builder[S]) StartOn(topics ...AnyTopic) {
	b.Topics(topics...)
	for _, topic := range topics {
		b.draft.startOn = append(b.draft.startOn, topic.Name())
	}
}

// Signal is one that a thread has been sent, and no node has used.
type Signal struct {
	Topic string
	Value json.RawMessage
	// Key is its [SendOptions.Key].
	Key string
	Origin
	// Rejected is set if it was set aside, and says why it could not be decoded.
	Rejected string
}
