package fermata

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
)

// frameState is a frame's state in its graph's own type. It decodes and merges, and
// writes no record, so readers use it as well as runs.
type frameState struct {
	program *program
	// frame is nil until a subgraph has made its first checkpoint.
	frame *journal.Frame
	// state is frame.State, decoded. It is never changed in place.
	state any
}

// decodeFrame decodes a frame's state. If that is of an older version, it also returns
// the checkpoint that migrates the frame, which the caller must apply.
func (p *program) decodeFrame(f *journal.Frame) (typed any, migration *journal.Record, err error) {
	if err := p.accepts(f.Graph, f.Version); err != nil {
		return nil, nil, err
	}
	if f.Version != p.version {
		record, typed, err := p.migration(f)
		return typed, &record, err
	}
	if typed, err = p.decode(f.State, f.Typed); err == nil {
		f.Typed = journal.Typed{Schema: p.schema, State: typed}
	}
	return typed, nil, err
}

// shownState returns a frame's state as State shows it, and leaves the frame as it is.
func shownState[S any](p *program, f *journal.Frame) (shown S, err error) {
	typed, doc, err := shownTyped(p, f)
	if err != nil {
		return shown, err
	}
	return present[S](p, typed, doc), nil
}

// shownTyped is shownState in the graph's own type, and as JSON.
func shownTyped(p *program, f *journal.Frame) (typed any, doc delta.Doc, err error) {
	s := frameState{program: p, frame: f}
	var migration *journal.Record
	if f.Graph == "" {
		s.state = p.schema.Zero()
	} else if s.state, migration, err = p.decodeFrame(f); err != nil {
		return nil, doc, err
	}
	if migration != nil {
		if s.frame, err = f.Migrated(migration); err != nil {
			return nil, doc, err
		}
	}
	return s.view()
}

// view returns the state with the finished tasks' writes, both typed and as JSON.
func (s *frameState) view() (typed any, doc delta.Doc, err error) {
	// A write that will not merge is left out, so that an edit can still mend things.
	typed, merged, err := s.gather(nil, func(*journal.Action, error) error { return nil })
	if typed == nil {
		return nil, doc, err
	}
	if doc, err = s.frame.View(); err != nil {
		return nil, doc, err
	}
	doc, err = doc.Apply(merged)
	return typed, doc, err
}

// gather returns the state after the finished tasks' writes, and the results of the
// user's reducers. Tasks that are not in ran are decoded from their records. When a
// write will not merge it returns what blame makes of that, with the state of the rest.
func (s *frameState) gather(ran []*task, blame func(*journal.Action, error) error) (next any, merged []delta.Op, err error) {
	if s.frame == nil || len(s.frame.Tasks) == 0 {
		return s.state, nil, nil
	}
	merger, contested := s.program.schema.Merger(s.state), s.frame.Contested()
	var failure error
	for i := range s.frame.Tasks {
		action := &s.frame.Tasks[i]
		if len(action.Writes) == 0 {
			continue
		}
		var update state.Update
		if ran != nil && ran[i] != nil {
			update = ran[i].update
		} else if update, err = s.program.schema.Restore(action.Writes); err != nil {
			return nil, nil, errOldShape(err)
		}
		if err := merger.Add(update, contested); err != nil && failure == nil {
			failure = blame(action, stateError(action.Name, err))
		}
	}
	next, merged, err = merger.End()
	return next, merged, cmp.Or(failure, stateError("", err))
}

// draft returns a draft of base that an edit has written to.
func (p *program) draft(base any, change edit) (*state.Draft, error) {
	draft := p.schema.Draft(base)
	if change == nil {
		return draft, nil
	}
	return draft, stateError("", protect(func() error { return change(draft) }))
}

// merge returns base after an update, and the results of the user's reducers.
func (p *program) merge(base any, update state.Update) (next any, merged []delta.Op, err error) {
	merger := p.schema.Merger(base)
	if err := merger.Add(update, nil); err != nil {
		return nil, nil, stateError("", err)
	}
	next, merged, err = merger.End()
	return next, merged, stateError("", err)
}

// values returns a document with exactly the state's fields.
func (p *program) values(doc delta.Doc) Values {
	zeros, _ := p.zeros() // a field whose zero value has no JSON is just left out
	values := make(Values, len(p.schema.Fields))
	for _, field := range p.schema.Fields {
		if data := doc.Get(field.Name); data != nil {
			values[field.Name] = data
		} else if zero, ok := zeros[field.Name]; ok {
			values[field.Name] = zero
		}
	}
	return values
}

// decode returns the typed form of a stored state.
func (p *program) decode(doc delta.Doc, typed journal.Typed) (any, error) {
	if typed.Schema == p.schema {
		return typed.State, nil
	}
	decoded, err := p.schema.DecodeDoc(doc)
	if err != nil {
		return nil, errOldShape(err)
	}
	return decoded, nil
}

func errOldShape(err error) error {
	return fmt.Errorf("%w: %w; if its type has changed, declare a migration with Builder.Migrate", ErrIncompatible, stateError("", err))
}

// stateError gives an error about a field its public type.
func stateError(node string, err error) error {
	if field, ok := errors.AsType[*state.Error](err); ok {
		return &StateError{Node: node, Field: field.Field, Err: field.Err}
	}
	return err
}

func isValues[S any]() bool {
	_, ok := any((*S)(nil)).(*Values)
	return ok
}

// present returns a state as its caller asked for it, in a copy that it may change.
func present[S any](p *program, typed any, doc delta.Doc) S {
	if isValues[S]() {
		return any(p.values(doc)).(S)
	}
	return *p.schema.Copy(typed).(*S)
}
