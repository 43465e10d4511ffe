package core

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// bindAnswers returns a command's answers by interrupt ID, once they are seen to
// fit. An answer with no ID is for the question that is open now: were it bound
// when its run starts, a second click could answer a question that nobody has seen.
func (s *Service) bindAnswers(ctx context.Context, thread store.Thread, command wire.Command, from *fermata.Checkpoint, queued bool) (json.RawMessage, error) {
	info, err := fermata.Describe(thread)
	if err != nil {
		return nil, err
	}
	open := info.Interrupts
	if command.Answers() == nil && len(open) > 0 && from != nil && !s.isCurrent(ctx, thread, from.ID) {
		return nil, wire.Errorf(wire.CodeUnknownInterrupt,
			"checkpoint %d is not the latest, so its question is no longer open; run from it with no command to be asked again", from.ID)
	}
	command = spreadDecisions(command, InterruptsOf(open))
	answers := command.Answers()
	switch {
	case answers != nil:
	case len(open) == 0:
		return nil, wire.Errorf(wire.CodeUnknownInterrupt, "the thread has no open question; it may have been answered already")
	case len(open) > 1:
		return nil, wire.Errorf(wire.CodeAmbiguousResume, "%d questions are open; make resume an object of answers by interrupt id", len(open))
	default:
		answers = wire.Object{open[0].ID: command.Resume}
	}
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		i := slices.IndexFunc(open, func(question fermata.Interrupt) bool { return question.ID == id })
		switch {
		case i >= 0:
			err = checkAnswer(open[i], answers[id], s.Queue.Time())
		case !thread.Leased || !queued: // a run that is still going may have asked it, but must not be stopped on that chance
			err = fermata.ErrNotOpen
		}
		if err != nil {
			return nil, &fermata.AnswerError{ID: id, Err: err}
		}
	}
	return wire.Raw(answers), nil
}

// isCurrent reports whether a checkpoint is the newest of a graph that is unfinished, at any depth.
func (s *Service) isCurrent(ctx context.Context, thread store.Thread, id fermata.CheckpointID) bool {
	head, err := s.ViewOf(thread).State(ctx)
	_, found := FindSnapshot(head, func(c fermata.Checkpoint) bool { return c.ID == id })
	return err == nil && found
}

func checkAnswer(question fermata.Interrupt, answer json.RawMessage, now time.Time) error {
	if !question.Deadline.IsZero() && !question.Deadline.After(now) {
		return fermata.ErrExpired
	}
	if err := schema.Validate(question.Schema, answer); err != nil {
		return fmt.Errorf("%w: %w", fermata.ErrInvalidAnswer, err)
	}
	return nil
}
