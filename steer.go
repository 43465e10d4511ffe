package fermata

import (
	"context"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
)

// steered returns the verb as a server wants it, if one is calling.
func (v verb) steered(steer link.Control, runID string) verb {
	if steer == (link.Control{}) {
		return v
	}
	begin := v.begin
	v.runs = v.runs && !steer.Hold
	v.begin = func(ctx context.Context, l *level, header *journal.Run) error {
		if !steer.AsOf.IsZero() {
			l.asOf = steer.AsOf.UnixMicro()
		}
		if steer.Once && (steer.Retried || l.log.Machine.Run.ID == runID) {
			if err := l.refuseRepeat(ctx); err != nil {
				return err
			}
		}
		if steer.From != nil && l.lease.Info.Head > 0 {
			if err := l.goBack(ctx, *steer.From, header); err != nil {
				return err
			}
		}
		return begin(ctx, l, header)
	}
	return v
}

func (l *level) refuseRepeat(ctx context.Context) error {
	switch began, held, err := l.lease.FindRun(ctx, l.id, l.lease.Info.Head); {
	case err != nil:
		return err
	case held:
		return link.ErrHeld
	case began || l.log.Machine.Run.ID == l.id: // its first record may have been pruned
		return link.ErrRepeated
	default:
		return nil
	}
}

func (l *level) goBack(ctx context.Context, checkpoint int64, header *journal.Run) (err error) {
	m := new(journal.Machine)
	f := &m.Root
	if checkpoint != 0 {
		if m, f, err = l.lease.Checkpoint(ctx, checkpoint); err != nil {
			return err
		}
	}
	if f != &m.Root {
		return misuse("checkpoint %d is inside a subgraph, where a thread can only be replayed or forked", checkpoint)
	}
	return l.log.Branch(m, f, header, l.now())
}
