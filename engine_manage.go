package fermata

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// This file works on a thread as a whole, and runs no graph.

func deleteThread(ctx context.Context, s store.Store, thread string) error {
	return withExisting(ctx, s, thread, func(lease *journal.Lease) error { return lease.Delete(ctx) })
}

func pruneThread(ctx context.Context, s store.Store, thread string, keep int) error {
	return withExisting(ctx, s, thread, func(lease *journal.Lease) error { return lease.Prune(ctx, keep) })
}

// wholeThread is all that a store holds of a thread.
type wholeThread struct {
	records  []store.Record
	letters  []letter
	metadata store.Metadata
}

var errChangedMeanwhile = fmt.Errorf("%w: it changed while it was being read", ErrBusy)

func readWhole(ctx context.Context, s store.Store, id string) (whole wholeThread, err error) {
	thread, err := threadRef{store: s, id: id}.describe(ctx)
	if err == nil {
		whole.metadata = thread.Metadata
		whole.letters, err = readLetters(ctx, s, thread)
	}
	if err == nil {
		whole.records, err = s.Read(ctx, id, 1, thread.Head)
	}
	if err != nil {
		return whole, inThread(id, err)
	}
	// Records also go missing when the thread is pruned or deleted under a reader.
	if err = journal.CheckEnds(whole.records, thread.Head); err != nil {
		if now, getErr := s.Get(ctx, id); getErr != nil || now.Stamp != thread.Stamp {
			err = cmp.Or(getErr, errChangedMeanwhile)
		}
	}
	return whole, inThread(id, err)
}

// readLetters returns the mailbox as it goes with the thread's records up to its head.
func readLetters(ctx context.Context, s store.Store, thread store.Thread) ([]letter, error) {
	box, ok := store.As[store.Mailbox](s)
	if !ok && thread.Unread > 0 {
		return nil, ErrNoMailbox
	} else if !ok || thread.LastMail == 0 {
		return nil, nil
	}
	letters, err := journal.ReadMail(ctx, box, thread.ID, store.MailQuery{Taken: true})
	letters = slices.DeleteFunc(letters, func(l letter) bool { return l.Seq > thread.LastMail })
	unread := 0
	for i := range letters {
		letters[i].Run = "" // the run that it was reserved for is not copied
		if !letters[i].Taken {
			unread++
		}
	}
	if err == nil && unread != thread.Unread { // a later record has taken one
		err = errChangedMeanwhile
	}
	return letters, err
}

func createThread(ctx context.Context, s store.Store, thread string, whole wholeThread) error {
	return withLease(ctx, s, thread, func(lease *journal.Lease) error {
		if exists(lease.Info) {
			return ErrExists
		}
		if _, ok := store.As[store.Mailbox](s); !ok && slices.ContainsFunc(whole.letters, func(l letter) bool { return !l.Taken }) {
			return ErrNoMailbox
		}
		return lease.Plant(ctx, whole.records, whole.letters, whole.metadata)
	})
}

func exists(thread store.Thread) bool { return !thread.Created.IsZero() }

func withExisting(ctx context.Context, s store.Store, thread string, work func(*journal.Lease) error) error {
	return withLease(ctx, s, thread, func(lease *journal.Lease) error {
		if !exists(lease.Info) {
			return ErrNotFound
		}
		return work(lease)
	})
}

func withLease(ctx context.Context, s store.Store, thread string, work func(*journal.Lease) error) error {
	if s == nil {
		return errNoStore
	}
	lease, err := journal.Acquire(ctx, s, thread, 0, false)
	if err != nil {
		return inThread(thread, err)
	}
	defer lease.Release()
	return inThread(thread, work(lease))
}
