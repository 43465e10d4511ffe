package chunk

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/fermata/fermata/store"
)

func sample() Chunk {
	return Pack([]store.Record{{Seq: 7, Data: []byte("ab")}, {Seq: 8}})[0]
}

func sealed(c Chunk) Chunk {
	binary.BigEndian.PutUint32(c.Data, c.checksum())
	return c
}

func TestStoredFormIsFixed(t *testing.T) {
	if got := hex.EncodeToString(sample().Data); got != "a46b14db0102616200" {
		t.Errorf("got %s", got)
	}
}

func TestChunksAreBounded(t *testing.T) {
	var records, got []store.Record
	for i, size := range slices.Concat(make([]int, 3000), []int{maxBytes + 1}, slices.Repeat([]int{5000}, 40)) {
		records = append(records, store.Record{Seq: int64(i + 1), Data: bytes.Repeat([]byte{byte(i)}, size)})
	}
	for _, c := range Pack(records) {
		if c.Last > Reach(c.First) || c.First < c.Last && len(c.Data) > maxBytes+3*maxRecords {
			t.Errorf("records %d to %d take %d bytes", c.First, c.Last, len(c.Data))
		}
		var err error
		if got, err = c.Unpack(got, 0, math.MaxInt64); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.EqualFunc(got, records, func(a, b store.Record) bool { return a.Seq == b.Seq && bytes.Equal(a.Data, b.Data) }) {
		t.Error("the records changed")
	}
}

func TestEveryFlippedBitIsFound(t *testing.T) {
	for bit := range 8 * len(sample().Data) {
		c := sample()
		c.Data[bit/8] ^= 1 << (bit % 8)
		if _, err := c.Unpack(nil, 7, 8); !errors.Is(err, store.ErrCorrupt) {
			t.Errorf("bit %d: got %v", bit, err)
		}
	}
}

func TestLaterFormatIsNotDamage(t *testing.T) {
	c := sample()
	c.Data[crc32.Size]++
	if _, err := sealed(c).Unpack(nil, 7, 8); !errors.Is(err, store.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(sample().Data[headerSize:], uint8(2))
	f.Add(bytes.Repeat([]byte{0xff}, 11), uint8(1))
	f.Fuzz(func(t *testing.T, body []byte, count uint8) {
		c := sealed(Chunk{First: 1, Last: int64(count), Data: append([]byte{0, 0, 0, 0, format}, body...)})
		records, err := c.Unpack(nil, 0, math.MaxInt64)
		if !errors.Is(err, store.ErrCorrupt) && len(records) != int(count) {
			t.Errorf("got %d of %d records: %v", len(records), count, err)
		}
	})
}
