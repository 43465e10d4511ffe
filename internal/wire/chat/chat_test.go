package chat_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
)

func TestRoundTrip(t *testing.T) {
	call := llm.ToolCall{ID: "b", Name: "refund", Args: `{"order":9007199254740993}`, Extra: json.RawMessage(`{"signature":"s"}`)}
	reply := llm.Assistant("On it.", llm.ToolCall{ID: "a", Name: "cut", Args: `{"ord`}, call)
	reply.Reasoning, reply.Stop, reply.Model = []llm.Reasoning{{Text: "Hm.", Signature: "x", AfterText: 2}}, llm.StopLength, "m"
	reply.Extra = map[string]json.RawMessage{"openai": json.RawMessage(`{"phase":"commentary"}`)}
	invoice := llm.User("Pay this.")
	invoice.Files = []llm.File{{Name: "a.pdf", MediaType: "application/pdf", Data: []byte("%PDF")}, {URL: "https://example.com/b.pdf"}}
	reply.Usage = llm.Usage{Calls: 1, Input: 3, Output: 4, Cost: 0.5}
	for _, want := range []llm.Message{
		llm.System("Be brief."), reply, invoice, call.Result("ok"), call.Failure("no"),
		llm.User("a\x00b", llm.Image{URL: "https://example.com/a.png"}, llm.Image{MediaType: "image/png", Data: []byte{1, 2}}),
	} {
		want.ID = "id"
		got, err := chat.Decode(wire.Raw(chat.Encode(want)))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
}

func TestDecodeTakesWhatClientsSend(t *testing.T) {
	for _, form := range []string{
		`"hi"`, `["user","hi"]`, `{"role":"User","content":"hi"}`, `{"role":"user","text":"hi"}`,
		`{"type":"human","content":"hi","example":false,"additional_kwargs":{},"response_metadata":{},"name":null}`,
		`{"lc":1,"type":"constructor","id":["langchain_core","messages","HumanMessage"],"kwargs":{"content":"hi"}}`,
	} {
		if got, err := chat.Decode([]byte(form)); err != nil || !cmp.Equal(got, llm.User("hi")) {
			t.Errorf("%s gave %+v, %v", form, got, err)
		}
	}
	got, err := chat.Decode([]byte(`{"role":"assistant","content":null,"tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"}}]}`))
	if want := llm.Assistant("", llm.ToolCall{ID: "1", Name: "f", Args: "{}"}); err != nil || !cmp.Equal(got, want) {
		t.Errorf("an OpenAI reply gave %+v, %v", got, err)
	}
}

func TestDecodeHistory(t *testing.T) {
	const hi = `{"id":"1","type":"human","content":"hi"}`
	for input, want := range map[string]string{
		hi:                             `[{"id":"1","role":"user","text":"hi"}]`,
		`[{"type":"remove","id":"1"}]`: `[{"$remove":"1"}]`,
		`["old",{"type":"remove","id":"__remove_all__"},` + hi + `]`: `{"$set":[{"id":"1","role":"user","text":"hi"}]}`,
		`[{"role":"wizard","content":"hi"}]`:                         `message 1: its role or type is "wizard"`,
		`[{"role":"user","content":[{"type":"file"}]}]`:              `message 1: block 1: an image or a file needs a URL`,
		`["hi",{"role":"user","contents":"hi"}]`:                     `message 2: json: unknown field "contents"`,
	} {
		got, err := chat.DecodeHistory([]byte(input))
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.HasPrefix(string(got), want) {
			t.Errorf("%s gave %s, want %s", input, got, want)
		}
	}
}

func TestLooksLikeHistory(t *testing.T) {
	for field, want := range map[string]bool{
		`[{"id":"1","role":"user","text":"hi"}]`:  true,
		`[{"id":"1","role":"user","name":"Ada"}]`: false,
		`[{"id":"1","role":"user","age":3}]`:      false,
		`["hi"]`:                                  false,
	} {
		if got := chat.LooksLikeHistory([]byte(field)); got != want {
			t.Errorf("%s gave %v", field, got)
		}
	}
}

func FuzzDecodeHistory(f *testing.F) {
	f.Add(`[{"type":"ai","content":[{"type":"image_url","image_url":"data:image/png;base64,AQ=="}],"tool_calls":[{"args":{}}]}]`)
	f.Add(`{"$set":[["user","hi"],{"type":"constructor","id":["RemoveMessage"],"kwargs":{"id":"1"}}]}`)
	f.Fuzz(func(t *testing.T, input string) {
		if decoded, err := chat.DecodeHistory([]byte(input)); err == nil && !json.Valid(chat.EncodeHistory(decoded)) {
			t.Errorf("%s does not encode again", decoded)
		}
	})
}
