package core

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store"
)

// Receipt is the reply to a request with an Idempotency-Key. Runs need none:
// their IDs are derived from the key.
type Receipt struct {
	ledger.Versioned `json:"-"`
	ID               string          `json:"id"`
	Fingerprint      string          `json:"fingerprint"`
	Reply            json.RawMessage `json:"reply,omitempty"`
	Done             bool            `json:"done,omitempty"`
	// Work names what the request does, on every try.
	Work string `json:"work"`
	// Until is when a try that has not ended counts as dead.
	Until   time.Time `json:"until"`
	Expires time.Time `json:"expires"`
	// Thread is the one that the reply may tell of, and that it is deleted with.
	Thread string `json:"thread,omitempty"`
	Owner  string `json:"owner,omitempty"`
}

// Index implements [ledger.Record].
func (r *Receipt) Index() ledger.Index {
	return ledger.Index{ID: r.ID, Owner: r.Owner, Parent: r.Thread, Due: r.Expires}
}

// Pause waits a moment for another request to finish.
func Pause(ctx context.Context) error {
	select {
	case <-time.After(20 * time.Millisecond):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (s *Service) expireReceipts(ctx context.Context) error {
	return s.Receipts.DeleteAll(ctx, ledger.Query{DueBy: time.Now()})
}

// eraseReceipts deletes a caller's receipts, once all else of it is gone, and then any whose
// reply shows something that is gone. That finds those of the first release, which name
// no owner, and those of an admin who changed the caller's assistant or cron.
func (s *Service) eraseReceipts(ctx context.Context, owner string) error {
	if err := s.Receipts.DeleteAll(ctx, ledger.Query{Owner: owner}); err != nil {
		return err
	}
	for query := (ledger.Query{Limit: listPage}); ; {
		receipts, err := s.Receipts.List(ctx, query)
		if err != nil || len(receipts) == 0 {
			return err
		}
		for _, r := range receipts {
			err := s.findSubject(ctx, r)
			if errors.Is(err, store.ErrNotFound) {
				err = s.Receipts.Delete(ctx, r)
			}
			if err != nil && !errors.Is(err, ledger.ErrConflict) {
				return err
			}
			query.AfterID = r.ID
		}
	}
}

// findSubject returns [store.ErrNotFound] if a receipt has outlived what its reply shows.
func (s *Service) findSubject(ctx context.Context, r *Receipt) (err error) {
	var shown struct {
		Cron      string `json:"cron_id"`
		Assistant string `json:"assistant_id"`
		Thread    string `json:"thread_id"`
	}
	_ = json.Unmarshal(r.Reply, &shown) // a reply that is no object shows none of these
	switch {
	case r.Thread != "": // it goes with that thread
	case shown.Cron != "":
		_, err = s.Crons.Get(ctx, shown.Cron)
	case shown.Assistant != "":
		_, err = s.Assistants.Get(ctx, shown.Assistant)
	case shown.Thread != "":
		_, err = s.Store.Get(ctx, shown.Thread)
	}
	return err
}
