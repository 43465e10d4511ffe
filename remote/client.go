// Package remote talks to a server of graphs: Fermata's, or LangGraph's.
//
// A [Client] covers the HTTP API: assistants, threads, runs and long-term memory.
// [NewGraph] makes a graph on a server a subgraph of one here.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/wire"
)

// Config configures a [Client]. Only URL is required.
type Config struct {
	// URL is where the API is, such as "http://localhost:2024".
	URL string
	// APIKey is sent in X-Api-Key.
	APIKey string
	// Header is added to every request. Each also carries the W3C traceparent of
	// its context, if that has an OpenTelemetry span.
	Header http.Header
	// HTTPClient makes the requests. Its Timeout should be zero, as streams last as
	// long as their runs. Redirects are never followed, so the key stays where it was sent.
	HTTPClient *http.Client

	// Attempts is how many times a request is tried while the server is unreachable
	// or overloaded. One that may have been acted on is repeated only where that is
	// harmless. The default is 5, which takes about a second and a half.
	Attempts int
	// Reconnect is how long to keep trying to rejoin a run once the connection to
	// it has broken. The default is one minute.
	Reconnect time.Duration
	// MaxBytes is the largest reply or event. The default is 256 MiB.
	MaxBytes int
}

// Client calls one server. It is safe for concurrent use.
type Client struct {
	config Config
	http   http.Client
	info   atomic.Pointer[Info]
}

// NewClient returns a client. It makes no request.
func NewClient(config Config) (*Client, error) {
	base, err := url.Parse(strings.TrimSpace(config.URL))
	if err != nil || base.Host == "" || base.RawQuery != "" || base.Fragment != "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the server's URL must look like http://localhost:2024 or https://example.com/api")
	}
	if config.Attempts < 0 || config.Reconnect < 0 || config.MaxBytes < 0 {
		return nil, errors.New("the client's Attempts, Reconnect and MaxBytes cannot be negative")
	}
	config.URL, config.APIKey = strings.TrimRight(base.String(), "/"), strings.TrimSpace(config.APIKey)
	config.Header = config.Header.Clone()
	config.Attempts = cmp.Or(config.Attempts, 5)
	config.Reconnect = cmp.Or(config.Reconnect, time.Minute)
	config.MaxBytes = cmp.Or(config.MaxBytes, 256<<20)
	c := &Client{config: config, http: *cmp.Or(config.HTTPClient, http.DefaultClient)}
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// Info describes a server.
type Info struct {
	// Server is "fermata", or empty for LangGraph's.
	Server  string `json:"server"`
	Version string `json:"version"`
}

// Info asks the server what it is.
func (c *Client) Info(ctx context.Context) (Info, error) {
	info, err := fetch[Info](ctx, c, get("info"))
	if err == nil {
		c.info.Store(new(info))
	}
	return info, err
}

func (c *Client) isFermata(ctx context.Context) (bool, error) {
	if info := c.info.Load(); info != nil {
		return info.Server == "fermata", nil
	}
	info, err := c.Info(ctx)
	return info.Server == "fermata", err
}

// request is one call of the API.
type request struct {
	method string
	path   []string
	query  url.Values
	body   any
	// key is the Idempotency-Key of a request that it would do harm to act on twice.
	key string
	// after is the Last-Event-ID.
	after string
}

func get(path ...string) request { return request{method: http.MethodGet, path: path} }

func remove(path ...string) request { return request{method: http.MethodDelete, path: path} }

// post is for a request that is harmless to repeat.
func post(body any, path ...string) request {
	return request{method: http.MethodPost, path: path, body: body}
}

// once gives the request a key, which is random if it is empty.
func (r request) once(key string) request {
	r.key = cmp.Or(key, rand.Text())
	return r
}

func (c *Client) build(ctx context.Context, r request) (*http.Request, error) {
	var address strings.Builder
	address.WriteString(c.config.URL)
	for _, segment := range r.path {
		if segment == "" {
			return nil, fmt.Errorf("%s /%s: an ID is empty", r.method, strings.Join(r.path, "/"))
		}
		if segment = url.PathEscape(segment); strings.Trim(segment, ".") == "" {
			segment = strings.ReplaceAll(segment, ".", "%2E")
		}
		address.WriteString("/" + segment)
	}
	if len(r.query) > 0 {
		address.WriteString("?" + r.query.Encode())
	}
	var body io.Reader
	if r.body != nil {
		data, err := json.Marshal(r.body)
		if err != nil {
			return nil, fmt.Errorf("encode the request: %w", err)
		}
		body = bytes.NewReader(data)
	}
	out, err := http.NewRequestWithContext(ctx, r.method, address.String(), body)
	if err == nil {
		c.setHeaders(out, r)
	}
	return out, err
}

func (c *Client) setHeaders(out *http.Request, r request) {
	maps.Copy(out.Header, c.config.Header)
	if r.body != nil {
		out.Header.Set("Content-Type", "application/json")
	}
	for name, value := range map[string]string{
		wire.HeaderAPIKey: c.config.APIKey, wire.HeaderIdempotencyKey: r.key, wire.HeaderLastEventID: r.after,
	} {
		if value != "" {
			out.Header.Set(name, value)
		}
	}
	if r.key != "" {
		out.GetBody = nil // or net/http would repeat it by itself, to a server that may ignore the key
	}
	propagation.TraceContext{}.Inject(out.Context(), propagation.HeaderCarrier(out.Header))
}

// send returns a reply with a 2xx status, whose body the caller closes.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	for attempt := 1; ; attempt++ {
		out, err := c.build(ctx, r)
		if err != nil {
			return nil, err
		}
		reply, err := c.http.Do(out)
		if err == nil && reply.StatusCode/100 == 2 {
			return reply, nil
		} else if err == nil {
			err = readError(reply)
		}
		if attempt == c.config.Attempts || !c.mayRepeat(ctx, r, err) || !backOff(ctx, attempt) {
			return nil, stopped(ctx, err)
		}
	}
}

func (c *Client) mayRepeat(ctx context.Context, r request, err error) bool {
	if ctx.Err() != nil || !transient(err) {
		return false
	}
	if op, ok := errors.AsType[*net.OpError](err); r.key == "" || ok && op.Op == "dial" {
		return true
	}
	keepsKeys, _ := c.isFermata(ctx)
	return keepsKeys
}

// backOff waits after a failed attempt, and reports whether ctx lasted.
func backOff(ctx context.Context, attempt int) bool {
	delay := 100 * time.Millisecond << min(attempt-1, 5)
	select {
	case <-time.After(delay*3/4 + mathrand.N(delay/2)): //nolint:gosec // jitter
		return true
	case <-ctx.Done():
		return false
	}
}

// do makes a request whose reply says nothing.
func (c *Client) do(ctx context.Context, r request) error {
	reply, err := c.send(ctx, r)
	if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, reply.Body, maxErrorBytes) // so that the connection is reused
	return reply.Body.Close()
}

func fetch[T any](ctx context.Context, c *Client, r request) (value T, err error) {
	reply, err := c.send(ctx, r)
	if err == nil {
		err = c.decode(reply, &value)
	}
	return value, err
}

func (c *Client) decode(reply *http.Response, into any) error {
	defer reply.Body.Close()
	data, err := io.ReadAll(io.LimitReader(reply.Body, int64(c.config.MaxBytes)+1))
	switch {
	case err != nil:
		return brokenError{err}
	case len(data) > c.config.MaxBytes:
		return c.tooLarge()
	case len(bytes.TrimSpace(data)) == 0:
		return brokenError{io.ErrUnexpectedEOF}
	}
	if err := codec.Unmarshal(data, into); err != nil {
		return fmt.Errorf("the reply to %s is not what a server of graphs would send: %w", reply.Request.URL.Path, err)
	}
	return nil
}

func (c *Client) tooLarge() error {
	return fmt.Errorf("the server sent more than Config.MaxBytes, which is %d", c.config.MaxBytes)
}

const pageSize = 100

// pages iterates over up to limit results, or all if it is zero, a page at a time.
func pages[T any](limit int, page func(wire.Paging) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for offset := 0; limit <= 0 || offset < limit; offset += pageSize {
			size := pageSize
			if limit > 0 {
				size = min(size, limit-offset)
			}
			results, err := page(wire.Paging{Limit: size, Offset: offset})
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, result := range results[:min(size, len(results))] {
				if !yield(result, nil) {
					return
				}
			}
			if len(results) < size {
				return
			}
		}
	}
}

// members is a request's body. It leaves out what is empty, as servers differ on null.
type members map[string]any

func (m members) MarshalJSON() ([]byte, error) {
	kept := make(wire.Object, len(m))
	for name, value := range m {
		data, err := json.Marshal(value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if !wire.IsNull(data) && string(data) != `""` {
			kept[name] = data
		}
	}
	return json.Marshal(kept)
}
