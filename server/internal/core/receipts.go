package core

import (
	"context"
	"encoding/json"
	"time"

	"github.com/fermata/fermata/server/internal/ledger"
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
