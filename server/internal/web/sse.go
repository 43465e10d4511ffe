package web

import (
	"net/http"
	"strconv"
	"time"

	"github.com/fermata/fermata/internal/runs"
)

// SSE gathers server-sent events and sends them together.
type SSE struct {
	C      *Call
	Buffer []byte
	// Ticker paces the heartbeats. The user stops it.
	Ticker *time.Ticker
}

// StartSSE begins a reply of server-sent events.
func (c *Call) StartSSE() (*SSE, error) {
	c.Writer.Header().Set("X-Accel-Buffering", "no")
	c.Start(http.StatusOK, "text/event-stream")
	return &SSE{C: c, Ticker: time.NewTicker(HeartbeatEvery)}, c.Send(nil)
}

// Add takes data that is one line of JSON. An empty id is left out.
func (s *SSE) Add(event string, data []byte, id string) {
	s.Buffer = append(append(append(s.Buffer, "event: "...), event...), "\ndata: "...)
	s.Buffer = append(s.Buffer, data...)
	if id != "" {
		s.Buffer = append(append(s.Buffer, "\nid: "...), id...)
	}
	s.Buffer = append(s.Buffer, "\n\n"...)
}

// AddLogged adds an event from a run's log.
func (s *SSE) AddLogged(event runs.Event, idPrefix string) {
	s.Add(event.Name, event.Data, idPrefix+strconv.FormatInt(event.ID, 10))
}

// Flush sends what was added, or a heartbeat if nothing was.
func (s *SSE) Flush() error {
	data := s.Buffer
	if s.Buffer = nil; len(data) == 0 {
		data = []byte(": heartbeat\n\n")
	}
	return s.C.Send(data)
}
