package fermata

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/store"
)

func ask[T any](ctx context.Context, question any, options *AskOptions[T]) (answer T, err error) {
	c, err := beginCall(ctx, journal.CallAsk, options.Name)
	if err != nil {
		return answer, err
	}
	defer c.release()
	g := c.graph()
	asked := journal.Question{}
	if asked.Value, err = codec.Marshal(question); err != nil {
		// A question that could not be asked must not pass for one that was answered.
		return answer, c.from.fail(misuse("the question: %w", err))
	}
	if binds(options) {
		c.key.Variant += g.log.Binding(c.from.action, c.key, asked.Value)
	}
	// A call that failed runs again on the next entry, and if it then succeeds the
	// node may come here with another question, which must not get this one's answer.
	asked.Failures = c.from.failureCount()
	call, _ := c.action()
	if first := g.peek(call).Question; first != nil && first.Failures != asked.Failures && !bytes.Equal(first.Value, asked.Value) {
		c.key.Variant += fmt.Sprint("!", asked.Failures)
	}
	// A schema cannot rule out all that T's decoding does. An answer that got past
	// it would fail the node for ever, so the question is asked anew.
	for variant, round := c.key.Variant, 1; ; round++ {
		call, outcome := c.action()
		if outcome != "" && g.rehearsal.isCheck() {
			c.checkQuestion(call, asked.Value, reflect.TypeFor[T]())
		}
		if outcome == "" && g.rehearsal != nil && !c.cancelled(call) {
			if err := c.rehearseWait(call, round, func(int) json.RawMessage { return asked.Value }); err != nil {
				return answer, c.haltOnPause(err)
			}
			_, outcome = c.action()
		}
		switch {
		case c.cancelled(call):
			return answer, ErrCancelled
		case outcome == journal.Paused:
			return answer, c.haltOnPause(c.from.callEnded(call, journal.Paused, nil))
		case outcome != journal.Done:
			if err := describeAnswer(&asked, options, g.requesters); err != nil {
				return answer, c.from.fail(err)
			}
			return answer, c.haltOnPause(c.from.openQuestion(call, asked))
		}
		if err = decodeInto(&answer)(call.Value); err == nil {
			setOrigin(options.From, call.Settled)
			return answer, nil
		}
		asked.Rejected, c.key.Variant = errorText(err), fmt.Sprint(variant, "~", round)
	}
}

func binds[T any](o *AskOptions[T]) bool {
	return o.Bind || o.ExcludeRequester || len(o.Audience)+len(o.Exclude) > 0
}

// requesters returns who gave the thread its last input, and then the others who have
// signalled it since. A signal can ask for a refund as well as an input can.
func (r *run) requesters() []string {
	requester := r.log.Machine.Requester
	return append([]string{requester}, slices.DeleteFunc(r.senders(), func(name string) bool { return name == requester })...)
}

// senders takes the log's lock, since another task may be taking a signal.
func (r *run) senders() (senders []string) {
	r.log.Look(func(*journal.Waits) { senders = slices.Clone(r.log.Machine.Senders) })
	return senders
}

// setOrigin takes a settlement that is nil in a snapshot of the first release.
func setOrigin(origin *Origin, settled *journal.Settlement) {
	switch {
	case origin == nil:
	case settled == nil:
		*origin = Origin{}
	default:
		*origin = Origin{settled.By, journal.Time(settled.At)}
	}
}

// describeAnswer adds to a question what its answer must look like, from whom and by when.
func describeAnswer[T any](q *journal.Question, o *AskOptions[T], requesters func() []string) (err error) {
	if err := codec.CheckType(reflect.TypeFor[T]()); err != nil {
		return misuse("the answer: %w", err)
	}
	if o.Schema == nil {
		q.Schema = schema.Bounded(reflect.TypeFor[T]())
	} else if err := schema.Check(o.Schema); err != nil {
		return misuse("the answer's schema: %w", err)
	} else if q.Schema, err = codec.Marshal(o.Schema); err != nil {
		return misuse("the answer's schema: %w", err)
	}
	q.Formats = schema.MayHaveFormats(o.Schema)
	if i := slices.IndexFunc(o.Audience, func(name string) bool { return store.ValidateID(name) != nil }); i >= 0 {
		return misuse("the name %.255q in the audience must be 1 to %d bytes of UTF-8", o.Audience[i], store.MaxIDBytes)
	}
	q.Audience, q.Excluded = slices.Clone(o.Audience), slices.Clone(o.Exclude)
	if o.ExcludeRequester {
		q.Excluded = append(q.Excluded, requesters()...)
	}
	if o.Deadline.IsZero() {
		return nil
	}
	if q.Deadline, err = journal.Micros(o.Deadline); err != nil {
		return misuse("the deadline: %w", err)
	}
	if q.Default, err = codec.Marshal(&o.Default); err != nil {
		return misuse("the default answer: %w", err)
	}
	return nil
}

// openQuestion opens a question unless it has been, and pauses the attempt on it.
func (a *attempt) openQuestion(call *journal.Action, question journal.Question) error {
	if err := a.writeQuestion(call, question); err != nil {
		return err
	}
	return a.callEnded(call, journal.Paused, nil)
}

// writeQuestion opens a question unless it has been. The attempt fails if that does.
func (a *attempt) writeQuestion(call *journal.Action, question journal.Question) error {
	g := a.task.graph
	if g.peek(call).Outcome != "" {
		return nil
	}
	question.ID = g.log.Machine.ID(call)
	record := journal.Record{Kind: journal.KindAsk, Time: g.now(), Extra: journal.Extra{Question: &question}}
	if err := cmp.Or(g.log.Write(call, &record), g.waitOpened(question.Deadline)); err != nil {
		return a.fail(err)
	}
	return nil
}

// questionArm is a question in a race.
func questionArm[T any](answer *T, question any, options AskOptions[T]) arm {
	value, err := codec.Marshal(question)
	if err != nil {
		return arm{invalid: misuse("the question: %w", err)}
	}
	a := arm{decode: decodeInto(answer), origin: options.From, name: options.Name}
	if binds(&options) {
		a.bound = value
	}
	a.question = func(requesters func() []string) (*journal.Question, error) {
		q := &journal.Question{Value: value, Name: options.Name}
		return q, describeAnswer(q, &options, requesters)
	}
	return a
}
