package fermata

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/schema"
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
	// the question is first asked. A server applies it on time; in a program of
	// your own, the next Continue does.
	Deadline time.Time
	Default  T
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
	c, err := claimCall(ctx, journal.CallAsk, options.Name)
	if err != nil {
		return answer, err
	}
	defer c.release()
	asked := journal.Question{}
	if asked.Value, err = codec.Marshal(question); err != nil {
		return answer, c.scope.spoil(misuse("the question: %w", err))
	}
	if options.Bind {
		c.key.Variant += c.scope.task.level.log.Binding(c.scope.action, c.key, asked.Value)
	}
	// A call that failed runs again on the next entry, and if it then succeeds the
	// node may come here with another question, which must not get this one's answer.
	asked.Failures = c.scope.failureCount()
	if first := c.action().Question; first != nil && first.Failures != asked.Failures && !bytes.Equal(first.Value, asked.Value) {
		c.key.Variant += fmt.Sprint("!", asked.Failures)
	}
	// A schema cannot rule out all that T's decoding does. An answer that got past
	// it would fail the node for ever, so the question is asked anew.
	for variant, round := c.key.Variant, 1; ; round++ {
		call := c.action()
		if call.Outcome != journal.Done {
			if call.Question == nil {
				if err := options.describe(&asked); err != nil {
					return answer, c.scope.spoil(err)
				}
			}
			return answer, c.scope.deliver(c.by, c.scope.ask(call, asked))
		}
		var decoded T
		if err = codec.Unmarshal(call.Value, &decoded); err == nil {
			return decoded, nil
		}
		asked.Rejected, c.key.Variant = errorText(err), fmt.Sprint(variant, "~", round)
	}
}

func (o *AskOptions[T]) describe(q *journal.Question) (err error) {
	if err := codec.CheckType(reflect.TypeFor[T]()); err != nil {
		return misuse("the answer: %w", err)
	}
	if o.Schema == nil {
		q.Schema = schema.For(reflect.TypeFor[T]())
	} else if err := schema.Check(o.Schema); err != nil {
		return misuse("the answer's schema: %w", err)
	} else if q.Schema, err = codec.Marshal(o.Schema); err != nil {
		return misuse("the answer's schema: %w", err)
	}
	if !o.Deadline.IsZero() {
		q.Deadline = max(o.Deadline.UnixMicro(), 1)
		if q.Default, err = codec.Marshal(&o.Default); err != nil {
			return misuse("the default answer: %w", err)
		}
	}
	return nil
}

// spoil is doom for a caller that does not hold the lock. A question that could
// not be asked must not pass for one that was answered.
func (s *scope) spoil(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.doom(err)
}

// ask opens a question unless it is open, and pauses the scope on it.
func (s *scope) ask(call *journal.Action, question journal.Question) error {
	if call.Question == nil {
		l := s.task.level
		question.ID = l.log.Machine.ID(call)
		record := journal.Record{Kind: journal.KindAsk, Time: l.now(), Extra: journal.Extra{Question: &question}}
		if err := l.log.Write(call, &record); err != nil {
			return s.spoil(err)
		}
	}
	return s.report(call, journal.Paused, nil)
}

// answer records the answers of a Resume.
func (l *level) answer(answers Answers) error {
	if l.log.Machine.Called() {
		return misuse("the thread runs a remote graph for another thread, where its questions are open too; answer them there")
	}
	if len(answers) == 0 {
		return &AnswerError{Err: errNoAnswers}
	}
	open := map[string]*journal.Action{}
	for call := range l.frame.Open() {
		open[call.Question.ID] = call
	}
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		value, err := l.checkAnswer(open[id], answers[id])
		if err != nil {
			return &AnswerError{ID: id, Err: err}
		}
		if err := l.log.Write(open[id], &journal.Record{Kind: journal.KindAnswer, Time: l.now(), Value: value}); err != nil {
			return err
		}
	}
	return nil
}

func (l *level) checkAnswer(call *journal.Action, answer any) (json.RawMessage, error) {
	switch {
	case call == nil:
		return nil, ErrNotOpen
	case l.overdue(call):
		return nil, ErrExpired
	}
	value, err := codec.Marshal(answer)
	if err == nil {
		err = schema.Validate(call.Question.Schema, value)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidAnswer, err)
	}
	return value, nil
}

func (l *level) overdue(call *journal.Action) bool {
	return call.Question.Deadline != 0 && call.Question.Deadline <= cmp.Or(l.asOf, l.now()) && !l.log.Machine.Called()
}

// expire gives the questions that are past their deadlines their default answers.
func (l *level) expire() error {
	for _, call := range slices.Collect(l.frame.Open()) {
		if !l.overdue(call) {
			continue
		}
		record := journal.Record{Kind: journal.KindAnswer, Outcome: journal.Expired, Time: l.now(), Value: call.Question.Default}
		if err := l.log.Write(call, &record); err != nil {
			return err
		}
	}
	return nil
}
