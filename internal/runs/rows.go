package runs

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/fermata/fermata/store"
)

// row is a run as SQL has it. This file alone makes and reads the columns that hold
// what users wrote: a run's request and progress, and the data of its events. With
// keys they are sealed, at places that package rekey must know too.
type row struct {
	id, thread, graph, owner, limitKey, state, gate string
	created, updated, due                           int64
	ended, started, temporary                       bool
	progress, request                               []byte
}

// rowOf leaves out the request of a run that is only being updated.
func (t *sqlTable) rowOf(run *Run, isNew bool) (row, error) {
	r := row{
		id: run.ID, thread: run.Thread, graph: run.Graph, owner: run.Owner, limitKey: run.LimitKey,
		state: string(run.State), gate: string(run.Gate),
		created: micros(run.Created), updated: micros(run.Updated), due: micros(run.Due),
		ended: run.State.Ended(), started: run.Attempt > 0, temporary: run.Temporary,
	}
	if isNew {
		r.request = t.keys.Seal(run.Request, "run request", run.ID)
	}
	progress, err := json.Marshal(run)
	r.progress = t.keys.Seal(progress, "run progress", run.ID)
	return r, err
}

// selected are the columns that scanRun reads, but for the request, which comes last.
const selected = "id, thread, graph, owner, limit_key, state, gate, created, updated, due, temporary, progress"

func (t *sqlTable) scanRun(source scanner) (*Run, error) {
	var r row
	err := source.Scan(&r.id, &r.thread, &r.graph, &r.owner, &r.limitKey, &r.state, &r.gate,
		&r.created, &r.updated, &r.due, &r.temporary, &r.progress, &r.request)
	if err != nil {
		return nil, err
	}
	if r.request, err = t.keys.Open(r.request, "run request", r.id); err == nil {
		r.progress, err = t.keys.Open(r.progress, "run progress", r.id)
	}
	if err != nil {
		return nil, fmt.Errorf("run %q: %w", r.id, err)
	}
	run := &Run{
		Spec:  Spec{ID: r.id, Thread: r.thread, Graph: r.graph, Owner: r.owner, LimitKey: r.limitKey, Temporary: r.temporary, Request: r.request},
		State: State(r.state), Gate: gate(r.gate), Created: instant(r.created), Updated: instant(r.updated), Due: instant(r.due),
	}
	if err := json.Unmarshal(r.progress, run); err != nil {
		return nil, fmt.Errorf("%w: run %q: %w", store.ErrCorrupt, r.id, err)
	}
	return run, nil
}

func (t *sqlTable) chunkData(c chunk) []byte {
	return t.keys.Seal(c.encode(), "run events", c.run, strconv.FormatInt(c.last(), 10))
}

func (t *sqlTable) chunkFrom(run string, last int64, data []byte) (chunk, error) {
	data, err := t.keys.Open(data, "run events", run, strconv.FormatInt(last, 10))
	if err != nil {
		return chunk{}, fmt.Errorf("events of run %q: %w", run, err)
	}
	return decodeChunk(run, last, data)
}

func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

func instant(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}
