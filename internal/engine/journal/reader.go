package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/store"
)

// Reader reads one thread's journal. It takes no lease.
type Reader struct {
	Store  store.Store
	Thread string
}

// errPruned means that the record that was asked for is not in the journal.
var errPruned = errors.New("no such record")

// Head returns the machine after the last record of the thread as described.
func (r Reader) Head(ctx context.Context, thread store.Thread) (*Machine, error) {
	if m, err := r.loadForward(ctx, thread); m != nil || err != nil {
		return m, err
	}
	m, err := r.load(ctx, thread.Head, thread.Snapshot)
	if errors.Is(err, errPruned) {
		return nil, fmt.Errorf("%w: record %d is missing", store.ErrCorrupt, thread.Head)
	}
	return m, err
}

// loadForward folds each record as it is read, from where the summary says to
// start, and so holds no more than two pages of them. If that does not lead to the
// head it returns nil, and reading backwards must find the origin or the damage.
func (r Reader) loadForward(ctx context.Context, thread store.Thread) (last *Machine, err error) {
	const maxRecords = 1 << 22 // a damaged summary must not have us page through a void
	if thread.Snapshot <= 0 || thread.Head-thread.Snapshot > maxRecords {
		return nil, nil
	}
	err = r.forward(ctx, thread.Snapshot, thread.Head, func(m *Machine, _ *Action, e *entry) bool {
		if e.seq == thread.Head {
			last = m
		}
		return true
	})
	if errors.Is(err, store.ErrCorrupt) {
		return nil, nil
	}
	return last, err
}

// Checkpoint returns the machine as of a checkpoint, and the frame that made it.
func (r Reader) Checkpoint(ctx context.Context, id int64) (*Machine, *Frame, error) {
	m, err := r.load(ctx, id, 0)
	if err == nil {
		if f := m.Root.find(id); f != nil {
			return m, f, nil
		}
	} else if !errors.Is(err, errPruned) {
		return nil, nil, err
	}
	return nil, nil, fmt.Errorf("checkpoint %d: %w", id, store.ErrNotFound)
}

func (f *Frame) find(checkpoint int64) *Frame {
	if f.Checkpoint.ID == checkpoint && checkpoint > 0 {
		return f
	}
	for i := range f.Tasks {
		for _, inner := range f.Tasks[i].Frames() {
			if found := inner.find(checkpoint); found != nil {
				return found
			}
		}
	}
	return nil
}

// load returns the machine after a record. If origin is not 0, it is known to be
// the last record from which folding can start.
func (r Reader) load(ctx context.Context, seq, origin int64) (*Machine, error) {
	lineage, err := r.lineage(ctx, seq, origin)
	if err != nil {
		return nil, err
	}
	m := new(Machine)
	for _, e := range slices.Concat(lineage...) {
		if _, err := m.fold(e); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// lineage returns the records that build the machine after seq, oldest first, in
// stretches that each begin at an origin.
func (r Reader) lineage(ctx context.Context, seq, origin int64) (stretches [][]*entry, err error) {
	for seq > 0 {
		stretch, err := r.stretch(ctx, seq, origin)
		if errors.Is(err, errPruned) && len(stretches) > 0 {
			return nil, fmt.Errorf("%w: record %d is missing", store.ErrCorrupt, seq)
		} else if err != nil {
			return nil, err
		}
		stretches = append(stretches, stretch)
		if first := stretch[0]; first.Snapshot != nil || !first.jumps() {
			break
		}
		seq, origin = stretch[0].From, 0
	}
	slices.Reverse(stretches)
	return stretches, nil
}

// stretch returns the records from the nearest origin up to last. With no hint of
// where that is, it reads backwards in ever larger windows.
func (r Reader) stretch(ctx context.Context, last, origin int64) ([]*entry, error) {
	var entries []*entry
	window := int64(128)
	if origin > 0 && origin <= last {
		window = last - origin + 1
	}
	for want := last; ; window *= 2 {
		from := max(want-window+1, 1)
		records, err := r.Store.Read(ctx, r.Thread, from, want)
		if err != nil {
			return nil, err
		}
		for _, record := range slices.Backward(records) {
			if record.Seq != want {
				break
			}
			e, err := decode(record)
			if err != nil {
				return nil, err
			}
			if entries = append(entries, e); e.isOrigin() || e.seq == 1 {
				slices.Reverse(entries)
				return entries, nil
			}
			want--
		}
		switch {
		case want == last:
			return nil, errPruned
		case want >= from:
			return nil, fmt.Errorf("%w: record %d is missing", store.ErrCorrupt, want)
		}
	}
}

// fold applies a record that was read back, and returns the action at its At.
func (m *Machine) fold(e *entry) (*Action, error) {
	if e.Snapshot != nil {
		*m = *e.Snapshot
		m.head, m.lightest = e.seq, snapshotGain*e.size
		if err := m.Root.relink(nil); err != nil {
			return nil, damaged(e.seq, err)
		}
	}
	m.weight += e.size
	if e.isOrigin() || e.seq == 1 {
		m.origin = e.seq
	}
	a, err := m.locate(e.At)
	if err == nil && e.Snapshot == nil {
		err = m.apply(e.seq, a, &e.Record)
	}
	if err != nil {
		return nil, damaged(e.seq, err)
	}
	return a, nil
}

// FindRun reports whether a run has written to the thread, and whether the last
// verb to run nodes, from that run on, met a breakpoint.
func (r Reader) FindRun(ctx context.Context, id string, head int64) (began, held bool, err error) {
	const page = 512
	lastVerb := true
	for to := head; to > 0; to -= page {
		records, err := r.Store.Read(ctx, r.Thread, max(to-page+1, 1), to)
		if err != nil || len(records) == 0 {
			return false, false, err
		}
		for _, record := range slices.Backward(records) {
			e, err := decode(record)
			switch {
			case err != nil:
				return false, false, err
			case e.Kind == KindBreak && lastVerb:
				held = true
			case e.Run != nil && e.Run.ID == id:
				return true, held, nil
			case e.Run != nil && e.Run.Verb != VerbEdit:
				lastVerb = false
			}
		}
	}
	return false, false, nil
}

// forward folds the journal in the order written, over every branch, and
// calls visit after each record until that returns false. The entry is reused.
func (r Reader) forward(ctx context.Context, first, head int64, visit func(*Machine, *Action, *entry) bool) error {
	var m *Machine
	reused, scanner := new(entry), new(codec.Scanner)
	for records, err := range r.pages(ctx, first, head) {
		if err != nil {
			return err
		}
		for _, record := range records {
			e, err := decodeInto(reused, record, scanner)
			if err != nil {
				return err
			}
			if m, err = r.before(ctx, m, e); err != nil {
				return err
			}
			e.findReused(m)
			e.findAnswered(m)
			e.findInput(m)
			a, err := m.fold(e)
			if err != nil || !visit(m, a, e) {
				return err
			}
		}
	}
	return nil
}

// before returns the machine that e applies to, given the one after the record
// read before it, if any.
func (r Reader) before(ctx context.Context, m *Machine, e *entry) (*Machine, error) {
	switch {
	case e.Snapshot != nil || e.seq == 1:
		return new(Machine), nil
	case e.jumps():
		return r.Head(ctx, store.Thread{Head: e.From})
	case m == nil || m.head != e.seq-1:
		return nil, fmt.Errorf("%w: record %d is missing", store.ErrCorrupt, e.seq-1)
	default:
		return m, nil
	}
}
