package core

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"unicode/utf8"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// A stream mode such as "values" sends the whole state after every step. Logging
// that would cost the thread's size each time, whether or not anybody reads it. So
// an event with a large state is logged packed: each field as its difference from
// the packed event before, or from a checkpoint that the thread had before the run.
// A [Follower] unpacks it.

const (
	// packedMark begins the name of a packed event in the log.
	packedMark = "~"
	// packFrom is the size from which a state is worth packing.
	packFrom = 8 << 10
)

// packed is the data of a packed event.
type packed struct {
	// Thread and Root, the run's graph, say how to show the state. Graph is whose state it is.
	Thread string `json:"thread"`
	Root   string `json:"root"`
	Graph  string `json:"graph"`

	// Number counts the attempt's packed events from 1. One that is Fresh builds on
	// the checkpoint Base, or on nothing if that is 0; any other, on the one before it.
	Number int                  `json:"number"`
	Fresh  bool                 `json:"fresh,omitempty"`
	Base   fermata.CheckpointID `json:"base,omitempty"`

	Fields map[string]splice `json:"fields"`
	// Before and After are the event's JSON on either side of the state's members.
	Before string `json:"before"`
	After  string `json:"after"`
}

// splice makes a field's JSON from its earlier one, by replacing the middle.
type splice struct {
	// Head and Tail are how many bytes to keep at either end.
	Head int    `json:"head,omitempty"`
	Tail int    `json:"tail,omitempty"`
	Text string `json:"text,omitempty"`
	// Sum is the CRC-32 of the result, so that a wrong base is never shown.
	Sum uint32 `json:"sum"`
}

func spliceOf(old, value []byte) splice {
	head := commonPrefix(old, value)
	for head < len(value) && head > 0 && !utf8.RuneStart(value[head]) {
		head--
	}
	end := len(value) - commonSuffix(old[head:], value[head:])
	for end < len(value) && !utf8.RuneStart(value[end]) {
		end++
	}
	return splice{Head: head, Tail: len(value) - end, Text: string(value[head:end]), Sum: crc32.ChecksumIEEE(value)}
}

func (s splice) apply(old []byte) (value []byte, ok bool) {
	if s.Head+s.Tail > len(old) {
		return nil, false
	}
	value = slices.Concat(old[:s.Head], []byte(s.Text), old[len(old)-s.Tail:])
	return value, crc32.ChecksumIEEE(value) == s.Sum
}

// lastStates holds, by graph, the state in the last packed event. A writer and its readers keep the same.
type lastStates map[string]fermata.Values

// of returns what a field is spliced from. A subgraph's first state is much like the root's.
func (l lastStates) of(p *packed, field string) []byte {
	if value, ok := l[p.Graph][field]; ok {
		return value
	}
	return l[p.Root][field]
}

// packer packs the states of one attempt.
type packer struct {
	// base returns a checkpoint that the thread had before the run, or the zero one.
	base func() fermata.Checkpoint
	// span is how many bytes of log may follow a fresh event before another is due.
	// The log drops its oldest events, and what is left must still be readable.
	span int

	last   lastStates
	number int
	// freshAt is the length of the log after the last fresh event.
	freshAt int
}

// pack fills in the state of an event that follows so many bytes of log.
func (k *packer) pack(p *packed, state fermata.Values, logged int) {
	if k.last == nil || logged-k.freshAt > k.span {
		base := k.base()
		p.Fresh, p.Base, k.last = true, base.ID, lastStates{p.Root: base.Values()}
	}
	k.number++
	p.Number, p.Fields = k.number, make(map[string]splice, len(state))
	for field, value := range state {
		p.Fields[field] = spliceOf(k.last.of(p, field), value)
	}
	k.last[p.Graph] = state
}

// unpacker undoes a [packer].
type unpacker struct {
	service *Service
	view    View
	last    lastStates
	number  int
}

// errNoBase means that the packed event before one has not been read.
var errNoBase = errors.New("a packed event lacks its base")

// state returns the state in the next packed event.
func (u *unpacker) state(ctx context.Context, p *packed) (fermata.Values, error) {
	if p.Fresh {
		if err := u.start(ctx, p); err != nil {
			return nil, err
		}
	} else if u.last == nil || p.Number != u.number+1 {
		return nil, errNoBase
	}
	state := make(fermata.Values, len(p.Fields))
	for field, splice := range p.Fields {
		value, ok := splice.apply(u.last.of(p, field))
		if !ok { // the thread has been replaced by another with its ID
			return nil, queue.ErrEventsExpired
		}
		state[field] = value
	}
	u.last[p.Graph], u.number = state, p.Number
	return state, nil
}

func (u *unpacker) start(ctx context.Context, p *packed) error {
	if u.view.Reader == nil {
		u.view = u.service.view(u.service.Graphs[p.Root], p.Thread)
	}
	u.last = lastStates{}
	if p.Base == 0 {
		return nil
	}
	base, err := fermata.Inspect(u.service.Store, p.Thread).StateAt(ctx, p.Base)
	if errors.Is(err, store.ErrNotFound) { // it was pruned
		return queue.ErrEventsExpired
	}
	u.last[p.Root] = base.Checkpoint.Values()
	return err
}

// event returns a packed event's data as clients see it.
func (u *unpacker) event(p *packed, state fermata.Values) []byte {
	object := wire.Raw(u.view.Show(p.Graph, state))
	return slices.Concat([]byte(p.Before), object[1:len(object)-1], []byte(p.After))
}
