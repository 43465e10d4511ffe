// Package sse reads server-sent events, as the HTML standard defines them.
package sse

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// ErrTooLarge means that an event is over the reader's limit.
var ErrTooLarge = errors.New("the event is too large")

// Event is one event. Its ID is its own: it does not carry over from the last.
type Event struct {
	Name, ID string
	Data     []byte
}

// Reader reads the events of one stream.
type Reader struct {
	in      *bufio.Reader
	limit   int
	line    []byte
	started bool
	// afterCR means that a line feed, if it comes next, belongs to the last line.
	afterCR bool
}

// NewReader returns a reader that allows a line, and an event's data, limit bytes.
func NewReader(in io.Reader, limit int) *Reader {
	return &Reader{in: bufio.NewReader(in), limit: limit}
}

// Next returns the next event. At the end of the stream it returns [io.EOF], or
// [io.ErrUnexpectedEOF] if that cuts an event short.
func (r *Reader) Next() (Event, error) {
	var event Event
	for {
		line, err := r.readLine()
		if errors.Is(err, io.EOF) && (len(line) > 0 || event.Name != "" || event.Data != nil) {
			err = io.ErrUnexpectedEOF
		}
		switch {
		case err != nil:
			return Event{}, err
		case len(line) > 0:
			if event.add(line); len(event.Data) > r.limit {
				return Event{}, ErrTooLarge
			}
		case event.Name != "" || event.Data != nil:
			// A browser drops an event with no data, but servers end streams with one.
			event.Data = bytes.TrimSuffix(event.Data, []byte("\n"))
			return event, nil
		default:
			event = Event{}
		}
	}
}

func (e *Event) add(line []byte) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(field) {
	case "event":
		e.Name = string(value)
	case "data":
		e.Data = append(append(e.Data, value...), '\n')
	case "id":
		if !bytes.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }) { // it goes back in a header
			e.ID = string(value)
		}
	}
}

// readLine returns a line that ends in LF, CR or both, without waiting for more.
func (r *Reader) readLine() ([]byte, error) {
	r.line = r.line[:0]
	for {
		if _, err := r.in.Peek(1); err != nil {
			return r.line, err
		}
		chunk, _ := r.in.Peek(r.in.Buffered())
		if skip := r.afterCR && chunk[0] == '\n'; skip {
			r.afterCR = false
			_, _ = r.in.Discard(1) // it is buffered
			continue
		}
		end := bytes.IndexAny(chunk, "\r\n")
		r.afterCR = end >= 0 && chunk[end] == '\r'
		if end >= 0 {
			chunk = chunk[:end+1]
		}
		r.line = append(r.line, chunk...)
		_, _ = r.in.Discard(len(chunk)) // they are buffered
		if len(r.line) > r.limit {
			return nil, ErrTooLarge
		}
		if end >= 0 {
			return r.finishLine(), nil
		}
	}
}

func (r *Reader) finishLine() []byte {
	line := r.line[:len(r.line)-1]
	if !r.started {
		line, r.started = bytes.TrimPrefix(line, []byte("\ufeff")), true
	}
	return line
}
