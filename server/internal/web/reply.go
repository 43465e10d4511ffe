package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
)

// HeartbeatEvery is the steady pace at which an open reply shows that it is alive.
const HeartbeatEvery = 5 * time.Second

// Reply sends a value as JSON, or no content for [None].
func (c *Call) Reply(value any) error {
	if _, empty := value.(None); empty {
		c.Start(cmp.Or(c.Status, http.StatusNoContent), "")
		return nil
	}
	data, err := c.encode(value)
	if err != nil {
		return err
	}
	c.Start(cmp.Or(c.Status, http.StatusOK), "application/json")
	return c.Write(data)
}

func (c *Call) encode(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil || len(c.Members) == 0 {
		return data, err
	}
	return keepMembers(data, c.Members)
}

// Selects reports whether the reply will have a member, or some of its fields.
func (c *Call) Selects(member string) bool {
	return len(c.Members) == 0 || slices.ContainsFunc(c.Members, func(m string) bool { return m == member || strings.HasPrefix(m, member+".") })
}

// listWriter sends a JSON array in pieces. It holds the first piece back, so that
// an error in a list of ordinary length still gets its own status.
type listWriter struct {
	c      *Call
	buffer []byte
	length int
}

func (w *listWriter) add(element any) error {
	data, err := w.c.encode(element)
	if err != nil {
		return err
	}
	if w.length++; w.length > 1 {
		w.buffer = append(w.buffer, ',')
	}
	if w.buffer = append(w.buffer, data...); len(w.buffer) < 1<<20 {
		return nil
	}
	return w.flush()
}

func (w *listWriter) flush() error {
	w.c.Start(http.StatusOK, "application/json")
	err := w.c.Write(w.buffer)
	w.buffer = w.buffer[:0]
	return err
}

// keepMembers takes an object or a list of them. "values.NAME" keeps one field of a state.
func keepMembers(data []byte, members []string) ([]byte, error) {
	var objects wire.List[wire.Object]
	if err := json.Unmarshal(data, &objects); err != nil {
		return nil, err
	}
	keep := func(object wire.Object, prefix string) {
		maps.DeleteFunc(object, func(name string, _ json.RawMessage) bool { return !slices.Contains(members, prefix+name) })
	}
	someFields := !slices.Contains(members, "values") && slices.ContainsFunc(members, func(m string) bool { return strings.HasPrefix(m, "values.") })
	for _, object := range objects {
		if !someFields {
			keep(object, "")
			continue
		}
		fields := object.Child("values")
		keep(object, "")
		keep(fields, "values.")
		object["values"] = wire.Raw(fields)
	}
	if data[0] == '{' {
		return json.Marshal(objects[0])
	}
	return json.Marshal(objects)
}

// Start sends the status, unless one has been sent.
func (c *Call) Start(status int, contentType string) {
	if c.started {
		return
	}
	c.started = true
	if contentType != "" {
		c.Writer.Header().Set("Content-Type", contentType)
	}
	c.Writer.WriteHeader(status)
}

// Write gives up on a client that stops reading.
func (c *Call) Write(data []byte) error {
	control := http.NewResponseController(c.Writer)
	for piece := range slices.Chunk(data, 256<<10) {
		_ = control.SetWriteDeadline(time.Now().Add(c.limits.Stall)) // not every writer has deadlines
		if _, err := c.Writer.Write(piece); err != nil {
			return errClientGone
		}
	}
	return nil
}

// Send writes and flushes.
func (c *Call) Send(data []byte) error {
	if err := c.Write(data); err != nil {
		return err
	}
	control := http.NewResponseController(c.Writer)
	if err := control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return errClientGone
	}
	_ = control.SetWriteDeadline(time.Time{}) // HTTP/2 would enforce it between writes too
	return nil
}

var errClientGone = errors.New("the client has gone or stopped reading")

// Gone reports whether an error comes of the client having left.
func (c *Call) Gone(err error) bool {
	return err != nil && (errors.Is(err, errClientGone) || c.Request.Context().Err() != nil)
}

// refuse answers with an error. Once a reply has begun it breaks the connection
// instead, which makes clients reconnect rather than take the reply for whole.
func (c *Call) refuse(err error) {
	if c.Gone(err) && core.Classify(err) == nil {
		err = wire.Errorf(wire.CodeUnavailable, "the request was cut short")
	}
	refusal := c.service.Explain(c.Ctx, err)
	if c.started {
		if c.Request.Context().Value(http.ServerContextKey) != nil { // only an http.Server recovers from this
			panic(http.ErrAbortHandler)
		}
		return
	}
	c.Status, c.Members = refusal.Code.Status(), nil
	switch c.Status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.Writer.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		c.Writer.Header().Set("Www-Authenticate", "Bearer")
	}
	_ = c.Reply(refusal) // there is nobody left to tell
}
