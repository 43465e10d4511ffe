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

// stored decodes a client's message, and passes it through JSON as a store does.
func stored(t *testing.T, sent string) (m llm.Message) {
	t.Helper()
	decoded, err := chat.Decode([]byte(sent))
	if err != nil {
		t.Fatalf("%s: %v", sent, err)
	}
	if err := json.Unmarshal(wire.Raw(decoded), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

func assertJSON(t *testing.T, got json.RawMessage, want string) {
	t.Helper()
	var values [2]any
	for i, text := range []string{want, string(got)} {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&values[i]); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(values[0], values[1]); diff != "" {
		t.Error(diff)
	}
}

func TestBlocksReachTheModelAndComeBackAsSent(t *testing.T) {
	const data = "JVBERi0xLjQK"
	bytes := []byte("%PDF-1.4\n")
	pdf := func(name string) llm.Message {
		return llm.Message{Files: []llm.File{{Name: name, MediaType: "application/pdf", Data: bytes}}}
	}
	png := llm.Message{Images: []llm.Image{{MediaType: "image/png", Data: bytes}}}
	for block, want := range map[string]llm.Message{
		`{"type":"file","mimeType":"application/pdf","data":"` + data + `"}`:                                  pdf(""),
		`{"type":"file","mime_type":"application/pdf","base64":"` + data + `","extras":{"filename":"a"}}`:     pdf("a"),
		`{"type":"file","file":{"filename":"a","file_data":"data:application/pdf;base64,` + data + `"}}`:      pdf("a"),
		`{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"` + data + `"}}`: pdf(""),
		`{"type":"image","mimeType":"image/png","data":"` + data + `","metadata":{"name":"a.png"}}`:           png,
		`{"type":"image_url","image_url":{"url":"data:image/png;base64,` + data + `","detail":"low"}}`:        png,
		`{"type":"image","url":"https://example.com/a"}`:                                                      {Images: []llm.Image{{URL: "https://example.com/a"}}},
		`{"type":"input_audio","input_audio":{"format":"wav","data":"` + data + `"}}`:                         {Files: []llm.File{{MediaType: "audio/wav", Data: bytes}}},
		`{"type":"text-plain","text":"a,b","mime_type":"text/csv"}`:                                           {Files: []llm.File{{MediaType: "text/csv", Data: []byte("a,b")}}},
		`{"type":"file","file_id":"file-1"}`:                                                                  {},
		`{"type":"map","zoom":9007199254740993,"text":"Oslo"}`:                                                {},
	} {
		content := `[{"type":"text","text":"Sé","cache_control":{"type":"ephemeral"}},` + block + `,"e."]`
		m := stored(t, `{"type":"human","content":`+content+`}`)
		assertJSON(t, chat.Encode(m).Content, content)
		if strings.Contains(string(wire.Raw(m.Extra)), data) {
			t.Errorf("%s is stored twice", block)
		}
		want.Role, want.Text, want.Extra = llm.RoleUser, "Sée.", m.Extra
		if diff := cmp.Diff(want, m); diff != "" {
			t.Errorf("%s\n%s", block, diff)
		}
	}
}

func TestAttachedMembersComeBack(t *testing.T) {
	for _, sent := range []string{
		`{"type":"human","content":"hi","additional_kwargs":{"order":9007199254740993},"response_metadata":{},"pinned":true}`,
		`{"type":"tool","content":"ok","tool_call_id":"a","status":"success","artifact":{"rows":[1]},"additional_kwargs":{},"response_metadata":{}}`,
		`{"type":"ai","content":"4","tool_calls":[],"invalid_tool_calls":[],"additional_kwargs":{"refusal":null},` +
			`"response_metadata":{"model_name":"m","finish_reason":"stop"}}`,
	} {
		again := wire.Raw(chat.Encode(stored(t, sent)))
		assertJSON(t, again, sent)
		assertJSON(t, wire.Raw(chat.Encode(stored(t, string(again)))), sent)
	}
}

func TestAnEditedMessageShowsItsNewContent(t *testing.T) {
	m := stored(t, `{"type":"human","content":["my card is 4111",{"type":"map"},{"type":"image","mimeType":"image/png","data":"AQ=="}]}`)
	m.Text, m.Images = "my card is XXXX", nil
	assertJSON(t, chat.Encode(m).Content, `[{"type":"text","text":"my card is XXXX"},{"type":"map"}]`)
}
