package fermata

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/store"
)

// This file is the sender's side of the mailbox.

// sender puts mail in a thread's mailbox. It holds no lease, and runs nothing.
type sender struct {
	thread  threadRef
	options *Options
}

// post sends the letters that compose returns. An error is a refusal unless the store
// failed at the last moment, when they may or may not have been accepted.
func (s sender) post(ctx context.Context, compose func(store.Mailbox) ([]letter, error)) error {
	id := s.thread.id
	if err := cmp.Or(s.thread.check(), s.options.validateBy(), ctx.Err()); err != nil {
		return refusal{inThread(id, err)}
	}
	box, ok := store.As[store.Mailbox](s.thread.store)
	if !ok {
		return refusal{inThread(id, ErrNoMailbox)}
	}
	letters, err := compose(box)
	if err != nil {
		return refusal{inThread(id, err)}
	}
	if len(letters) == 0 {
		return nil
	}
	now := s.options.clock().Now().UnixMicro()
	for i := range letters {
		letters[i].Sent, letters[i].By = now, s.options.By
	}
	err = journal.Post(ctx, box, id, letters...)
	switch closed, _ := errors.AsType[*store.WaitError](err); {
	case closed != nil && closed.Expired:
		err = &AnswerError{ID: closed.Wait, Err: ErrExpired}
	case closed != nil:
		err = &AnswerError{ID: closed.Wait, Err: ErrNotOpen}
	case !journal.Lasting(err):
		return inThread(id, err)
	}
	return refusal{inThread(id, err)}
}

// signal sends a value, which must meet valueSchema unless that is nil.
func (s sender) signal(ctx context.Context, topic string, value any, valueSchema json.RawMessage, options SendOptions) error {
	return s.post(ctx, func(store.Mailbox) ([]letter, error) {
		data, err := codec.Marshal(value)
		if err == nil && len(data) > store.MaxSignalBytes {
			return nil, fmt.Errorf("%w: a signal is at most %d bytes, and this is %d; send a reference to the data", store.ErrInvalid, store.MaxSignalBytes, len(data))
		}
		if err == nil && valueSchema != nil {
			err = schema.Validate(valueSchema, data)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: topic %q: %w", ErrInvalidSignal, topic, err)
		}
		l := letter{Kind: store.MailSignal, Topic: topic, Content: journal.Content{Value: data, SenderKey: options.Key}}
		if options.Key != "" {
			l.Key = journal.Hash(topic + "\x00" + options.Key)
		}
		return []letter{l}, checkTopicName(topic)
	})
}

func (s sender) signalDeclared(ctx context.Context, topic string, value any, options SendOptions) error {
	p := s.thread.program
	valueSchema := p.topics[topic]
	if valueSchema == nil {
		return refusal{inThread(s.thread.id, fmt.Errorf("%w: graph %q declares no topic %.255q with Builder.Topics; it has %q",
			ErrInvalidSignal, p.name, topic, slices.Sorted(maps.Keys(p.topics))))}
	}
	return s.signal(ctx, topic, value, valueSchema, options)
}

func checkTopicName(name string) error {
	if store.ValidateID(name) != nil {
		return misuse("the topic's name %.255q must be 1 to %d bytes of UTF-8; make a topic with NewTopic", name, store.MaxIDBytes)
	}
	return nil
}

func checkTopic(topic AnyTopic) error {
	if err := codec.CheckType(topic.valueType()); err != nil {
		return misuse("the signals of topic %q: %w", topic.Name(), err)
	}
	return checkTopicName(topic.Name())
}

func (s sender) cancel(ctx context.Context, reason, key string) error {
	return s.post(ctx, func(store.Mailbox) ([]letter, error) {
		const maxReasonBytes = 8 << 10
		if len(reason) > maxReasonBytes {
			return nil, fmt.Errorf("%w: the reason is over %d bytes", store.ErrInvalid, maxReasonBytes)
		}
		value, err := codec.Marshal(reason)
		if err == nil {
			_, err = s.thread.store.Get(ctx, s.thread.id) // posting would create it
		}
		return []letter{{Kind: store.MailCancel, Key: mailKey(key, "cancel"), Content: journal.Content{Value: value}}}, err
	})
}

// mailKey keeps the keys of answers and cancellations apart from those of signals.
func mailKey(key, subject string) string {
	if key == "" {
		return ""
	}
	return journal.Hash(key + "\x00\x00" + subject)
}

// accept sends answers. Those reserved for a run are keyed by it, so that it can be submitted again.
func (s sender) accept(ctx context.Context, answers Answers, control link.Control) error {
	key := cmp.Or(control.Key, control.Reserve)
	return s.post(ctx, func(box store.Mailbox) (letters []letter, err error) {
		if len(answers) == 0 {
			return nil, &AnswerError{Err: errNoAnswers}
		}
		ids := slices.Sorted(maps.Keys(answers))
		questions, err := s.questions(ctx, box, ids)
		if err != nil {
			return nil, err
		}
		if control.Key != "" && questions[ids[0]] == nil { // it may have been delivered since it was first sent
			seen, err := box.Mail(ctx, s.thread.id, store.MailQuery{SkipFree: true, Taken: true})
			first := mailKey(key, ids[0])
			if err != nil || slices.ContainsFunc(seen, func(m store.Mail) bool { return m.Key == first }) {
				return nil, err
			}
		}
		for _, id := range ids {
			l := letter{Kind: store.MailAnswer, Wait: id, Run: control.Reserve, Key: mailKey(key, id)}
			if questions[id] == nil {
				err = ErrNotOpen
			} else {
				l.Value, err = checkAnswer(questions[id], answers[id], s.options.By)
			}
			if err != nil {
				return nil, &AnswerError{ID: id, Err: err}
			}
			letters = append(letters, l)
		}
		return letters, nil
	})
}

// questions returns those of the questions with these IDs that have rows in the mailbox.
// A thread whose last writer kept none is first given them.
func (s sender) questions(ctx context.Context, box store.Mailbox, ids []string) (map[string]*journal.Question, error) {
	questions, err := s.readQuestions(ctx, box, ids)
	if err != nil || len(questions) > 0 {
		return questions, err
	}
	thread, err := s.thread.describe(ctx)
	if err != nil {
		return nil, err
	}
	if thread.Head > 0 && !journal.HasRows(thread.Stamp) {
		if err := s.adopt(ctx); err != nil {
			return nil, err
		}
	}
	return s.readQuestions(ctx, box, ids) // another sender may have adopted it meanwhile
}

func (s sender) readQuestions(ctx context.Context, box store.Mailbox, ids []string) (map[string]*journal.Question, error) {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return store.ValidateID(id) != nil })
	if len(ids) == 0 {
		return nil, nil
	}
	var rows []store.Wait
	err := journal.Persist(ctx, func(ctx context.Context) (err error) {
		rows, err = box.Waits(ctx, s.thread.id, ids...)
		return err
	})
	questions := map[string]*journal.Question{}
	for _, row := range rows {
		if row.Question == nil {
			continue
		}
		questions[row.ID] = new(journal.Question)
		if err := json.Unmarshal(row.Question, questions[row.ID]); err != nil {
			return nil, fmt.Errorf("%w: question %s: %w", store.ErrCorrupt, row.ID, err)
		}
	}
	return questions, err
}

// adopt gives mailbox rows to a thread whose last writer kept none. It is the one time that
// a sender needs the lease. A writer that has the lease makes the rows in its first commit,
// so this waits only briefly.
func (s sender) adopt(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lease, err := journal.Acquire(brief, s.thread.store, s.thread.id, 0, true)
	if err != nil {
		if thread, getErr := s.thread.describe(ctx); getErr == nil && journal.HasRows(thread.Stamp) {
			return nil
		}
		return err
	}
	defer lease.Release()
	if journal.HasRows(lease.Info.Stamp) {
		return nil
	}
	m, err := lease.Head(ctx, lease.Info)
	switch {
	case err != nil:
		return err
	case m.Called():
		return errAnswerTheCaller
	default:
		return lease.Adopt(ctx, m)
	}
}
