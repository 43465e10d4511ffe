package journal

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/delta"
	"github.com/fermata/fermata/internal/plan"
	"github.com/fermata/fermata/store"
)

// Append appends the record's JSON to dst. The fields that every step writes are
// encoded by hand, which is several times faster than encoding/json.
func (r *Record) Append(dst []byte) ([]byte, error) {
	dst = appendInt(dst, `{"v":`, Format)
	dst = appendText(dst, `,"t":`, string(r.Kind))
	dst = appendText(dst, `,"at":`, r.At)
	dst = appendInt(dst, `,"ts":`, r.Time)
	dst = appendOps(dst, `,"ops":`, r.Ops)
	dst = appendText(dst, `,"source":`, string(r.Source))
	dst = appendOps(dst, `,"merged":`, r.Merged)
	dst = appendTasks(dst, `,"next":`, r.Tasks)
	dst = appendText(dst, `,"outcome":`, string(r.Outcome))
	dst = appendInt(dst, `,"took":`, r.Took)
	dst = appendTasks(dst, `,"chose":`, r.Chose)
	dst = appendRaw(dst, `,"value":`, r.Value)
	if r.Deferred == nil && r.Arrivals == nil && r.Extra.empty() {
		return append(dst, '}'), nil
	}
	brace := len(dst)
	dst, err := codec.Encode(dst, struct {
		plan.Backlog
		Extra
	}{r.Backlog, r.Extra})
	if err != nil {
		return nil, err
	}
	if len(dst) == brace+len("{}") {
		return append(dst[:brace], '}'), nil
	}
	dst[brace] = ',' // splices the two objects into one
	return dst, nil
}

func (e *Extra) empty() bool { return reflect.ValueOf(e).Elem().IsZero() }

func appendInt(dst []byte, name string, n int64) []byte {
	if n == 0 {
		return dst
	}
	return strconv.AppendInt(append(dst, name...), n, 10)
}

func appendText(dst []byte, name, text string) []byte {
	if text == "" {
		return dst
	}
	return codec.AppendString(append(dst, name...), text)
}

func appendRaw(dst []byte, name string, value json.RawMessage) []byte {
	if len(value) == 0 {
		return dst
	}
	return append(append(dst, name...), value...)
}

func appendOps(dst []byte, name string, ops []delta.Op) []byte {
	return appendList(dst, name, ops, func(dst []byte, op *delta.Op) []byte {
		dst = appendText(dst, `{"f":`, op.Field)
		dst = appendText(dst, `,"op":`, string(op.Kind))
		dst = appendText(dst, `,"k":`, op.Key)
		return appendRaw(dst, `,"v":`, op.Value)
	})
}

func appendTasks(dst []byte, name string, tasks []plan.Task) []byte {
	return appendList(dst, name, tasks, func(dst []byte, task *plan.Task) []byte {
		return appendRaw(appendText(dst, `{"node":`, task.Node), `,"item":`, task.Item)
	})
}

// appendList appends an array of objects, each left open by appendItem.
func appendList[T any](dst []byte, name string, items []T, appendItem func([]byte, *T) []byte) []byte {
	if len(items) == 0 {
		return dst
	}
	dst = append(append(dst, name...), '[')
	for i := range items {
		dst = append(appendItem(dst, &items[i]), '}', ',')
	}
	dst[len(dst)-1] = ']'
	return dst
}

// entry is a record with its place in the journal.
type entry struct {
	Record
	seq  int64
	size int
}

func decode(stored store.Record) (*entry, error) {
	e := &entry{seq: stored.Seq, size: len(stored.Data)}
	err := json.Unmarshal(stored.Data, &e.Record)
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
