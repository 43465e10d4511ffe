package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// exchange is what the transport saw of one request, and the SDK does not tell:
// whether the server took it, and the result of a call as it was written. The SDK's
// own decoding rounds large numbers, and fails for content of a type that is new to it.
type exchange struct {
	// onCall, if set, runs when a tool call is about to be written.
	onCall func()

	mu sync.Mutex
	// written says that the request may have reached the server, and status is HTTP's answer to it.
	written bool
	status  int
	// response is the server's own, to the tool call that was last written, which has this id.
	id       jsonrpc.ID
	response *jsonrpc.Response
}

type exchangeKey struct{}

func (x *exchange) update(change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change()
}

// result returns the result of a tool call that succeeded.
func (x *exchange) result() json.RawMessage {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.response.Result
}

// refusal returns the error with which the server answered the call itself, or nil if err is a fault of the session.
func (x *exchange) refusal(err error) *jsonrpc.Error {
	x.mu.Lock()
	defer x.mu.Unlock()
	e, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || outdated(err) || x.response == nil && e.Code != jsonrpc.CodeInvalidParams && e.Code != sdk.CodeMissingRequiredClientCapabilities {
		return nil
	}
	return e
}

// outdated reports that the server has changed its tools' headers or its version since the session began.
func outdated(err error) bool {
	e, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && (e.Code == sdk.CodeHeaderMismatch || e.Code == sdk.CodeUnsupportedProtocolVersion)
}

// fault is what a failed request says of its session.
type fault int

const (
	// faultPassing leaves the session whole, with all that the server keeps there.
	faultPassing fault = iota
	// faultUnavailable usually passes too, but is how some servers answer for a session that they have lost.
	faultUnavailable
	// faultBroken ends the session, and the server may have acted on the request.
	faultBroken
	// faultStale says that the session had ended before the server took the request.
	faultStale
)

func (x *exchange) fault(err error) fault {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch x.status {
	// The protocol has a 404 for a session that the server has ended, and many servers give a 400.
	case http.StatusNotFound, http.StatusBadRequest, http.StatusGone:
		return faultStale
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		return faultUnavailable
	case http.StatusTooManyRequests, http.StatusGatewayTimeout, statusUnreachable:
		return faultPassing
	}
	_, answered := errors.AsType[*jsonrpc.Error](err)
	switch {
	case outdated(err):
		return faultStale
	case answered && x.status < http.StatusMultipleChoices:
		return faultPassing // the server is there, and has refused to list its tools
	case x.written:
		return faultBroken
	}
	return faultStale
}

// statusUnreachable stands for the status of a request that got no response.
const statusUnreachable = -1

// transport is the SDK's, watched on behalf of the [exchange] in each request's context.
type transport struct {
	inner sdk.Transport
	sdk.Connection
	http http.RoundTripper
	// version is the protocol's. The SDK tells it only to a connection that is not wrapped.
	version atomic.Pointer[string]
	// calls has the *exchange of each tool call in flight, by its jsonrpc.ID.
	calls sync.Map
}

func newTransport(config Config) *transport {
	if config.Command != nil {
		return &transport{inner: &sdk.CommandTransport{Command: config.Command()}}
	}
	client := *cmp.Or(config.HTTPClient, http.DefaultClient)
	t := &transport{http: cmp.Or(client.Transport, http.DefaultTransport)}
	client.Transport = t
	t.inner = &sdk.StreamableClientTransport{Endpoint: config.URL, HTTPClient: &client, DisableStandaloneSSE: true}
	return t
}

// Connect implements [sdk.Transport].
func (t *transport) Connect(ctx context.Context) (_ sdk.Connection, err error) {
	t.Connection, err = t.inner.Connect(ctx)
	return t, err
}

// noteVersion is middleware that learns the version in time for the rest of the handshake.
func (t *transport) noteVersion(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, req)
		if agreed, ok := result.(*sdk.InitializeResult); ok && err == nil {
			t.version.Store(&agreed.ProtocolVersion)
		}
		return result, err
	}
}

// Write implements [sdk.Connection].
func (t *transport) Write(ctx context.Context, msg jsonrpc.Message) error {
	x, watched := ctx.Value(exchangeKey{}).(*exchange)
	req, isRequest := msg.(*jsonrpc.Request)
	if !watched || !isRequest || req.Method != "tools/call" {
		return t.Connection.Write(ctx, msg)
	}
	x.onCall()
	x.update(func() { x.written, x.status, x.id, x.response = false, 0, req.ID, nil })
	t.calls.Store(req.ID, x)
	context.AfterFunc(ctx, func() { t.calls.Delete(req.ID) })
	err := t.Connection.Write(ctx, msg)
	x.update(func() { x.written = err == nil || x.status != 0 })
	return err
}

// Read implements [sdk.Connection]. It takes the result of a tool call for its exchange, and gives the SDK an empty one.
func (t *transport) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := t.Connection.Read(ctx)
	response, isResponse := msg.(*jsonrpc.Response)
	if !isResponse {
		return msg, err
	}
	waiting, isCall := t.calls.LoadAndDelete(response.ID)
	if !isCall {
		return msg, err
	}
	x := waiting.(*exchange)
	x.update(func() {
		if x.id == response.ID {
			x.response = response
		}
	})
	if response.Error != nil {
		return msg, err
	}
	return &jsonrpc.Response{ID: response.ID, Result: json.RawMessage(`{"content":[]}`)}, err
}

// RoundTrip implements [http.RoundTripper].
func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	const versionHeader = "Mcp-Protocol-Version"
	if version := t.version.Load(); version != nil && req.Header.Get(versionHeader) == "" {
		req = req.Clone(req.Context())
		req.Header.Set(versionHeader, *version)
	}
	res, err := t.http.RoundTrip(req)
	// A GET only resumes the stream of a request that the server has taken.
	if x, watched := req.Context().Value(exchangeKey{}).(*exchange); watched && req.Method == http.MethodPost {
		status := statusUnreachable
		if err == nil {
			status = res.StatusCode
		}
		x.update(func() { x.status = status })
	}
	return res, err
}
