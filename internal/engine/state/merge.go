package state

import (
	"slices"

	"github.com/fermata/fermata/internal/engine/delta"
)

// Merger builds the next state from a step's updates.
type Merger struct {
	schema  *Schema
	state   any
	reduced []*Field
}

// Merger starts from base, which it leaves as it is.
func (s *Schema) Merger(base any) Merger { return Merger{schema: s, state: s.copyOf(base)} }

// Add applies an update, except to the fields in skip. It goes on past a field
// that fails, and returns the first [*Error].
func (m *Merger) Add(u Update, skip []string) (first error) {
	var buf [8]*Field
	done := buf[:0]
	for _, op := range u.Ops {
		f := m.schema.Field(op.Field)
		if f == nil || slices.Contains(done, f) || slices.Contains(skip, f.Name) {
			continue
		}
		done = append(done, f)
		if err := m.addField(f, u.state); err != nil && first == nil {
			first = fieldError(f.Name, err)
		}
	}
	return first
}

func (m *Merger) addField(f *Field, written any) error {
	if f.Kind == KindPlain {
		f.in(m.state).Set(f.in(written))
		return nil
	}
	if f.Kind == KindReduced && !slices.Contains(m.reduced, f) {
		m.reduced = append(m.reduced, f)
	}
	into, from := f.reducer(m.state), f.reducer(written)
	if !from.marker().reset {
		return into.absorb(from)
	}
	f.in(m.state).Set(f.in(written))
	publish(into)
	return nil
}

// End returns the new state, and a Reset for each field that went through the
// user's reducer, since a document cannot work those out.
func (m *Merger) End() (state any, merged []delta.Op, err error) {
	for _, f := range m.reduced {
		r := f.reducer(m.state)
		if merged, err = r.appendWhole(merged, f.Name); err == nil && !f.exact {
			err = r.UnmarshalJSON(merged[len(merged)-1].Value)
			publish(r)
		}
		if err != nil {
			return m.state, nil, fieldError(f.Name, err)
		}
	}
	return m.state, merged, nil
}

// publish turns a draft's field into one that other drafts can begin from.
func publish(r Reducer) {
	r.settle()
	*r.marker() = mark{}
}
