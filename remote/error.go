package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

var (
	// ErrUnauthorized means that the server wants an API key, or a different one.
	ErrUnauthorized = errors.New("the server does not accept the credentials")
	// ErrCancelled means that a run was cancelled on the server.
	ErrCancelled = errors.New("the run was cancelled")
	// ErrEventsExpired means that a run's events are no longer kept. [Client.Join] still gives its result.
	ErrEventsExpired = errors.New("the events are no longer kept")
)

// Error is a request that the server refused, or a run that failed there.
//
// With [errors.Is] it matches the error of package fermata that caused it, such as
// [fermata.ErrNotFound], [fermata.ErrBusy] or [fermata.ErrInvalidAnswer], and
// [fermata.ErrRefused] if the request changed nothing.
type Error struct {
	// Status is the HTTP status of a refusal. It is zero for a run that failed.
	Status int `json:"-"`
	// Code names the kind of error, such as "not_found". For a run that failed on
	// LangGraph's server it is the exception's class.
	Code    string `json:"error"`
	Message string `json:"message"`
	// Node, Field and Interrupt say where the error is, when that is known.
	Node      string `json:"node,omitempty"`
	Field     string `json:"field,omitempty"`
	Interrupt string `json:"interrupt_id,omitempty"`
}

func (e *Error) Error() string { return cmp.Or(e.Message, e.Code, http.StatusText(e.Status)) }

// Is reports whether the server's error was, or stands for, target.
func (e *Error) Is(target error) bool {
	if target == fermata.ErrRefused {
		return e.Status/100 == 4
	}
	return target != nil && target == sentinels[wire.Code(e.Code)]
}

var sentinels = map[wire.Code]error{
	wire.CodeUnauthorized:     ErrUnauthorized,
	wire.CodeCancelled:        ErrCancelled,
	wire.CodeEventsExpired:    ErrEventsExpired,
	wire.CodeNotFound:         fermata.ErrNotFound,
	wire.CodeExists:           fermata.ErrExists,
	wire.CodeBusy:             fermata.ErrBusy,
	wire.CodeUnknownInterrupt: fermata.ErrNotOpen,
	wire.CodeInvalidAnswer:    fermata.ErrInvalidAnswer,
	wire.CodeDeadlinePassed:   fermata.ErrExpired,
	wire.CodeIncompatible:     fermata.ErrIncompatible,
	wire.CodeStepLimit:        fermata.ErrStepLimit,
	"GraphRecursionError":     fermata.ErrStepLimit,
}

const maxErrorBytes = 64 << 10

// readError closes the reply.
func readError(reply *http.Response) *Error {
	defer reply.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(reply.Body, maxErrorBytes)) // the status is enough
	e := parseError(body)
	e.Status = reply.StatusCode
	if location := reply.Header.Get("Location"); e.Status/100 == 3 {
		e.Message = fmt.Sprintf("the server redirects to %q; if you trust that, use its URL", location)
	}
	if e.Code == "" {
		e.Code = string(codeOf(e.Status, e.Message))
	}
	return e
}

// parseError reads Fermata's errors, and the several forms of LangGraph's.
func parseError(body []byte) *Error {
	var e Error
	if json.Unmarshal(body, &e) == nil && e.Message != "" {
		return &e
	}
	var object wire.Object
	_ = json.Unmarshal(body, &object) // it may be plain text
	text := cmp.Or(object.Text("detail"), object.Text("error"), strings.TrimSpace(string(body)))
	return &Error{Message: strings.ToValidUTF8(text[:min(len(text), 2000)], "?")}
}

// codeOf gives a code to a refusal that came without one.
func codeOf(status int, message string) wire.Code {
	switch {
	case status == http.StatusUnauthorized:
		return wire.CodeUnauthorized
	case status == http.StatusForbidden:
		return wire.CodeForbidden
	case status == http.StatusNotFound:
		return wire.CodeNotFound
	case strings.Contains(message, "already running"):
		return wire.CodeBusy
	case status == http.StatusConflict:
		return wire.CodeExists
	case status/100 == 4:
		return wire.CodeBadRequest
	default:
		return wire.CodeUnavailable
	}
}

// brokenError is a reply that stopped halfway.
type brokenError struct{ cause error }

func (e brokenError) Error() string { return "the connection to the server broke: " + e.cause.Error() }
func (e brokenError) Unwrap() error { return e.cause }

// stopped makes the last error of a series of attempts say so if it was ctx that ended them.
func stopped(ctx context.Context, err error) error {
	if ended := ctx.Err(); ended != nil && transient(err) && !errors.Is(err, ended) {
		return fmt.Errorf("%w: %w", ended, err)
	}
	return err
}

// transient reports whether trying again could go differently.
func transient(err error) bool {
	if e, ok := errors.AsType[*Error](err); ok {
		storeFailed := e.Status != 0 && e.Code == string(wire.CodeInternal)
		return storeFailed || e.Status == http.StatusTooManyRequests || e.Status >= http.StatusBadGateway && e.Status <= http.StatusGatewayTimeout
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unreachable := errors.AsType[*url.Error](err)
	_, broken := errors.AsType[brokenError](err)
	return broken || unreachable && !untrusted
}
