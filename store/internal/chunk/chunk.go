// Package chunk packs consecutive records into the rows of the SQL stores.
//
// A chunk's data is a big-endian CRC-32C, a format byte, and then each record
// as a varint length and its bytes. The CRC covers the first and last Seq, as
// big-endian 64-bit integers, and everything after itself.
package chunk

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/fermata/fermata/store"
)

const (
	format     = 1
	headerSize = crc32.Size + 1

	// These bound what must be fetched to read one record. A record over
	// maxBytes has a chunk to itself.
	maxBytes   = 64 << 10
	maxRecords = 1024
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Chunk holds the records First to Last.
type Chunk struct {
	First, Last int64
	Data        []byte
}

// Reach returns the highest Last that a chunk holding seq can have.
func Reach(seq int64) int64 {
	return min(seq, math.MaxInt64-maxRecords) + maxRecords
}

// Pack packs consecutive records.
func Pack(records []store.Record) []Chunk {
	var chunks []Chunk
	for len(records) > 0 {
		count, size := 1, len(records[0].Data)
		for count < min(len(records), maxRecords) && size+len(records[count].Data) <= maxBytes {
			size += len(records[count].Data)
			count++
		}
		chunks = append(chunks, pack(records[:count], size))
		records = records[count:]
	}
	return chunks
}

func pack(records []store.Record, size int) Chunk {
	data := make([]byte, headerSize, headerSize+size+len(records)*binary.MaxVarintLen32)
	data[crc32.Size] = format
	for _, record := range records {
		data = append(binary.AppendUvarint(data, uint64(len(record.Data))), record.Data...)
	}
	c := Chunk{First: records[0].Seq, Last: records[len(records)-1].Seq, Data: data}
	binary.BigEndian.PutUint32(data, c.checksum())
	return c
}

func (c Chunk) checksum() uint32 {
	var span [16]byte
	binary.BigEndian.PutUint64(span[:8], uint64(c.First))
	binary.BigEndian.PutUint64(span[8:], uint64(c.Last))
	return crc32.Update(crc32.Checksum(span[:], castagnoli), castagnoli, c.Data[crc32.Size:])
}

// Unpack appends to records those of the chunk with from <= Seq <= to. They
// share the chunk's data, and must follow the records already there.
func (c Chunk) Unpack(records []store.Record, from, to int64) ([]store.Record, error) {
	if len(c.Data) < headerSize || binary.BigEndian.Uint32(c.Data) != c.checksum() {
		return nil, damaged(c.First, c.Last, "fail their checksum")
	}
	if found := c.Data[crc32.Size]; found != format {
		return nil, fmt.Errorf("records %d to %d have format %d: %w", c.First, c.Last, found, store.ErrNewerFormat)
	}
	if n := len(records); n > 0 && records[n-1].Seq+1 != c.First {
		return nil, damaged(records[n-1].Seq+1, c.First-1, "are missing")
	}
	seq := c.First
	for rest := c.Data[headerSize:]; len(rest) > 0; seq++ {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(rest)-n) {
			return nil, damaged(c.First, c.Last, "are cut short")
		}
		end := n + int(size)
		if from <= seq && seq <= to {
			records = append(records, store.Record{Seq: seq, Data: rest[n:end:end]})
		}
		rest = rest[end:]
	}
	if seq-1 != c.Last {
		return nil, damaged(c.First, c.Last, "are miscounted")
	}
	return records, nil
}

func damaged(first, last int64, how string) error {
	return fmt.Errorf("%w: records %d to %d %s", store.ErrCorrupt, first, last, how)
}
