package fermata

import (
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/jsondiff"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/engine/state"
)

// enterFromAfar begins a run of the root graph as the subgraph of one in another process.
func (l *level) enterFromAfar(from *link.Entry, header *journal.Run) error {
	switch m := l.log.Machine; {
	case m.Called():
		if err := l.carryOn(header); err != nil {
			return err
		}
		return l.answerFromAfar(from.Answers)
	case m.Root.Checkpoint.ID != 0:
		return misuse("a call of a remote graph needs a thread of its own")
	case from.State == nil:
		return misuse("the first entry of a call needs a state to start from")
	}
	if err := l.beginRun(header); err != nil {
		return err
	}
	entry, err := l.inheritFromAfar(from)
	if err != nil {
		return err
	}
	return l.start(nil, journal.Extra{Nonce: journal.NewNonce(), Enter: entry})
}

func (l *level) inheritFromAfar(from *link.Entry) (entry *journal.Entry, err error) {
	p := l.program
	if !slices.ContainsFunc(p.schema.Fields, func(f state.Field) bool { return from.State[f.Name] != nil }) {
		return nil, misuse("graph %q shares no field with its caller; give the fields the same JSON names", p.name)
	}
	entry = &journal.Entry{Graph: p.name, Version: p.version, Memory: from.Memory}
	for _, field := range p.schema.Fields {
		entry.Shared = append(entry.Shared, field.Name)
	}
	if l.state, err = p.schema.DecodeValues(from.State); err == nil {
		entry.Seed, err = p.schema.Whole(l.state)
	}
	return entry, stateError("", err)
}

// answerFromAfar takes the answers that are new. A caller cannot know which
// those are after a crash, so it sends all that it has.
func (l *level) answerFromAfar(answers link.Values) (err error) {
	for _, call := range slices.Collect(l.frame.Open()) {
		q := call.Question
		answer, given := answers[q.ID]
		switch {
		case !given:
			continue
		case q.Deadline != 0 && jsondiff.Objects(Values{"": q.Default}, Values{"": answer}) == nil:
			answer = q.Default // which need not meet the schema
		default:
			if answer, err = l.checkAnswer(call, answer); err != nil {
				return &AnswerError{ID: q.ID, Err: err}
			}
		}
		if err := l.log.Write(call, &journal.Record{Kind: journal.KindAnswer, Time: l.now(), Value: answer}); err != nil {
			return err
		}
	}
	return nil
}
