package fermata

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/lru"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/internal/engine/state"
)

// A graph keeps the threads that it ran last, so that the next turn of a
// conversation need not read and decode all the turns before it.
const (
	keptThreads     = 256
	keptThreadBytes = 64 << 20
)

// program is a compiled graph without its type parameter. It never changes.
type program struct {
	name   string
	schema *state.Schema
	// nodes also holds Start, and each node under its former names.
	nodes     map[string]*node
	order     []*node
	edges     []Edge
	wiring    plan.Graph
	onAbandon func(draft any, results []Recorded) error

	version    int
	migrations map[int]func(Values) error
	renamed    bool

	zeros  func() (state.Values, error)
	recent *lru.Cache[keptThread]
}

// keptThread is good for as long as the store shows the same stamp and head.
type keptThread struct {
	machine *journal.Machine
	stamp   string
}

func newProgram(name string, schema *state.Schema) *program {
	return &program{
		name:   name,
		schema: schema,
		nodes:  map[string]*node{Start: {name: Start}},
		wiring: plan.Graph{Edges: map[string][]string{}, Deferred: map[string]bool{}},
		zeros:  sync.OnceValues(func() (state.Values, error) { return schema.Encode(schema.Zero()) }),
		recent: lru.New[keptThread](keptThreads, keptThreadBytes),
	}
}

func (p *program) node(name string) (*node, error) {
	if n := p.nodes[name]; n != nil {
		return n, nil
	}
	return nil, &UnknownNodeError{Graph: p.name, Node: name}
}

// mayHave reports whether a path of node names could lead somewhere.
func (p *program) mayHave(path string) bool {
	first, rest, nested := strings.Cut(path, "/")
	n := p.nodes[first]
	switch {
	case p.standsIn():
		return true
	case n == nil || n.name != first || first == Start:
		return first == "*" && !nested
	case nested && n.shared:
		return n.calls[0].mayHave(rest)
	default:
		return true // a node can call any graph
	}
}

// find returns the graph that runs in a frame, if the nodes above it declare it.
func (p *program) find(f *journal.Frame) *program {
	call := f.Caller()
	if call == nil {
		return p
	}
	parent := p.find(call.Owner())
	if parent == nil || parent.nodes[call.Task().Name] == nil {
		return nil
	}
	for _, child := range parent.nodes[call.Task().Name].calls {
		if child.name == f.Graph {
			return child
		}
	}
	return nil
}

// sharedFields returns the JSON names that a subgraph has in common with p.
func (p *program) sharedFields(child *program) ([]string, error) {
	var names []string
	for _, theirs := range child.schema.Fields {
		ours := p.schema.Field(theirs.Name)
		if ours == nil {
			continue
		}
		if ours.Kind != theirs.Kind {
			return nil, misuse("the field %q is %s in graph %q but %s in its subgraph %q; a shared field must merge the same way in both",
				ours.Name, ours.Kind, p.name, theirs.Kind, child.name)
		}
		names = append(names, ours.Name)
	}
	if names == nil && len(child.schema.Fields) > 0 {
		return nil, misuse("graph %q shares no field with its subgraph %q; give the fields the same JSON names, or run it with Call",
			p.name, child.name)
	}
	return names, nil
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
