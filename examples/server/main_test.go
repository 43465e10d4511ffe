package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

func TestEveryGraphRunsWithNoKey(t *testing.T) {
	served, err := graphs(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	srv, err := server.New(t.Context(), server.Config{Graphs: served, Store: memory.New()})
	if err != nil {
		t.Fatal(err)
	}
	for graph, questions := range map[string]int{"deploygate": 1, "shapes": 3, "chat": 0} {
		body := `{"assistant_id": "` + graph + `", "input": {"messages": [{"role": "user", "content": "ship v2.3"}]}}`
		reply := httptest.NewRecorder()
		srv.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "http://localhost/runs/wait", strings.NewReader(body)))
		var values map[string]json.RawMessage
		var interrupts []json.RawMessage
		if err := json.Unmarshal(reply.Body.Bytes(), &values); err != nil || values["messages"] == nil {
			t.Fatalf("%s: %d %s", graph, reply.Code, reply.Body)
		}
		if _ = json.Unmarshal(values["__interrupt__"], &interrupts); len(interrupts) != questions {
			t.Errorf("%s asks %d questions, want %d: %s", graph, len(interrupts), questions, reply.Body)
		}
	}
	if err := srv.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
}
