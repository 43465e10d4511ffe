package sse

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readAll(in io.Reader, limit int) (events []string, err error) {
	for r := NewReader(in, limit); ; {
		event, err := r.Next()
		if err != nil {
			return events, err
		}
		events = append(events, fmt.Sprintf("%s|%s|%s", event.Name, event.ID, event.Data))
	}
}

var streams = []struct {
	name, text string
	want       []string
	err        error
}{
	{"plain", "event: a\ndata: 1\nid: 0\n\nevent: b\ndata: 2\n\n", []string{"a|0|1", "b||2"}, io.EOF},
	{"CRLF and BOM", "\ufeffevent: a\r\ndata: 1\r\n\r\n", []string{"a||1"}, io.EOF},
	{"CR", "event:a\rdata:1\r\r", []string{"a||1"}, io.EOF},
	{"lines of data", "data: 1\ndata\ndata:  2\n\n", []string{"||1\n\n 2"}, io.EOF},
	{"heartbeats", ": hi\n\n\n:\nretry: 5\n\nevent: end\n\n", []string{"end||"}, io.EOF},
	{"an ID unfit for a header", "id: a\x00b\ndata: 1\n\n", []string{"||1"}, io.EOF},
	{"cut between lines", "data: 1\n\ndata: 2\n", []string{"||1"}, io.ErrUnexpectedEOF},
	{"cut in a line", "dat", nil, io.ErrUnexpectedEOF},
	{"a long line", ": " + strings.Repeat("x", 64), nil, ErrTooLarge},
	{"many lines", strings.Repeat("data: 12345678\n", 8), nil, ErrTooLarge},
}

func TestReader(t *testing.T) {
	for _, stream := range streams {
		got, err := readAll(strings.NewReader(stream.text), 64)
		if !slices.Equal(got, stream.want) || !errors.Is(err, stream.err) {
			t.Errorf("%s: got %q, %v; want %q, %v", stream.name, got, err, stream.want, stream.err)
		}
	}
}

// FuzzReader checks that how a stream is split into reads makes no difference.
func FuzzReader(f *testing.F) {
	for _, stream := range streams {
		f.Add(stream.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole, wholeErr := readAll(strings.NewReader(text), 64)
		split, splitErr := readAll(iotest.OneByteReader(strings.NewReader(text)), 64)
		if !slices.Equal(whole, split) || !errors.Is(wholeErr, splitErr) {
			t.Fatalf("read whole: %q, %v; by the byte: %q, %v", whole, wholeErr, split, splitErr)
		}
	})
}
