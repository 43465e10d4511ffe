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
	// Work names what the request does, on every try.
	Work string `json:"work"`
	// Until is when a try that has not ended counts as dead.
	Until   time.Time `json:"until"`
	Expires time.Time `json:"expires"`
}

func (r *receipt) Index() ledger.Index { return ledger.Index{ID: r.ID, Due: r.Expires} }

// receiptWork bounds the work behind a receipt, so that one left by a dead process can be reused.
const receiptWork = time.Minute

// once makes a handler answer a repeated request as it did the first time.
func once[In, Out any](s *Server, serve func(*call, In) (Out, error)) func(*call, In) (Out, error) {
	return func(c *call, in In) (out Out, err error) {
		if c.idempotencyKey() == "" {
			c.work = uuid.NewString()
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
		c.ctx, c.work = ctx, r.Work
		switch out, err = serve(c, in); {
		case err == nil:
			r.Reply, r.Done = wire.Raw(out), true
		case classify(err) != nil && !c.retried:
			_ = s.receipts.Delete(ctx, r) // it expires otherwise
			return out, err
		default: // the work may have been done all the same, so the next try must know of it
			r.Until = time.Time{}
		}
		if err := s.receipts.Save(ctx, r); err != nil {
			s.config.Logger.WarnContext(ctx, "could not save an idempotency key", "error", err)
		}
		return out, err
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
		now := time.Now()
		if c.retried = r.Expires.After(now); !c.retried {
			*r = receipt{Versioned: r.Versioned, ID: id, Fingerprint: c.fingerprint(), Work: uuid.NewString(), Expires: now.Add(queue.KeyTTL)}
		}
		switch {
		case r.Fingerprint != c.fingerprint():
			return nil, queue.ErrKeyReused
		case r.Done:
			return r, nil
		case r.Until.Before(now):
			r.Until = now.Add(receiptWork)
			if err := s.receipts.Save(c.ctx, r); !errors.Is(err, ledger.ErrConflict) {
				return r, err
			}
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
