package anthropic_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/fakeapi"
)

func TestAPausedTurnGoesOn(t *testing.T) {
	const found = `{"type":"web_search_tool_result","tool_use_id":"srvtoolu_1","content":[]}`
	paused := reply(`{"stop_reason":"pause_turn"}`, startText, delta(0, "text", "text", "Searching. "),
		start(1, `{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{}}`), delta(1, "input_json", "partial_json", `{"query":"q"}`))
	resumed := reply(`{"stop_reason":"end_turn"}`, start(0, found), start(1, `{"type":"text","text":""}`),
		`{"type":"content_block_delta","index":1,"delta":{"type":"citations_delta","citation":{"url":"https://example.com"}}}`,
		delta(1, "text", "text", "Found."))
	history := []llm.Message{llm.User("Look.")}
	got, first, err := ask(t, llm.Request{Messages: history}, paused, resumed)
	if err != nil || got.Text != "Searching. Found." || got.Stop != "" || got.Usage.Calls != 2 || got.Usage.Output != 14 {
		t.Fatalf("got %+v, %v", got, err)
	}
	if !strings.Contains(string(got.Extra["anthropic"]), "example.com") {
		t.Errorf("the citation is not in %s", got.Extra)
	}
	_, later, err := ask(t, llm.Request{Messages: append(history, got, llm.User("And?"))}, hello)
	if err != nil {
		t.Fatal(err)
	}
	const soFar = `{"type":"text","text":"Searching. "},{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{"query":"q"}}`
	for body, want := range map[string]string{
		first.Requests()[1].Body: soFar,
		later.Requests()[0].Body: soFar + "," + found + `,{"type":"text","text":"Found."}`,
	} {
		var sent struct{ Messages []json.RawMessage }
		if err := json.Unmarshal([]byte(body), &sent); err != nil {
			t.Fatal(err)
		}
		fakeapi.SameJSON(t, string(sent.Messages[1]), `{"role":"assistant","content":[`+want+`]}`)
	}
}

func TestATurnThatAlwaysPausesEndsEarly(t *testing.T) {
	got, server, err := ask(t, llm.Request{}, reply(`{"stop_reason":"pause_turn"}`, startText, delta(0, "text", "text", ".")))
	if err != nil || got.Stop != llm.StopLength || len(server.Requests()) != 10 {
		t.Errorf("got %+v, %v after %d requests", got, err, len(server.Requests()))
	}
}
