package journal

import (
	"context"

	"github.com/fermata/fermata/store"
)

// Prune drops what came before the newest few checkpoints of the root graph. The
// oldest record that stays gets a snapshot, and so does each one that goes back
// past it, so everything that remains still reads as it did.
func (l *Lease) Prune(ctx context.Context, keep int) error {
	var oldest int64
	for moment, err := range l.History(ctx, l.Info.Head, Scope{AllBranches: true}) {
		if err != nil {
			return err
		}
		oldest = moment.ID
		if keep--; keep == 0 {
			break
		}
	}
	if keep > 0 {
		return nil
	}
	records, err := l.Store.Read(ctx, l.Thread, oldest, l.Info.Head)
	if err != nil {
		return err
	}
	// The summary stays as it is: reading from too early a record finds the same snapshot.
	compaction := store.Compaction{Before: oldest}
	for _, record := range records {
		e, err := decode(record)
		if err != nil {
			return err
		}
		if e.seq == oldest {
			if e.Decisions, err = l.decisionsToKeep(ctx, oldest); err != nil {
				return err
			}
		} else if !e.jumps() || e.From >= oldest || e.Snapshot != nil {
			continue
		}
		if record.Data, err = l.withSnapshot(ctx, e); err != nil {
			return err
		}
		compaction.Replace = append(compaction.Replace, record)
	}
	return l.Store.Compact(ctx, l.grant, compaction)
}

func (r Reader) withSnapshot(ctx context.Context, e *entry) ([]byte, error) {
	m, err := r.Head(ctx, store.Thread{Head: e.seq})
	if err != nil {
		return nil, err
	}
	record := Record{Kind: e.Kind, At: e.At, Time: e.Time, Source: e.Source, Extra: Extra{From: e.From, Run: e.Run, By: e.By, Decisions: e.Decisions, Snapshot: m}}
	return record.Append(nil)
}

// decisionsToKeep returns those up to a record that pruning must not lose: what people
// answered, and all else that has a name to it. What it wrote to the state is dropped.
func (r Reader) decisionsToKeep(ctx context.Context, last int64) (kept []Decision, err error) {
	for decision, err := range r.Decisions(ctx, last) {
		if err != nil {
			return nil, err
		}
		if decision.Kind == string(store.MailSignal) {
			decision.Value = nil
		}
		if decision.By != "" || decision.ID != "" {
			decision.Ops = nil
			kept = append(kept, decision)
		}
	}
	return kept, nil
}
