package chunk

import (
	"maps"
	"slices"

	"github.com/fermata/fermata/store"
)

// Journal is one thread's chunks, inside a transaction.
type Journal interface {
	// Drop deletes the chunks that end before seq.
	Drop(seq int64) error
	// Take deletes and returns the first chunk that ends at or after seq.
	Take(seq int64) (Chunk, error)
	Insert(chunks []Chunk) error
}

// Compact applies a compaction that fits a journal starting at first. It
// repacks only the chunks that change.
func Compact(journal Journal, first int64, compaction store.Compaction) error {
	replacements := make(map[int64][]byte, len(compaction.Replace))
	for _, record := range compaction.Replace {
		replacements[record.Seq] = record.Data
	}
	touched := slices.Sorted(maps.Keys(replacements))
	if compaction.Before > first {
		if err := journal.Drop(compaction.Before); err != nil {
			return err
		}
		touched = slices.Insert(touched, 0, compaction.Before)
	}
	var done int64
	for _, seq := range touched {
		if seq <= done {
			continue
		}
		old, err := journal.Take(seq)
		if err != nil {
			return err
		}
		if old.First > seq {
			return damaged(seq, old.First-1, "are missing")
		}
		records, err := old.Unpack(nil, compaction.Before, old.Last)
		if err != nil {
			return err
		}
		for i, record := range records {
			if data, ok := replacements[record.Seq]; ok {
				records[i].Data = data
			}
		}
		if err := journal.Insert(Pack(records)); err != nil {
			return err
		}
		done = old.Last
	}
	return nil
}
