package server

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
)

// derivedID returns the same UUID for the same parts, on every replica.
func derivedID(parts ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, wire.Raw(parts)).String()
}

func (c *call) idempotencyKey() string { return c.r.Header.Get(wire.HeaderIdempotencyKey) }

func (c *call) fingerprint() string {
	sum := sha256.Sum256(c.body)
	return hex.EncodeToString(sum[:16])
}

// receipt is the reply to a request with an Idempotency-Key. Runs need none:
// their IDs are derived from the key.
type receipt struct {
	ledger.Versioned `json:"-"`
	ID               string          `json:"id"`
	Fingerprint      string          `json:"fingerprint"`
	Reply            json.RawMessage `json:"reply,omitempty"`
	Done             bool            `json:"done,omitempty"`
	Until            time.Time       `json:"until"`
}

func (r *receipt) Index() ledger.Index { return ledger.Index{ID: r.ID, Due: r.Until} }

// receiptWork bounds the work behind a receipt, so that one left by a dead process can be reused.
const receiptWork = time.Minute

// once makes a handler answer a repeated request as it did the first time.
func once[In, Out any](s *Server, serve func(*call, In) (Out, error)) func(*call, In) (Out, error) {
	return func(c *call, in In) (out Out, err error) {
		if c.idempotencyKey() == "" {
			return serve(c, in)
		}
		r, err := s.claimReceipt(c)
		if err != nil {
			return out, err
		}
		if r.Done {
			err = json.Unmarshal(r.Reply, &out)
			return out, err
		}
		// A client that hangs up will ask again, so the work must not stop halfway.
		ctx, cancel := context.WithDeadline(context.WithoutCancel(c.ctx), r.Until)
		defer cancel()
		c.ctx = ctx
		if out, err = serve(c, in); err != nil {
			_ = s.receipts.Delete(ctx, r) // it expires otherwise
			return out, err
		}
		r.Reply, r.Done, r.Until = wire.Raw(out), true, time.Now().Add(queue.KeyTTL)
		if err := s.receipts.Save(ctx, r); err != nil {
			s.config.Logger.WarnContext(ctx, "could not save an idempotency key", "error", err)
		}
		return out, nil
	}
}

// claimReceipt returns a receipt that is done, or else one that is this request's to fill in.
func (s *Server) claimReceipt(c *call) (*receipt, error) {
	id := derivedID(c.caller.ID, strconv.FormatBool(c.caller.Admin), c.r.URL.Path, c.idempotencyKey())
	for {
		r, err := s.receipts.Get(c.ctx, id)
		switch {
		case errors.Is(err, ledger.ErrNotFound):
			r = &receipt{ID: id}
		case err != nil:
			return nil, err
		}
		switch now := time.Now(); {
		case r.Until.Before(now):
			r.Fingerprint, r.Done, r.Until = c.fingerprint(), false, now.Add(receiptWork)
			if err := s.receipts.Save(c.ctx, r); !errors.Is(err, ledger.ErrConflict) {
				return r, err
			}
		case r.Fingerprint != c.fingerprint():
			return nil, queue.ErrKeyReused
		case r.Done:
			return r, nil
		}
		if err := pause(c.ctx); err != nil {
			return nil, err
		}
	}
}

// pause waits a moment for another request to finish.
func pause(ctx context.Context) error {
	sleep(ctx, 20*time.Millisecond)
	return ctx.Err()
}

func (s *Server) expireReceipts(ctx context.Context) error {
	return s.receipts.DeleteAll(ctx, ledger.Query{DueBy: time.Now()})
}
