// Package webhook delivers webhooks at least once, from an outbox in the ledger.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/fermata/fermata/server/internal/ledger"
)

const (
	timeout     = 10 * time.Second
	maxAttempts = 12
	maxAtOnce   = 32
)

type delivery struct {
	ledger.Versioned `json:"-"`
	ID               string          `json:"id"`
	URL              string          `json:"url"`
	Body             json.RawMessage `json:"body"`
	Attempts         int             `json:"attempts,omitempty"`
	Due              time.Time       `json:"due"`
}

func (d *delivery) Index() ledger.Index { return ledger.Index{ID: d.ID, Created: d.Due, Due: d.Due} }

// Config configures a [Sender].
type Config struct {
	Ledger ledger.Ledger
	Allow  AllowList
	// Secret, if set, signs deliveries.
	Secret []byte
	Logger *slog.Logger
	// Tick is how often the outbox is read, and the first delay after a failure.
	Tick time.Duration
}

// Sender empties the outbox.
type Sender struct {
	Config
	outbox ledger.Table[*delivery]
	client *http.Client
	wake   chan struct{}
	slots  chan struct{}
}

// NewSender returns a sender that does nothing until it is run.
func NewSender(config Config) *Sender {
	return &Sender{
		Config: config,
		outbox: ledger.Table[*delivery]{Ledger: config.Ledger, Kind: "webhook"},
		client: &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute},
			Timeout:   timeout,
			// A redirect could lead off the allow-list.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		wake:  make(chan struct{}, 1),
		slots: make(chan struct{}, maxAtOnce),
	}
}

// Post returns the write that puts a webhook in the outbox. The ID must be new.
func (s *Sender) Post(id, url string, body json.RawMessage) ledger.Write {
	return s.outbox.Put(&delivery{ID: id, URL: url, Body: body, Due: time.Now()})
}

// Wake has the outbox read now.
func (s *Sender) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run delivers until stop is closed, and once more then. The end of ctx aborts deliveries.
func (s *Sender) Run(ctx context.Context, stop <-chan struct{}) {
	var sending sync.WaitGroup
	defer s.client.CloseIdleConnections()
	defer sending.Wait()
	for last := false; !last; {
		select {
		case <-stop:
			last = true
		case <-s.wake:
		case <-time.After(s.Tick):
		}
		if err := s.sendDue(ctx, &sending); err != nil && ctx.Err() == nil {
			s.Logger.Warn("could not read the webhook outbox", "error", err)
		}
	}
}

func (s *Sender) sendDue(ctx context.Context, sending *sync.WaitGroup) error {
	due, err := s.outbox.List(ctx, ledger.Query{DueBy: time.Now(), Limit: maxAtOnce})
	if err != nil {
		return err
	}
	if len(due) == maxAtOnce {
		s.Wake()
	}
	for _, d := range due {
		s.slots <- struct{}{}
		// Putting it off claims it, and has it tried again if this process dies.
		d.Attempts, d.Due = d.Attempts+1, time.Now().Add(2*timeout)
		if err := s.outbox.Save(ctx, d); err != nil {
			<-s.slots
			if errors.Is(err, ledger.ErrConflict) {
				continue
			}
			return err
		}
		sending.Go(func() {
			defer func() { <-s.slots }()
			s.deliver(ctx, d)
		})
	}
	return nil
}

// deliver leaves a delivery claimed if it cannot record the result, so that it is repeated.
func (s *Sender) deliver(ctx context.Context, d *delivery) {
	err := s.post(ctx, d)
	if err != nil && d.Attempts < maxAttempts {
		s.Logger.Warn("webhook failed; trying again", "webhook", d.ID, "attempt", d.Attempts, "error", err)
		d.Due = time.Now().Add(s.Tick << (d.Attempts - 1))
		_ = s.outbox.Save(ctx, d)
		return
	}
	if err != nil {
		s.Logger.Error("webhook failed; giving up", "webhook", d.ID, "attempt", d.Attempts, "error", err)
	}
	_ = s.outbox.Delete(ctx, d)
}

func (s *Sender) post(ctx context.Context, d *delivery) error {
	if !s.Allow.Allows(d.URL) {
		return errors.New("its URL is no longer on the allow-list")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.URL, bytes.NewReader(d.Body))
	if err != nil {
		return err
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Webhook-Id", d.ID)
	request.Header.Set("Webhook-Timestamp", now)
	if len(s.Secret) > 0 {
		request.Header.Set("Webhook-Signature", Sign(s.Secret, d.ID, now, d.Body))
	}
	response, err := s.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may hold a token
	}
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d", response.StatusCode)
	}
	return nil
}
