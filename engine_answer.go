package fermata

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/schema"
)

// This file checks answers, whether they come with the lease or without.

// answer records the answers of a Resume, but for those that were reserved for it.
func (o opening) answer(answers Answers, delivered delivery) error {
	if o.log.Machine.Called() {
		return errAnswerTheCaller
	}
	if len(answers) == 0 {
		return &AnswerError{Err: errNoAnswers}
	}
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		if delivered.reserved[id] {
			continue
		}
		var open journal.OpenArm
		var found bool
		o.log.Look(func(w *journal.Waits) { open, found = w.Find(id) })
		switch {
		case delivered.expired[id]:
			return &AnswerError{ID: id, Err: ErrExpired}
		case !found || open.Wait.Arms[open.Arm].Question == nil || delivered.withheld[open.Action],
			o.mail.cancellation() != nil:
			return &AnswerError{ID: id, Err: ErrNotOpen}
		}
		value, err := checkAnswer(open.Wait.Arms[open.Arm].Question, answers[id], o.options.By)
		if err != nil {
			return &AnswerError{ID: id, Err: err}
		}
		record := o.settleRecord(open)
		record.Value, record.By = value, o.options.By
		if err := o.log.Write(open.Action, &record); err != nil {
			return err
		}
	}
	return nil
}

var errAnswerTheCaller = misuse("the thread runs a remote graph for another thread, where its questions are open too; answer them there")

// checkAnswer returns an answer as JSON, if the question takes it from this sender.
func checkAnswer(q *journal.Question, answer any, by string) (json.RawMessage, error) {
	if slices.Contains(q.Excluded, by) {
		return nil, ErrExcluded
	}
	value, err := checkValue(q, answer)
	if err != nil || !q.Formats {
		return value, err
	}
	if err := schema.CheckFormats(q.Schema, value); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidAnswer, err)
	}
	return value, nil
}

func checkValue(q *journal.Question, answer any) (json.RawMessage, error) {
	value, err := codec.Marshal(answer)
	if err == nil {
		err = schema.Validate(q.Schema, value)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidAnswer, err)
	}
	return value, nil
}
