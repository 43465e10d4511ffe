package chunk

import (
	"fmt"
	"strconv"

	"github.com/fermata/fermata/internal/seal"
	"github.com/fermata/fermata/store"
)

// Sealer stands between one thread's chunks and its rows, which are encrypted if there are keys.
type Sealer struct {
	Keys   *seal.Keyring
	Thread string
}

// Seal turns chunks into rows, in place.
func (s Sealer) Seal(chunks []Chunk) []Chunk {
	if s.Keys != nil {
		for i, c := range chunks {
			chunks[i].Data = s.Keys.Seal(c.Data, s.place(c)...)
		}
	}
	return chunks
}

// Open turns a row into a chunk.
func (s Sealer) Open(c Chunk) (_ Chunk, err error) {
	if !seal.Sealed(c.Data) {
		return c, nil
	}
	if c.Data, err = s.Keys.Open(c.Data, s.place(c)...); err != nil {
		return c, fmt.Errorf("records %d to %d: %w", c.First, c.Last, err)
	}
	return c, nil
}

// Unpack is [Chunk.Unpack] for a row.
func (s Sealer) Unpack(row Chunk, records []store.Record, from, to int64) ([]store.Record, error) {
	c, err := s.Open(row)
	if err != nil {
		return nil, err
	}
	return c.Unpack(records, from, to)
}

func (s Sealer) place(c Chunk) []string {
	return []string{"chunk", s.Thread, strconv.FormatInt(c.Last, 10)}
}
