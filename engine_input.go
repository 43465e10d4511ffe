package fermata

import (
	"cmp"
	"encoding/json"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
)

// This file records what effects are given.

// given is a declared input, encoded.
type given struct {
	value      json.RawMessage
	digest, id string
}

// encodeInput returns nil for no input, and where nothing would keep or compare it.
func (r *run) encodeInput(input any) (_ *given, err error) {
	if input == nil || r.lease == nil && r.rehearsal == nil {
		return nil, nil
	}
	detailed, ok := input.(CallInput)
	if !ok {
		detailed = CallInput{Value: input}
	}
	in := &given{id: detailed.ID}
	in.value, err = codec.Marshal(detailed.Value)
	key := in.value
	if err == nil && detailed.Key != nil {
		key, err = codec.Marshal(detailed.Key)
	}
	if err != nil {
		return nil, err
	}
	in.digest = journal.Digest(key)
	return in, nil
}

func (in *given) digestOrNone() string {
	if in == nil {
		return ""
	}
	return in.digest
}

// stored returns an input as a record of this graph's step holds it.
func (g *graphRun) stored(in *given) *journal.Given {
	if in == nil {
		return nil
	}
	var keyed []string
	for _, field := range g.program.schema.Fields {
		if field.Kind == state.KindKeyed {
			keyed = append(keyed, field.Name)
		}
	}
	return &journal.Given{Digest: in.digest, ID: in.id, Pieces: journal.Split(in.value, g.frame.State, keyed)}
}

// declareEffect notes an input for the attempt's record. Of several the trace shows the
// last, and the first decides whether it is the same as another's.
func (a *attempt) declareEffect(name string, input any) error {
	g := a.task.graph
	in, err := g.encodeInput(input)
	if err != nil {
		// The effect could do without the record, so a request that is not valid JSON goes ahead.
		in = &given{value: codec.AppendString(nil, errorText(err)), digest: journal.Random(8)}
	}
	a.mu.Lock()
	earlier, first := a.input, a.input == nil && !a.returned
	if in != nil && !a.returned {
		if !first || !a.isTask() {
			in.digest, in.id = earlier.digestOrNone(), cmp.Or(earlier, in).id
		}
		a.ownCalls().input = in
	}
	a.mu.Unlock()
	if g.rehearsal == nil || !a.isTask() || !first {
		return nil
	}
	return a.task.rehearseEffect(name, in)
}
