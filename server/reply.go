package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

// heartbeatEvery is the steady pace at which an open reply shows that it is alive.
const heartbeatEvery = 5 * time.Second

func (c *call) reply(value any) error {
	if _, empty := value.(none); empty {
		c.start(cmp.Or(c.status, http.StatusNoContent), "")
		return nil
	}
	data, err := json.Marshal(value)
	if err == nil && len(c.members) > 0 {
		data, err = keepMembers(data, c.members)
	}
	if err != nil {
		return err
	}
	c.start(cmp.Or(c.status, http.StatusOK), "application/json")
	return c.write(data)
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

func (c *call) start(status int, contentType string) {
	if c.started {
		return
	}
	c.started = true
	if contentType != "" {
		c.w.Header().Set("Content-Type", contentType)
	}
	c.w.WriteHeader(status)
}

// write gives up on a client that stops reading.
func (c *call) write(data []byte) error {
	control := http.NewResponseController(c.w)
	for piece := range slices.Chunk(data, 256<<10) {
		_ = control.SetWriteDeadline(time.Now().Add(c.limits.Stall)) // not every writer has deadlines
		if _, err := c.w.Write(piece); err != nil {
			return errClientGone
		}
	}
	return nil
}

// send writes and flushes.
func (c *call) send(data []byte) error {
	if err := c.write(data); err != nil {
		return err
	}
	control := http.NewResponseController(c.w)
	if err := control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return errClientGone
	}
	_ = control.SetWriteDeadline(time.Time{}) // HTTP/2 would enforce it between writes too
	return nil
}

var errClientGone = errors.New("the client has gone or stopped reading")

func (c *call) gone(err error) bool {
	return err != nil && (errors.Is(err, errClientGone) || c.r.Context().Err() != nil)
}

// refuse answers with an error. Once a reply has begun it breaks the connection
// instead, which makes clients reconnect rather than take the reply for whole.
func (s *Server) refuse(c *call, err error) {
	if c.gone(err) && classify(err) == nil {
		err = wire.Errorf(wire.CodeUnavailable, "the request was cut short")
	}
	refusal := s.explain(c.ctx, err)
	if c.started {
		if c.r.Context().Value(http.ServerContextKey) != nil { // only an http.Server recovers from this
			panic(http.ErrAbortHandler)
		}
		return
	}
	c.status, c.members = refusal.Code.Status(), nil
	switch c.status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		c.w.Header().Set("Www-Authenticate", "Bearer")
	}
	_ = c.reply(refusal) // there is nobody left to tell
}

// sse gathers server-sent events and sends them together.
type sse struct {
	c      *call
	buffer []byte
	// ticker paces the heartbeats. The user stops it.
	ticker *time.Ticker
}

func (c *call) startSSE() (*sse, error) {
	c.w.Header().Set("X-Accel-Buffering", "no")
	c.start(http.StatusOK, "text/event-stream")
	return &sse{c: c, ticker: time.NewTicker(heartbeatEvery)}, c.send(nil)
}

// add takes data that is one line of JSON. An empty id is left out.
func (s *sse) add(event string, data []byte, id string) {
	s.buffer = append(append(append(s.buffer, "event: "...), event...), "\ndata: "...)
	s.buffer = append(s.buffer, data...)
	if id != "" {
		s.buffer = append(append(s.buffer, "\nid: "...), id...)
	}
	s.buffer = append(s.buffer, "\n\n"...)
}

func (s *sse) addLogged(event ledger.Event, idPrefix string) {
	s.add(event.Name, event.Data, idPrefix+strconv.FormatInt(event.ID, 10))
}

// flush sends what was added, or a heartbeat if nothing was.
func (s *sse) flush() error {
	data := s.buffer
	if s.buffer = nil; len(data) == 0 {
		data = []byte(": heartbeat\n\n")
	}
	return s.c.send(data)
}
