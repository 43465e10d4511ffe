package core

import (
	"bytes"
	"encoding/json"
	"slices"
	"sort"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
)

// conversation remembers the last conversation that was converted for clients.
// The states of one thread differ little, so only the messages after the first
// difference need converting again. The zero value is ready to use.
type conversation struct {
	stored, shown []byte
	// ends holds where each message ends in stored and in shown.
	ends [][2]int
}

// show returns [chat.EncodeHistory] of a value, which the caller must not change afterwards.
func (c *conversation) show(stored json.RawMessage) json.RawMessage {
	if !bytes.HasPrefix(stored, []byte("[{")) {
		return chat.EncodeHistory(stored)
	}
	same := commonPrefix(c.stored, stored)
	ends := c.ends[:sort.Search(len(c.ends), func(i int) bool { return c.ends[i][0] > same })]
	from, shown := 1, append(make([]byte, 0, len(c.shown)+1024), '[')
	if len(ends) > 0 {
		last := ends[len(ends)-1]
		from, shown = last[0], append(shown, c.shown[1:last[1]]...)
	}
	for {
		start := len(stored) - len(bytes.TrimLeft(stored[from:], ", \t\r\n"))
		if stored[start] == ']' {
			break
		}
		from = start + valueLength(stored[start:])
		messages := chat.Messages(slices.Concat([]byte("["), stored[start:from], []byte("]")))
		if len(messages) != 1 {
			*c = conversation{}
			return stored
		}
		if len(ends) > 0 {
			shown = append(shown, ',')
		}
		shown = append(shown, wire.Raw(messages[0])...)
		ends = append(ends, [2]int{from, len(shown)})
	}
	*c = conversation{stored: stored, shown: append(shown, ']'), ends: ends}
	return c.shown
}

// valueLength returns the length of the JSON value that a text starts with, or 0.
func valueLength(text []byte) int {
	var value json.RawMessage
	_ = json.NewDecoder(bytes.NewReader(text)).Decode(&value) // which then stays empty
	return len(value)
}

// commonPrefix returns the number of bytes that two texts begin with alike.
func commonPrefix(a, b []byte) (n int) {
	const block = 256
	limit := min(len(a), len(b))
	for n+block <= limit && bytes.Equal(a[n:n+block], b[n:n+block]) {
		n += block
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// commonSuffix returns the number of bytes that two texts end with alike.
func commonSuffix(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
