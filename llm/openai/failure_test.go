package openai_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/fakeapi"
	"github.com/fermata/fermata/llm/openai"
)

func TestWhatWaitingCannotMendIsNotTriedAgain(t *testing.T) {
	for name, test := range map[string]struct {
		handler  http.HandlerFunc
		overflow bool
	}{
		"no credit":             {fakeapi.JSON(429, `{"error":{"message":"Check your plan.","code":"insufficient_quota"}}`), false},
		"no credit, in stream":  {fakeapi.Events(`{"error":{"message":"Check your plan.","code":"insufficient_quota"}}`), false},
		"over a minute's share": {fakeapi.JSON(429, `{"error":{"message":"Request too large for m on tokens per min (TPM): Limit 30, Requested 90."}}`), true},
		"a proxy's limit":       {fakeapi.JSON(413, `<html>nginx</html>`), true},
		"overflow, in stream":   {fakeapi.Events(`{"error":{"message":"Too long.","code":"context_length_exceeded"}}`), true},
	} {
		_, server, err := ask(t, llm.Request{}, test.handler)
		_, overflow := errors.AsType[*llm.OverflowError](err)
		if err == nil || llm.Temporary(err) || overflow != test.overflow || len(server.Requests()) != 1 {
			t.Errorf("%s: got %v after %d requests", name, err, len(server.Requests()))
		}
	}
}

func TestTheDelayThatAProviderAsksFor(t *testing.T) {
	for _, test := range []struct {
		header, body string
		want         time.Duration
	}{
		{"90", `{}`, 90 * time.Second},
		{"-1", `{}`, 0},
		{"soon", `{}`, 0},
		{"Fri, 31 Dec 2100 23:59:59 GMT", `{}`, 24 * time.Hour},
		{"", `[{"error":{"message":"Quota.","details":[{"retryDelay": "34s"}]}}]`, 34 * time.Second},
		{"", `{"error":{"message":"Limit 6000, Used 5034, Requested 1443. Please try again in 1m4.5s. Need more?"}}`, 64500 * time.Millisecond},
	} {
		server := fakeapi.Start(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", test.header)
			http.Error(w, test.body, http.StatusTooManyRequests)
		})
		_, err := openai.New(openai.Config{Model: "m", BaseURL: server.URL, MaxRetries: -1}).Reply(t.Context(), llm.Request{})
		if e, ok := errors.AsType[*llm.Error](err); !ok || e.RetryAfter != test.want || !llm.Temporary(err) {
			t.Errorf("%q and %s gave %#v", test.header, test.body, err)
		}
	}
}

func TestARefusalThatCannotBeMendedEndsTheCall(t *testing.T) {
	_, server, err := ask(t, llm.Request{}, fakeapi.JSON(400, `{"error":{"message":"No user query found in messages."}}`))
	if !strings.Contains(fmt.Sprint(err), "No user query") || len(server.Requests()) != 2 {
		t.Errorf("got %v after %d requests", err, len(server.Requests()))
	}
}

func TestCallsBecomeTextForAServerThatWantsTheirTools(t *testing.T) {
	call := llm.ToolCall{ID: "a", Name: "look", Args: `{"at":"\ud800"}`}
	_, server, err := ask(t, llm.Request{Messages: []llm.Message{llm.Assistant("", call), call.Result("ok")}},
		fakeapi.JSON(400, `{"message":"The toolConfig field must be defined when using toolUse and toolResult content blocks."}`), hello)
	if err != nil {
		t.Fatal(err)
	}
	fakeapi.SameJSON(t, server.Requests()[1].Body, `{"model":"m","stream":true,"stream_options":{"include_usage":true},"messages":[
		{"role":"assistant","content":"[called look with {\"at\":\"\ufffd\"}]"},{"role":"user","content":"[the result of look]\nok"}]}`)
}
