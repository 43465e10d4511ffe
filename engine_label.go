package fermata

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/store"
)

// Labels are entries of a thread's metadata that the root graph computes from its state.

// Together these keep a graph's labels within what one write of metadata may hold.
const (
	maxLabels     = 32
	maxLabelBytes = 1 << 10
)

type label struct {
	name  string
	value func(state any) any
}

func (c *compiler) addLabels(labels []label) {
	if len(labels) > maxLabels {
		c.problemf("there are %d labels, and the most is %d", len(labels), maxLabels)
	}
	for _, l := range labels {
		// State comes from users, and must not choose a thread's owner, parent or graph.
		reserved := strings.HasPrefix(l.name, "fermata:") || strings.HasPrefix(l.name, "fermata.") || l.name == "graph_id" || l.name == "assistant_id"
		switch err := (store.Metadata{l.name: nil}).Validate(); {
		case err != nil:
			c.problemf("label %.40q: %w", l.name, err)
		case reserved:
			c.problemf("the label %q is kept for Fermata's own use; choose another name", l.name)
		case slices.ContainsFunc(c.labels, func(other label) bool { return other.name == l.name }):
			c.problemf("there are two labels called %q", l.name)
		}
		c.labels = append(c.labels, l)
	}
}

// labelling is what a run knows of its thread's labels.
type labelling struct {
	// written is the thread's metadata as the run last left it. It is nil until the first look.
	written store.Metadata
	// err is the first failure to compute one, which stops no work.
	err error
}

// relabel has the labels that have changed written with the next commit. No task of
// the root graph may be running.
func (r *run) relabel() {
	p := r.thread.program
	if len(p.labels) == 0 || r.lease == nil {
		return
	}
	if r.labels.written == nil {
		r.labels.written = store.Metadata{}
		maps.Copy(r.labels.written, r.lease.Info.Metadata)
		maps.Copy(r.labels.written, r.options.Metadata)
	}
	typed, _, err := shownTyped(p, &r.log.Machine.Root)
	if err != nil { // the verb reports a state that does not decode
		return
	}
	changed := store.Metadata{}
	for _, l := range p.labels {
		value, err := l.of(p.schema.Copy(typed))
		r.labels.err = cmp.Or(r.labels.err, err)
		if !bytes.Equal(value, r.labels.written[l.name]) {
			changed[l.name], r.labels.written[l.name] = value, value
		}
	}
	r.log.Label(changed)
}

// of returns a label's JSON, or nil if the thread is to have none.
func (l label) of(state any) (value json.RawMessage, err error) {
	err = protect(func() (err error) {
		if value, err = codec.Marshal(l.value(state)); err != nil {
			return misuse("its value is not JSON: %w", err)
		}
		if len(value) > maxLabelBytes {
			return misuse("its value has %d bytes, and the most is %d", len(value), maxLabelBytes)
		}
		if err := (store.Metadata{l.name: value}).Validate(); err != nil {
			return misuse("%w", err)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("label %q: %w", l.name, err)
	}
	if string(value) == "null" {
		return nil, nil
	}
	return value, nil
}
