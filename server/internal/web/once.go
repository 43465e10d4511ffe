package web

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
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
)

func (c *Call) idempotencyKey() string { return c.Request.Header.Get(wire.HeaderIdempotencyKey) }

func (c *Call) fingerprint() string {
	sum := sha256.Sum256(c.Body)
	return hex.EncodeToString(sum[:16])
}

// receiptWork bounds the work behind a receipt, so that one left by a dead process can be reused.
const receiptWork = time.Minute

// Once makes a handler answer a repeated request as it did the first time.
func Once[In, Out any](serve func(*Call, In) (Out, error)) func(*Call, In) (Out, error) {
	return func(c *Call, in In) (out Out, err error) {
		if c.idempotencyKey() == "" {
			c.Work = uuid.NewString()
			return serve(c, in)
		}
		r, err := c.claimReceipt()
		if err != nil {
			return out, err
		}
		if r.Done {
			err = json.Unmarshal(r.Reply, &out)
			return out, err
		}
		// A client that hangs up will ask again, so the work must not stop halfway.
		ctx, cancel := context.WithDeadline(context.WithoutCancel(c.Ctx), r.Until)
		defer cancel()
		c.Ctx, c.Work = ctx, r.Work
		switch out, err = serve(c, in); {
		case err == nil:
			r.Reply, r.Done, r.Thread = wire.Raw(out), true, c.Request.PathValue("thread_id")
			if made, ok := any(out).(wire.Thread); ok {
				r.Thread = made.ThreadID
			}
		case core.Classify(err) != nil && !c.Retried:
			_ = c.service.Receipts.Delete(ctx, r) // it expires otherwise
			return out, err
		default: // the work may have been done all the same, so the next try must know of it
			r.Until = time.Time{}
		}
		if err := c.service.Receipts.Save(ctx, r); err != nil {
			c.service.Config.Logger.WarnContext(ctx, "could not save an idempotency key", "error", err)
		}
		return out, err
	}
}

// claimReceipt returns a receipt that is done, or else one that is this request's to fill in.
func (c *Call) claimReceipt() (*core.Receipt, error) {
	id := core.DerivedID(c.Caller.ID, strconv.FormatBool(c.Caller.Admin), c.Request.URL.Path, c.idempotencyKey())
	for {
		r, err := c.service.Receipts.Get(c.Ctx, id)
		switch {
		case errors.Is(err, ledger.ErrNotFound):
			r = &core.Receipt{ID: id}
		case err != nil:
			return nil, err
		}
		now := time.Now()
		if c.Retried = r.Expires.After(now); !c.Retried {
			*r = core.Receipt{Versioned: r.Versioned, ID: id, Owner: c.Caller.ID, Fingerprint: c.fingerprint(), Work: uuid.NewString(), Expires: now.Add(queue.KeyTTL)}
		}
		switch {
		case r.Fingerprint != c.fingerprint():
			return nil, queue.ErrKeyReused
		case r.Done:
			return r, nil
		case r.Until.Before(now):
			r.Until = now.Add(receiptWork)
			if err := c.service.Receipts.Save(c.Ctx, r); !errors.Is(err, ledger.ErrConflict) {
				return r, err
			}
		}
		if err := core.Pause(c.Ctx); err != nil {
			return nil, err
		}
	}
}
