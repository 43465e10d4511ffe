package journal

import (
	"context"
	"fmt"
	"slices"

	"github.com/fermata/fermata/store"
)

// Plant gives a new thread a whole journal and mailbox, in one commit. It first checks that
// the records fold, so that damaged ones never reach the store.
func (l *Lease) Plant(ctx context.Context, records []store.Record, letters []Letter, metadata store.Metadata) error {
	m := new(Machine)
	if len(records) > 0 {
		first := records[0].Seq
		for i, record := range records {
			if first < 1 || first > maxFirstSeq || record.Seq != first+int64(i) {
				return fmt.Errorf("%w: record %d is out of sequence", store.ErrCorrupt, record.Seq)
			}
		}
		reader := Reader{Store: loose{records: records}}
		err := reader.forward(ctx, first, first+int64(len(records))-1, func(after *Machine, _ *Action, _ *entry) bool {
			m = after
			return true
		})
		if err != nil {
			return err
		}
	}
	if err := m.Root.checkPending(); err != nil {
		return fmt.Errorf("%w: a write of the unfinished step: %w", store.ErrCorrupt, err)
	}
	_, rows := store.As[store.Mailbox](l.Store)
	batch, err := m.wholeBatch(rows && !m.Called())
	if err == nil && batch.Mail != nil {
		batch.Mail.Put, err = mailOf(letters)
	}
	if err != nil {
		return err
	}
	batch.Records, batch.Metadata = records, metadata
	return l.append(batch)
}

// checkPending tries the writes that folding has not yet had to apply.
func (f *Frame) checkPending() error {
	for i := range f.Tasks {
		for _, inner := range f.Tasks[i].Frames() {
			if err := inner.checkPending(); err != nil {
				return err
			}
		}
	}
	_, err := f.View()
	return err
}

// CheckEnds fails unless records reach from where folding can start up to head.
// A store notices a gap between two records, but not one at either end.
func CheckEnds(records []store.Record, head int64) error {
	if head == 0 {
		return nil
	}
	if len(records) == 0 || records[len(records)-1].Seq != head {
		return fmt.Errorf("%w: record %d is missing", store.ErrCorrupt, head)
	}
	if records[0].Seq == 1 {
		return nil
	}
	first, err := decode(records[0])
	if err == nil && first.Snapshot == nil {
		err = fmt.Errorf("%w: record %d is missing", store.ErrCorrupt, first.seq-1)
	}
	return err
}

// maxFirstSeq leaves the numbers room to grow while JSON readers hold them exactly.
const maxFirstSeq = 1 << 50

// loose serves records that are in no store yet. Only Read is ever called.
type loose struct {
	store.Store
	records []store.Record
}

func (s loose) Read(_ context.Context, _ string, from, to int64) ([]store.Record, error) {
	first, count := s.records[0].Seq, int64(len(s.records))
	return slices.Clip(s.records[min(max(from-first, 0), count):min(max(to-first+1, 0), count)]), nil
}
