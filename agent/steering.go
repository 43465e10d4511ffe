package agent

import (
	"context"
	"errors"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/llm"
)

// Steering is the topic on which the user speaks to an agent that may be at work.
// A message interrupts nothing. It joins the conversation before the next model call
// or, if the turn has ended, makes the thread due, and [fermata.Thread.Wake] starts the
// next turn with it. Members that have a conversation of their own do not hear it.
var Steering = fermata.NewTopic[UserMessage]("steering")

// UserMessage is what can be sent on [Steering].
type UserMessage struct {
	Text   string      `json:"text"`
	Images []llm.Image `json:"images,omitempty"`
	Files  []llm.File  `json:"files,omitempty"`
}

// listen adds to the conversation what has come from the user and from members in the
// background, and reports whether any signal has. If the agent can do nothing without
// one, it pauses until one comes.
func (l *loop) listen(ctx context.Context, d draft) (signalled bool, err error) {
	if d.nested {
		return false, nil
	}
	if l.isWaiting(ctx, d.State) {
		return true, l.wait(ctx, d.State)
	}
	said, err := take(ctx, l, Steering)
	if err != nil {
		return false, err
	}
	hear(d.State, !l.isAtRest(d.State), said...)
	if !l.hasBackground() {
		return len(said) > 0, nil
	}
	ends, err := take(ctx, l, childEnds)
	if err == nil && (len(ends) > 0 || isTask(d.Messages.Last())) {
		err = l.collect(ctx, d.State, ends...)
	}
	return len(said)+len(ends) > 0, err
}

// take returns the signals on a topic, or none if the thread has no mailbox.
func take[T any](ctx context.Context, l *loop, topic fermata.Topic[T]) ([]T, error) {
	poll := func(ctx context.Context, _ string) ([]T, error) {
		signals, err := link.Poll[T](ctx, topic.Name())
		if errors.Is(err, fermata.ErrNoMailbox) {
			return nil, nil
		}
		return signals, err
	}
	if !l.hooksModel() {
		return poll(ctx, "") // so a model call that is tried again hears what has come since
	}
	// A hook may be holding a reply, which must not be put after a message that it never saw.
	// Drain would do, but in a remote graph it takes the caller's signals, a run at a time.
	return fermata.DoWith(ctx, topic.Name(), poll, fermata.DoOptions{Repeatable: true})
}

// hear appends the user's messages. If the agent is not at work, the first begins a turn.
func hear(s *State, atWork bool, said ...UserMessage) {
	for _, u := range said {
		m := llm.Message{Role: llm.RoleUser, Text: u.Text, Images: u.Images, Files: u.Files}
		if m.Text != "" || hasAttachments(m) {
			s.Messages.Append(withNotes(m, func(n *notes) { n.Steering = atWork }))
			atWork = true
		}
	}
}

// isAtRest reports a conversation in which the agent owes no reply.
func (l *loop) isAtRest(s *State) bool {
	return s.Messages.Len() == 0 || isPlainReply(s.Messages.Last()) && !l.owesMore(s)
}
