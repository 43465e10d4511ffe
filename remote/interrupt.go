package remote

import (
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/wire"
)

// questions are open questions as a server sends them.
type questions []wire.Interrupt

func (open questions) local() (local []fermata.Interrupt) {
	for _, q := range open {
		interrupt := fermata.Interrupt{ID: q.ID, Question: q.Value, Schema: q.Schema, Deadline: q.Deadline, Default: q.Default, Rejected: q.Rejected}
		for i, node := range q.Path {
			hop := fermata.Hop{Node: node}
			if i < len(q.NS) {
				hop.Task = q.NS[i][strings.LastIndexByte(q.NS[i], ':')+1:]
			}
			interrupt.Path = append(interrupt.Path, hop)
		}
		local = append(local, interrupt)
	}
	return local
}

// UnmarshalJSON reads a thread as a server sends it.
func (t *Thread) UnmarshalJSON(data []byte) error {
	type plain Thread
	sent := struct {
		*plain
		ByTask map[string]questions `json:"interrupts"`
	}{plain: (*plain)(t)}
	err := codec.Unmarshal(data, &sent)
	t.Interrupts = nil
	for _, task := range slices.Sorted(maps.Keys(sent.ByTask)) {
		t.Interrupts = append(t.Interrupts, sent.ByTask[task].local()...)
	}
	return err
}

// UnmarshalJSON reads a task as a server sends it.
func (t *Task) UnmarshalJSON(data []byte) error {
	type plain Task
	sent := struct {
		*plain
		Open questions `json:"interrupts"`
	}{plain: (*plain)(t)}
	err := codec.Unmarshal(data, &sent)
	t.Interrupts = sent.Open.local()
	return err
}
