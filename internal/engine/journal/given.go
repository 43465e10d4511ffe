package journal

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/store"
)

// Given is the input of an effect, stored at the cost of what is new in it. An object is
// taken apart by member. Elements that the frame's state has are stored as ranges of it,
// and other large parts, such as a prompt, are stored once and then named.
type Given struct {
	// Digest says whether two inputs are the same. It is empty if that was not declared.
	Digest string `json:"d,omitempty"`
	// ID is made up for each call, and echoed in its result.
	ID string `json:"id,omitempty"`
	// Pieces make up an object. One piece with no Member is any other value.
	Pieces []Piece `json:"p"`
}

// Piece is a member of an input, or some of the elements of one that is an array.
type Piece struct {
	Member string `json:"m,omitempty"`
	// Element marks a part of an array. A range is always one.
	Element bool `json:"e,omitempty"`
	// Field, From and To are a range of a keyed list in the state.
	Field string `json:"f,omitempty"`
	From  int    `json:"from,omitempty"`
	To    int    `json:"to,omitempty"`
	// Name is set if the value is shared. Value is then left out while the machine has it.
	Name  string          `json:"n,omitempty"`
	Value json.RawMessage `json:"v,omitempty"`
}

const (
	// minSharedBytes is about where naming a value costs less than repeating it.
	minSharedBytes = 48
	maxShared      = 32
)

// Digest returns a short name for a value.
func Digest(value []byte) string {
	sum := sha256.Sum256(value)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// Split takes an input apart, given the state that its frame has and that state's keyed fields.
func Split(input json.RawMessage, state delta.Doc, keyed []string) []Piece {
	var members map[string]json.RawMessage
	if codec.Unmarshal(input, &members) != nil || len(members) == 0 || members[""] != nil {
		return []Piece{shareable(Piece{Value: input})}
	}
	inState := sync.OnceValue(func() map[string]Piece { return rangesOf(state, keyed) })
	var pieces []Piece
	for _, member := range slices.Sorted(maps.Keys(members)) {
		var elements []json.RawMessage
		value := members[member]
		if value[0] != '[' || codec.Unmarshal(value, &elements) != nil ||
			!slices.ContainsFunc(elements, func(e json.RawMessage) bool { return inState()[string(e)].Field != "" }) {
			pieces = append(pieces, shareable(Piece{Member: member, Value: value}))
			continue
		}
		for i, element := range elements {
			piece, found := inState()[string(element)]
			if !found {
				piece = shareable(Piece{Element: true, Value: element})
			}
			if last := len(pieces) - 1; found && i > 0 && pieces[last].Field == piece.Field && pieces[last].To == piece.From {
				pieces[last].To = piece.To
				continue
			}
			piece.Member = member
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// rangesOf returns the place of each element of the keyed fields, by its JSON.
func rangesOf(state delta.Doc, keyed []string) map[string]Piece {
	ranges := map[string]Piece{}
	for _, field := range keyed {
		elements, _ := state.Elements(field) // a field of another shape just has none to share
		for i, element := range elements {
			ranges[string(element.Value)] = Piece{Field: field, From: i, To: i + 1}
		}
	}
	return ranges
}

func shareable(p Piece) Piece {
	if len(p.Value) >= minSharedBytes {
		p.Name = Digest(p.Value)
	}
	return p
}

func (m *Machine) shared(name string) json.RawMessage {
	if i := slices.IndexFunc(m.Shared, func(p Piece) bool { return p.Name == name }); i >= 0 {
		return m.Shared[i].Value
	}
	return nil
}

// omitShared drops from an input that is about to be written the values that the machine has.
func (m *Machine) omitShared(given *Given) {
	if given == nil {
		return
	}
	for i := range given.Pieces {
		if piece := &given.Pieces[i]; piece.Name != "" && m.shared(piece.Name) != nil {
			piece.Value = nil
		}
	}
}

func (m *Machine) noteGiven(a *Action, given *Given) {
	if given == nil {
		return
	}
	a.Given = given.Digest
	for _, piece := range given.Pieces {
		if piece.Name != "" && piece.Value != nil {
			// The slice is replaced, not changed, since an Input may hold on to it.
			m.Shared = append(slices.Clip(m.Shared[max(len(m.Shared)-maxShared+1, 0):]), Piece{Name: piece.Name, Value: piece.Value})
		}
	}
}

// Input is a recorded input. It is put together only when it is marshalled, since a
// conversation's requests are together far larger than its journal.
type Input struct {
	pieces []Piece
	shared []Piece
	state  delta.Doc
}

// findInput fills in e.input, given the machine that e is about to be applied to.
func (e *entry) findInput(m *Machine) {
	if e.Given == nil {
		return
	}
	if a, _ := m.locate(e.At); a != nil { // folding reports a bad locator
		e.input = &Input{e.Given.Pieces, m.Shared, a.owner.State}
	}
}

// MarshalJSON implements [json.Marshaler].
func (in *Input) MarshalJSON() ([]byte, error) {
	members, arrays := map[string]any{}, map[string][]json.RawMessage{}
	for _, piece := range in.pieces {
		values, err := in.valuesOf(piece)
		switch {
		case err != nil:
			return nil, err
		case piece.Field != "" || piece.Element:
			arrays[piece.Member] = append(arrays[piece.Member], values...)
			members[piece.Member] = arrays[piece.Member]
		case piece.Member == "":
			return values[0], nil
		default:
			members[piece.Member] = values[0]
		}
	}
	return codec.Encode(nil, members)
}

// Equal reports whether two inputs have the same JSON.
func (in *Input) Equal(other *Input) bool {
	x, _ := in.MarshalJSON()
	y, _ := other.MarshalJSON()
	return bytes.Equal(x, y)
}

func (in *Input) valuesOf(piece Piece) (values []json.RawMessage, err error) {
	if piece.Field == "" {
		if piece.Value == nil {
			piece.Value = (&Machine{Shared: in.shared}).shared(piece.Name)
		}
		if piece.Value == nil {
			return nil, fmt.Errorf("%w: a part of an input is missing", store.ErrCorrupt)
		}
		return []json.RawMessage{piece.Value}, nil
	}
	elements, err := in.state.Elements(piece.Field)
	if err != nil || piece.From < 0 || piece.From > piece.To || piece.To > len(elements) {
		return nil, fmt.Errorf("%w: an input has elements that the field %q lacks", store.ErrCorrupt, piece.Field)
	}
	for _, element := range elements[piece.From:piece.To] {
		values = append(values, element.Value)
	}
	return values, nil
}
