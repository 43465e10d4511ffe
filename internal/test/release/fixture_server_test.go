package release

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/server"
)

const (
	keptAssistant = "11111111-1111-4111-8111-111111111111"
	keptThread    = "22222222-2222-4222-8222-222222222222"
)

// serve starts a server, and returns the way to send it a request that must succeed.
func serve(ctx context.Context, s storeurl.Store) (call func(method, path, body string) string, stop func()) {
	served := must(server.New(ctx, server.Config{Store: s, Graphs: []fermata.AnyGraph{keptGraph(new(int))}}))
	return func(method, path, body string) string {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		request := httptest.NewRequestWithContext(ctx, method, "http://localhost"+path, strings.NewReader(body))
		request.RemoteAddr = "127.0.0.1:1"
		request.Header.Set("Content-Type", "application/json")
		reply := httptest.NewRecorder()
		if served.ServeHTTP(reply, request); reply.Code >= http.StatusMultipleChoices {
			panic(fmt.Sprintf("%s %s: %d %s", method, path, reply.Code, reply.Body))
		}
		return reply.Body.String()
	}, func() { must(0, served.Shutdown(ctx)) }
}

// populateServer leaves an answer that the server has accepted and not yet applied.
func populateServer(ctx context.Context, s storeurl.Store) {
	call, stop := serve(ctx, s)
	defer stop()
	call("POST", "/assistants", `{"assistant_id":"`+keptAssistant+`","graph_id":"kept","name":"first"}`)
	call("PATCH", "/assistants/"+keptAssistant, `{"name":"second"}`)
	call("PUT", "/store/items", `{"namespace":["users","u1"],"key":"likes","value":{"drink":"tea"}}`)
	call("POST", "/runs/crons", `{"assistant_id":"kept","schedule":"0 0 29 2 *","input":{"title":"leap"}}`)
	call("POST", "/threads", `{"thread_id":"`+keptThread+`","ttl":{"strategy":"delete","ttl":50000000}}`)
	call("POST", "/threads/"+keptThread+"/runs/wait", `{"assistant_id":"`+keptAssistant+`","input":{"title":"v1"}}`)
	call("POST", "/threads/"+keptThread+"/runs", `{"assistant_id":"`+keptAssistant+`","command":{"resume":"accepted"},"after_seconds":2}`)
}

func checkServer(t *testing.T, s storeurl.Store, file string) {
	t.Helper()
	call, stop := serve(t.Context(), s)
	defer stop()
	var runs []struct {
		ID string `json:"run_id"`
	}
	if must(0, json.Unmarshal([]byte(call("GET", "/threads/"+keptThread+"/runs", "")), &runs)); len(runs) != 2 {
		t.Fatalf("%s has the runs %v", file, runs)
	}
	for _, c := range []struct{ method, path, body, want string }{
		{"GET", "/threads/" + keptThread + "/runs/" + runs[0].ID + "/join", "", `"log":["accepted `},
		{"GET", "/threads/" + keptThread + "/runs/" + runs[1].ID, "", `"status":"success"`},
		{"GET", "/assistants/" + keptAssistant, "", `"name":"second"`},
		{"POST", "/assistants/" + keptAssistant + "/versions", "{}", `"name":"first"`},
		{"GET", "/store/items?namespace=users.u1&key=likes", "", `{"drink":"tea"}`},
		{"POST", "/runs/crons/search", "{}", `{"title":"leap"}`},
	} {
		if got := call(c.method, c.path, c.body); !strings.Contains(got, c.want) {
			t.Errorf("%s: %s lacks %s: %s", file, c.path, c.want, got)
		}
	}
}
