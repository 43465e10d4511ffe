package journal

import (
	"encoding/json"
	"fmt"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/store"
)

// entry is a record with its place in the journal.
type entry struct {
	Record
	seq  int64
	size int
	// reused are the calls that Reused names, found before the record drops them.
	reused []*Action
	// answered is the question that it closes, likewise.
	answered *Question
	input    *Input
}

func decode(stored store.Record) (*entry, error) {
	return decodeInto(new(entry), stored, nil)
}

// decodeInto overwrites e and returns it. The scanner may be nil.
func decodeInto(e *entry, stored store.Record, scanner *codec.Scanner) (*entry, error) {
	*e = entry{seq: stored.Seq, size: len(stored.Data)}
	var err error
	if !scanner.Scan(stored.Data, &e.Record) {
		err = json.Unmarshal(stored.Data, &e.Record)
	}
	switch {
	case e.Format > Format:
		return nil, fmt.Errorf("record %d has format %d, and this release reads %d: %w", e.seq, e.Format, Format, store.ErrNewerFormat)
	case e.Format >= 1 && e.Kind != "" && !e.Kind.known():
		return nil, fmt.Errorf("record %d is of the kind %.40q, which this release does not know: %w", e.seq, e.Kind, store.ErrNewerFormat)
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
