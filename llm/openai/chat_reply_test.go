package openai_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/fakeapi"
	"github.com/fermata/fermata/llm/openai"
)

func TestACallKeepsItsArgumentsHoweverItIsStreamed(t *testing.T) {
	const drafts, spam = `{"only":"drafts"}`, `{"only":"spam"}`
	piece := func(index int, id, name, args string) string {
		return delta(fmt.Sprintf(`{"tool_calls":[{"index":%d,"id":%q,"function":{"name":%q,"arguments":%q}}]}`, index, id, name, args))
	}
	one := []llm.ToolCall{{ID: "a", Name: "purge", Args: drafts}}
	two := func(first, second string) []llm.ToolCall {
		return []llm.ToolCall{{ID: first, Name: "purge", Args: drafts}, {ID: second, Name: "purge", Args: spam}}
	}
	for name, test := range map[string]struct {
		events []string
		want   []llm.ToolCall
	}{
		"arguments under another ID":    {[]string{piece(0, "a", "purge", ""), piece(0, "b", "", drafts)}, one},
		"a new ID and the name in each": {[]string{piece(0, "a", "purge", ""), piece(0, "b", "purge", drafts[:5]), piece(0, "c", "purge", drafts[5:])}, one},
		"arguments under another index": {[]string{piece(0, "a", "purge", ""), piece(1, "", "", drafts)}, one},
		"the name comes late":           {[]string{piece(0, "a", "", drafts), piece(0, "", "purge", "")}, one},
		"the name in pieces":            {[]string{piece(0, "a", "pur", ""), piece(0, "", "ge", drafts)}, one},
		"{} holds the place":            {[]string{piece(0, "a", "purge", "{}"), piece(0, "b", "", drafts)}, one},
		"the whole is repeated":         {[]string{piece(0, "a", "purge", drafts[:5]), piece(0, "", "", drafts[5:]), piece(0, "a", "purge", drafts)}, one},
		"again under another index":     {[]string{piece(0, "a", "purge", ""), piece(1, "a", "purge", drafts), piece(2, "a", "purge", drafts)}, one},
		"arguments as an object":        {[]string{delta(`{"tool_calls":[{"id":"a","function":{"name":"purge","arguments":` + drafts + `}}]}`)}, one},
		"two at one index":              {[]string{piece(0, "a", "purge", drafts), piece(0, "b", "purge", ""), piece(0, "", "", spam)}, two("a", "b")},
		"two with no ID":                {[]string{piece(0, "", "purge", drafts), piece(0, "", "purge", spam)}, two("", "")},
		"two with one ID":               {[]string{piece(0, "a", "purge", drafts), piece(1, "a", "purge", spam)}, two("a", "a")},
	} {
		got, _, err := ask(t, llm.Request{}, fakeapi.Events(append(test.events, finish("tool_calls"))...))
		if diff := cmp.Diff(test.want, got.ToolCalls); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestUsageAsServersReportIt(t *testing.T) {
	for usage, want := range map[string]llm.Usage{
		`{"prompt_tokens":10,"completion_tokens":5,"total_tokens":915}`:          {Input: 10, Output: 905},
		`{"prompt_tokens":10,"completion_tokens":5}`:                             {Input: 10, Output: 5},
		`{"prompt_tokens":10,"completion_tokens":5,"prompt_cache_hit_tokens":8}`: {Input: 10, Output: 5, CacheRead: 8},
	} {
		got, _, err := ask(t, llm.Request{}, fakeapi.Events(finish("stop"), `{"usage":`+usage+`}`, `{"usage":{"prompt_tokens":0}}`))
		if want.Calls = 1; err != nil || got.Usage != want {
			t.Errorf("%s gave %+v, %v", usage, got.Usage, err)
		}
	}
}

func TestAReplyThatLostItsCallIsAnError(t *testing.T) {
	for _, reason := range []string{"tool_calls", "function_call_filter: MALFORMED_FUNCTION_CALL"} {
		if _, _, err := ask(t, llm.Request{}, fakeapi.Events(finish(reason))); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s: got %v", reason, err)
		}
	}
}

func TestReasoningDetailsGoBackJoinedAndOnlyToTheirModel(t *testing.T) {
	details := func(pieces string) string { return delta(`{"reasoning_details":[` + pieces + `]}`) }
	server := fakeapi.Start(t, fakeapi.Events(
		details(`{"type":"reasoning.text","index":0,"text":"A","signature":null}`),
		details(`{"type":"reasoning.text","index":0,"text":"b."}`), delta(`{"content":"So."}`),
		details(`{"type":"reasoning.text","index":0,"signature":"s1"}`),
		details(`{"type":"reasoning.text","index":0,"text":"C.","signature":"s2"},{"type":"reasoning.encrypted","index":0,"data":"x"}`),
		details(`{"type":"reasoning.encrypted","index":0,"data":"y"}`), finish("stop"),
	))
	var history []llm.Message
	for _, model := range []string{"m", "m", "other"} {
		reply, err := openai.New(openai.Config{Model: model, BaseURL: server.URL}).Reply(t.Context(), llm.Request{Messages: history})
		if err != nil || reply.Reasoning[0].Text != "Ab.C." {
			t.Fatalf("got %+v, %v", reply, err)
		}
		history = []llm.Message{reply}
	}
	var body struct{ Messages json.RawMessage }
	if err := json.Unmarshal([]byte(server.Requests()[1].Body), &body); err != nil {
		t.Fatal(err)
	}
	fakeapi.SameJSON(t, string(body.Messages), `[{"role":"assistant","content":"So.","reasoning_details":[
		{"type":"reasoning.text","index":0,"text":"Ab.","signature":"s1"},{"type":"reasoning.text","index":0,"text":"C.","signature":"s2"},
		{"type":"reasoning.encrypted","index":0,"data":"x"},{"type":"reasoning.encrypted","index":0,"data":"y"}]}]`)
	if other := server.Requests()[2].Body; strings.Contains(other, "reasoning") {
		t.Errorf("another model got %s", other)
	}
}
