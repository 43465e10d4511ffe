package channels

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server/internal/queue"
)

// logOf logs the chunks as the node "model" would.
func logOf(chunks ...llm.Chunk) (log []runs.Event) {
	for i, chunk := range chunks {
		pair := []any{chat.EncodeChunk(chunk), wire.MessageOrigin{Node: "model", TaskNS: "model:1"}}
		log = append(log, runs.Event{ID: int64(i), Name: wire.ModeMessages, Data: wire.Raw(pair)})
	}
	return log
}

func told(log []runs.Event, outcome queue.Outcome) (events []Event) {
	teller := NewTeller(&queue.Run{}, 1, func(event Event) { events = append(events, event) })
	teller.Start()
	for _, entry := range log {
		teller.Entry(entry)
	}
	_ = teller.End(outcome, func() (wire.Object, error) { return nil, nil })
	return events
}

// wantMessages compares the messages channel, less the deltas, with lines of "ID EVENT CONTENT".
func wantMessages(t *testing.T, events []Event, want ...string) {
	t.Helper()
	var got []string
	for _, event := range events {
		if d, _ := event.Params.Data.(data); event.Method == messages && d["delta"] == nil {
			line := fmt.Sprint(d["id"], " ", d["event"])
			if d["event"] == "content-block-finish" {
				line += " " + string(wire.Raw(d["content"]))
			}
			got = append(got, line)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func piece(index int, id, args string) llm.Chunk {
	return llm.Chunk{ID: "m", ToolCall: &llm.ToolCallChunk{Index: index, ID: id, Name: id, Args: args}}
}

func TestInterleavedCallsAreToldOneAtATime(t *testing.T) {
	log := logOf(llm.Chunk{ID: "m", Reasoning: "hm"}, piece(0, "a", `{"x":`), piece(1, "b", `{"y"`), piece(0, "", `1}`), piece(1, "", `:`))
	wantMessages(t, told(log, queue.Outcome{}),
		"m message-start",
		"m content-block-start", `m content-block-finish {"reasoning":"hm","type":"reasoning"}`,
		"m content-block-start", `m content-block-finish {"args":{"x":1},"id":"a","name":"a","type":"tool_call"}`,
		"m content-block-start",
		`m content-block-finish {"args":"{\"y\":","error":"the arguments are not a JSON object","id":"b","name":"b","type":"invalid_tool_call"}`,
		"m message-finish")
}

func TestRepliesThatBreakOff(t *testing.T) {
	log := logOf(llm.Chunk{ID: "m", Text: "He"}, llm.Chunk{ID: "m", Discard: true}, llm.Chunk{ID: "n", Text: "Hi"})
	wantMessages(t, told(log, queue.Outcome{Status: wire.RunInterrupted}),
		"m message-start", "m content-block-start", "m error", "n message-start", "n content-block-start", "n error")
}

func TestLongArgumentsCostLinearSpace(t *testing.T) {
	const pieces, each = 2000, "0123456789"
	chunks := []llm.Chunk{piece(0, "a", `{"text":"`)}
	for range pieces {
		chunks = append(chunks, piece(0, "", each))
	}
	if size := len(wire.Raw(told(logOf(chunks...), queue.Outcome{}))); size > 15*pieces*len(each) {
		t.Errorf("%d bytes of arguments were told in %d", pieces*len(each), size)
	}
}

func TestNumbersSurviveATrimmedLogAndATakeover(t *testing.T) {
	var log []runs.Event
	for _, id := range []int64{0, 1, 2, 1_000_000_000, 1_000_000_001} {
		log = append(log, runs.Event{ID: id, Name: wire.ModeValues, Data: json.RawMessage(`{}`)})
	}
	whole := told(log, queue.Outcome{})
	for i, event := range whole[1:] {
		if event.Seq <= whole[i].Seq || TurnOf(event.Seq) != 1 {
			t.Errorf("seq %d follows %d", event.Seq, whole[i].Seq)
		}
	}
	if diff := cmp.Diff(string(wire.Raw(whole[3:])), string(wire.Raw(told(log[2:], queue.Outcome{})[1:]))); diff != "" {
		t.Errorf("(-whole +trimmed):\n%s", diff)
	}
}

func TestNamedCustomEvents(t *testing.T) {
	var got []string
	for _, value := range []string{`{"name":"a","payload":1}`, `{"name":"b","payload":2}`, `{"name":"a"}`} {
		event := told([]runs.Event{{Name: wire.ModeCustom, Data: json.RawMessage(value)}}, queue.Outcome{})[1]
		if !event.Matches(wire.Subscription{Channels: []string{"custom"}}) {
			t.Errorf("%s is not on the custom channel", value)
		}
		if event.Matches(wire.Subscription{Channels: []string{"custom:a"}}) {
			got = append(got, string(wire.Raw(event.Params.Data)))
		}
	}
	if want := `{"name":"a","payload":1}`; strings.Join(got, " ") != want {
		t.Errorf("custom:a has %q, want %s", got, want)
	}
}
