package journal

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/store"
)

// entry is a record with its place in the journal.
type entry struct {
	Record
	seq  int64
	size int
}

func decode(stored store.Record) (*entry, error) {
	e := &entry{seq: stored.Seq, size: len(stored.Data)}
	var err error
	if !e.scan(stored.Data) {
		e.Record = Record{}
		err = json.Unmarshal(stored.Data, &e.Record)
	}
	switch {
	case e.Format > Format:
		return nil, fmt.Errorf("record %d has format %d, and this release reads %d: %w", e.seq, e.Format, Format, store.ErrNewerFormat)
	case err != nil:
		return nil, damaged(e.seq, err)
	case e.Format < 1:
		return nil, fmt.Errorf("%w: record %d has no format version", store.ErrCorrupt, e.seq)
	case e.jumps() && (e.From < 0 || e.From >= e.seq):
		return nil, fmt.Errorf("%w: record %d goes back to %d", store.ErrCorrupt, e.seq, e.From)
	}
	return e, nil
}

func damaged(seq int64, cause error) error {
	return fmt.Errorf("%w: record %d: %w", store.ErrCorrupt, seq, cause)
}

// scan is a short cut for records that are laid out exactly as [Record.Append]
// writes them, and is several times faster than encoding/json. It returns false
// for anything else, which is then left to that.
func (r *Record) scan(data []byte) bool {
	s := scanner{rest: data}
	if r.Format = int(s.number(`{"v":`)); r.Format == 0 {
		return false
	}
	r.Kind = Kind(s.text(`,"t":`))
	r.At = s.text(`,"at":`)
	r.Time = s.number(`,"ts":`)
	r.Ops = s.ops(`,"ops":[`)
	r.Source = Source(s.text(`,"source":`))
	r.Merged = s.ops(`,"merged":[`)
	r.Tasks = s.tasks(`,"next":[`)
	r.Outcome = Outcome(s.text(`,"outcome":`))
	r.Took = s.number(`,"took":`)
	r.Chose = s.tasks(`,"chose":[`)
	r.Value = s.value(`,"value":`)
	if s.failed || !s.skip(`,"`) {
		return !s.failed && string(s.rest) == "}"
	}
	return json.Unmarshal(append([]byte(`{"`), s.rest...), r) == nil
}

// scanner's methods read a member if the input goes on with its name, and
// otherwise return the zero value.
type scanner struct {
	rest   []byte
	failed bool
}

func (s *scanner) skip(prefix string) bool {
	if len(s.rest) < len(prefix) || string(s.rest[:len(prefix)]) != prefix {
		return false
	}
	s.rest = s.rest[len(prefix):]
	return true
}

func (s *scanner) number(name string) (n int64) {
	const maxDigits = 18
	if !s.skip(name) {
		return 0
	}
	digits := 0
	for ; digits < min(len(s.rest), maxDigits) && '0' <= s.rest[digits] && s.rest[digits] <= '9'; digits++ {
		n = n*10 + int64(s.rest[digits]-'0')
	}
	s.failed = s.failed || digits == 0 || s.rest[0] == '0'
	s.rest = s.rest[digits:]
	return n
}

func (s *scanner) text(name string) (text string) {
	if !s.skip(name) {
		return ""
	}
	quoted := s.token()
	plain := len(quoted) >= 2 && quoted[0] == '"' && bytes.IndexByte(quoted[1:], '"') == len(quoted)-2
	for _, c := range quoted {
		plain = plain && c >= ' ' && c <= '~' && c != '\\'
	}
	if plain {
		return string(quoted[1 : len(quoted)-1])
	}
	decoded := new(string) // apart from text, which would otherwise escape to the heap
	s.failed = s.failed || json.Unmarshal(quoted, decoded) != nil
	return *decoded
}

// value copies what it returns, so that a state never pins a store's buffers.
func (s *scanner) value(name string) json.RawMessage {
	if !s.skip(name) {
		return nil
	}
	value := s.token()
	s.failed = s.failed || !json.Valid(value)
	return bytes.Clone(bytes.TrimSpace(value))
}

// token takes everything up to the comma or bracket that ends a value.
func (s *scanner) token() (token []byte) {
	depth, quoted := 0, false
	for i := 0; i < len(s.rest); i++ {
		switch c := s.rest[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}' || c == ']'):
			token, s.rest = s.rest[:i], s.rest[i:]
			return token
		case c == '}' || c == ']':
			depth--
		}
	}
	s.failed = true
	return nil
}

func (s *scanner) ops(name string) (ops []delta.Op) {
	for more := s.skip(name); more; more = s.nextItem() {
		s.failed = s.failed || !bytes.HasPrefix(s.rest, []byte(`{"f":`))
		ops = append(ops, delta.Op{Field: s.text(`{"f":`), Kind: delta.Kind(s.text(`,"op":`)), Key: s.text(`,"k":`), Value: s.value(`,"v":`)})
	}
	return ops
}

func (s *scanner) tasks(name string) (tasks []plan.Task) {
	for more := s.skip(name); more; more = s.nextItem() {
		s.failed = s.failed || !bytes.HasPrefix(s.rest, []byte(`{"node":`))
		tasks = append(tasks, plan.Task{Node: s.text(`{"node":`), Item: s.value(`,"item":`)})
	}
	return tasks
}

// nextItem closes an object in an array, and reports whether another follows.
func (s *scanner) nextItem() bool {
	if s.failed || s.skip("}]") {
		return false
	}
	s.failed = !s.skip("},")
	return !s.failed
}
