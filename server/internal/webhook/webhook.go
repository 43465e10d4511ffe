// Package webhook delivers webhooks at least once, each as a task of the queue.
package webhook

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
)

const (
	timeout     = 10 * time.Second
	maxAttempts = 12
	// maxAtOnce bounds the deliveries to one receiver, so that one that hangs delays no other.
	maxAtOnce = 64
)

type delivery struct {
	URL  string          `json:"url"`
	Body json.RawMessage `json:"body"`
}

// Task returns the task that delivers a webhook. The ID must be new.
func Task(id, url string, body json.RawMessage) runs.Spec {
	receiver, _, _ := strings.Cut(url, "?")
	return runs.Spec{
		ID: id, Request: wire.Raw(delivery{url, body}),
		LimitKey: fmt.Sprintf("webhook %.12x", sha256.Sum256([]byte(receiver))), Limit: maxAtOnce, // a URL may hold a token
	}
}

// Sender carries out the tasks.
type Sender struct {
	Allow  AllowList
	secret []byte
	logger *slog.Logger
	client *http.Client
}

// NewSender returns a sender that signs with the secret, if there is one.
func NewSender(allow AllowList, secret string, logger *slog.Logger) *Sender {
	return &Sender{Allow: allow, secret: []byte(secret), logger: logger, client: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute},
		Timeout:   timeout,
		// A redirect could lead off the allow-list.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Close closes the connections that are kept for further deliveries.
func (s *Sender) Close() { s.client.CloseIdleConnections() }

// Deliver makes one attempt. After a failure it asks for another, at first after the
// given delay and then after twice as long each time.
func (s *Sender) Deliver(ctx context.Context, task *runs.Run, delay time.Duration) error {
	var d delivery
	if err := json.Unmarshal(task.Request, &d); err != nil {
		return err
	}
	err := s.post(ctx, task.ID, d)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case task.Retries+1 < maxAttempts:
		return &runs.Later{After: delay << task.Retries, Err: fmt.Errorf("webhook failed: %w", err)}
	}
	s.logger.ErrorContext(ctx, "webhook failed; giving up", "webhook", task.ID, "attempt", task.Retries+1, "error", err)
	return nil
}

func (s *Sender) post(ctx context.Context, id string, d delivery) error {
	if !s.Allow.Allows(d.URL) {
		return errors.New("its URL is no longer on the allow-list")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.URL, bytes.NewReader(d.Body))
	if err != nil {
		return err
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", now)
	if len(s.secret) > 0 {
		request.Header.Set("Webhook-Signature", Sign(s.secret, id, now, d.Body))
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
