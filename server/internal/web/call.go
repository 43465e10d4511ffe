package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
)

// Call is one request that has been let in, and its reply.
type Call struct {
	Writer  http.ResponseWriter
	Request *http.Request
	Ctx     context.Context
	Caller  core.Caller
	Body    []byte

	extent  wire.Extent
	service *core.Service
	limits  *Limits

	// Work names what the request makes or does. It is the same for a request that
	// is repeated after its first try was cut off, and retried is then set.
	Work    string
	Retried bool

	// Status replaces 200, or 204 for an empty reply.
	Status int
	// Members, if set, are the only ones to show of the reply, or of each object in it if it is a list.
	Members []string
	// started means that the status has been sent.
	started bool
}

// read takes in the body, within the limits.
func (c *Call) read() error {
	if path := c.Request.URL.Path; !utf8.ValidString(path) || strings.ContainsRune(path, 0) {
		return wire.Errorf(wire.CodeBadRequest, "the path must be UTF-8 with no NUL")
	}
	if c.Request.ContentLength == 0 {
		return nil
	}
	limit := int64(c.limits.BodyBytes)
	if c.Request.ContentLength > limit {
		return c.tooLarge()
	}
	control := http.NewResponseController(c.Writer)
	_ = control.SetReadDeadline(time.Now().Add(c.limits.Stall)) // not every writer has deadlines
	body, err := io.ReadAll(http.MaxBytesReader(c.Writer, c.Request.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return c.tooLarge()
	} else if err != nil {
		return wire.Errorf(wire.CodeBadRequest, "the body did not arrive whole: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	c.Body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	c.extent = wire.Measure(c.Body)
	switch {
	case !utf8.Valid(c.Body):
		return wire.Errorf(wire.CodeBadRequest, "the body must be UTF-8")
	case c.extent.Depth > c.limits.Depth:
		return wire.Errorf(wire.CodeTooLarge, "the body nests more than %d levels deep", c.limits.Depth)
	}
	return nil
}

func (c *Call) tooLarge() error {
	return wire.Errorf(wire.CodeTooLarge, "the body is over the limit of %d bytes", c.limits.BodyBytes)
}

// decode ignores members that it does not know, as clients send many.
func (c *Call) decode(into any) error {
	if len(c.Body) == 0 {
		return nil
	}
	if c.extent.Commas > fewValues && overfills(c.Body, reflect.TypeOf(into)) {
		return wire.Errorf(wire.CodeTooLarge, "the body has too many entries in its lists and objects; send them in several requests")
	}
	err := json.Unmarshal(c.Body, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		what := "the body"
		if mismatch.Field != "" {
			what = mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:]
		}
		return wire.Errorf(wire.CodeBadRequest, "%s has a JSON %s where it needs %s", what, mismatch.Value, jsonKind(mismatch.Type))
	} else if err != nil {
		return wire.Errorf(wire.CodeBadRequest, "the body is not valid: %v", err)
	}
	return nil
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Map, reflect.Struct:
		return "an object"
	case reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}

// Query reads a query parameter.
func (c *Call) Query(name string) string { return c.Request.URL.Query().Get(name) }

// Flag reads a query parameter such as true, False, 1 or 0.
func (c *Call) Flag(name string) (bool, error) {
	text := c.Query(name)
	on, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		return false, core.Invalid("%s must be true or false, not %q", name, text)
	}
	return on, nil
}

// Number reads a query parameter that is a whole number, or zero if left out.
func (c *Call) Number(name string) (int, error) {
	text := c.Query(name)
	n, err := strconv.Atoi(text)
	if err != nil && text != "" {
		return 0, core.Invalid("%s must be a whole number, not %q", name, text)
	}
	return n, nil
}

// List reads a query parameter that is repeated, separated by commas or a JSON array.
func (c *Call) List(name string) []string {
	return strings.FieldsFunc(strings.Join(c.Request.URL.Query()[name], ","), func(r rune) bool { return strings.ContainsRune(`[]", `, r) })
}
