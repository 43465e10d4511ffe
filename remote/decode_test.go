package remote_test

import (
	"errors"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/remote"
)

func TestChunks(t *testing.T) {
	for data, want := range map[string][]llm.Chunk{
		`[{"type":"AIMessageChunk","id":"1","content":"Hi"},{}]`:                                                {{ID: "1", Text: "Hi"}},
		`[{"type":"AIMessageChunk","id":"1","content":"","response_metadata":{"fermata":{"discard":true}}},{}]`: {{ID: "1", Discard: true}},
		`[{"type":"tool","id":"2","content":"refunded"},{}]`:                                                    nil,
	} {
		equal(t, data, remote.Event{Name: "messages", Data: []byte(data)}.Chunks(), want)
		equal(t, "custom", remote.Event{Name: "custom", Data: []byte(data)}.Chunks(), nil)
	}
}

func TestDecode(t *testing.T) {
	got := must(remote.Decode[order](fermata.Values{"log": []byte(`["a"]`), "n": []byte("3"), "other": []byte("1")}))
	equal(t, "log", got.Log.Slice(), []string{"a"})
	equal(t, "n", got.N.Value(), 3)
	if _, err := remote.Decode[order](fermata.Values{"item": []byte("1")}); err == nil {
		t.Error("a number was taken for text")
	}
}

func TestInputThatIsNotJSONNamesItsField(t *testing.T) {
	client, stop := serveSupport()
	defer stop()
	_, err := client.Wait(t.Context(), remote.RunRequest{Assistant: "support", Input: fermata.Values{"messages": []byte("hello")}})
	if e, ok := errors.AsType[*fermata.StateError](err); !ok || e.Field != "messages" {
		t.Errorf("got %v", err)
	}
}
