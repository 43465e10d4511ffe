package journal

import (
	"encoding/json"
	"strconv"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/plan"
)

// Append appends the record's JSON to dst. The fields that every step writes are
// encoded by hand, which is several times faster than encoding/json.
func (r *Record) Append(dst []byte) ([]byte, error) {
	dst = appendInt(dst, `{"v":`, r.format())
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
	if r.Deferred == nil && r.Arrivals == nil && r.usual() {
		return r.appendUsual(dst)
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

// appendUsual ends a record with the extras that most turns have. That spares
// encoding/json its walk through all the others.
func (e *Extra) appendUsual(dst []byte) (_ []byte, err error) {
	if e.Run != nil {
		dst, err = codec.Encode(append(dst, `,"run":`...), e.Run)
	}
	dst = appendText(dst, `,"nonce":`, e.Nonce)
	if len(e.Notes) > 0 && err == nil {
		dst, err = codec.Encode(append(dst, `,"notes":`...), e.Notes)
	}
	if e.Given != nil && err == nil {
		dst, err = codec.Encode(append(dst, `,"given":`...), e.Given)
	}
	return append(dst, '}'), err
}

// usual reports whether appendUsual would leave nothing out.
func (e *Extra) usual() bool {
	return e.From == 0 && e.Enter == nil && e.Rewrite == nil && e.Question == nil &&
		e.Error == "" && e.Exit == nil && e.Waiting == nil && e.Reused == nil && e.Handling == nil && e.Memory == nil && e.Snapshot == nil &&
		e.Wait == nil && e.Won == 0 && e.Lost == nil && !e.Raced && e.Woken == 0 && e.Taken == nil && e.Aside == nil && e.By == "" &&
		e.Senders == nil && e.Unwind == nil && e.Decisions == nil
}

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
