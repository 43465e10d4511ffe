package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/wire"
)

// call is one request that has been let in, and its reply.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	caller Caller
	body   []byte
	limits *Limits

	// work names what the request makes or does. It is the same for a request that
	// is repeated after its first try was cut off, and retried is then set.
	work    string
	retried bool

	// status replaces 200, or 204 for an empty reply.
	status int
	// members, if set, are the only ones to show of the reply, or of each object in it if it is a list.
	members []string
	// started means that the status has been sent.
	started bool
}

// read takes in the body, within the limits.
func (c *call) read() error {
	if path := c.r.URL.Path; !utf8.ValidString(path) || strings.ContainsRune(path, 0) {
		return wire.Errorf(wire.CodeBadRequest, "the path must be UTF-8 with no NUL")
	}
	if c.r.ContentLength == 0 {
		return nil
	}
	limit := int64(c.limits.BodyBytes)
	if c.r.ContentLength > limit {
		return c.tooLarge()
	}
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(c.limits.Stall)) // not every writer has deadlines
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return c.tooLarge()
	} else if err != nil {
		return wire.Errorf(wire.CodeBadRequest, "the body did not arrive whole: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	c.body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	switch {
	case !utf8.Valid(c.body):
		return wire.Errorf(wire.CodeBadRequest, "the body must be UTF-8")
	case deeperThan(c.body, c.limits.Depth):
		return wire.Errorf(wire.CodeTooLarge, "the body nests more than %d levels deep", c.limits.Depth)
	}
	return nil
}

func (c *call) tooLarge() error {
	return wire.Errorf(wire.CodeTooLarge, "the body is over the limit of %d bytes", c.limits.BodyBytes)
}

func deeperThan(data []byte, limit int) bool {
	depth, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			if depth++; depth > limit {
				return true
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return false
}

// decode ignores members that it does not know, as clients send many.
func (c *call) decode(into any) error {
	if len(c.body) == 0 {
		return nil
	}
	err := json.Unmarshal(c.body, into)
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

func (c *call) query(name string) string { return c.r.URL.Query().Get(name) }

// flag reads a query parameter such as true, False, 1 or 0.
func (c *call) flag(name string) (bool, error) {
	text := c.query(name)
	on, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		return false, invalid("%s must be true or false, not %q", name, text)
	}
	return on, nil
}

func (c *call) number(name string) (int, error) {
	text := c.query(name)
	n, err := strconv.Atoi(text)
	if err != nil && text != "" {
		return 0, invalid("%s must be a whole number, not %q", name, text)
	}
	return n, nil
}

// list reads a query parameter that is repeated, separated by commas or a JSON array.
func (c *call) list(name string) []string {
	return strings.FieldsFunc(strings.Join(c.r.URL.Query()[name], ","), func(r rune) bool { return strings.ContainsRune(`[]", `, r) })
}

func invalid(format string, args ...any) error {
	return wire.Errorf(wire.CodeInvalid, format, args...)
}

func unsupported(format string, args ...any) error {
	return wire.Errorf(wire.CodeUnsupported, format, args...)
}

// oneOf checks an option that may also be empty.
func oneOf(name, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return invalid("%s must be one of %s, not %q", name, strings.Join(choices, ", "), value)
}
