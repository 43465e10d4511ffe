package telemetry_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store/memory"
	"github.com/fermata/fermata/telemetry"
	"github.com/fermata/fermata/telemetry/prom"
)

func TestMetricsInPrometheusForm(t *testing.T) {
	measure, handler, err := prom.New(prom.Config{})
	if err != nil {
		t.Fatal(err)
	}
	scrape := func() string {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/", nil))
		return recorder.Body.String()
	}
	threads := memory.New()
	must(assistant().With(using(measure)).Thread(threads, "secret-1").Run(t.Context(), agent.Say("secret")))
	must(asking().With(using(measure)).Thread(threads, "secret-2").Run(t.Context(), nil))
	var during string
	must(must(fermata.Workflow("busy", func(context.Context, *order) error {
		during = scrape()
		return nil
	})).With(using(measure)).Invoke(t.Context(), nil))
	equal(t, "active during a run", strings.Contains(during, `fermata_run_active{fermata_graph="busy"} 1`), true)

	const model = `fermata_graph="helper",gen_ai_operation_name="chat",gen_ai_response_model="scripted"`
	text := scrape()
	for _, line := range []string{
		`fermata_run_active{fermata_graph="busy"} 0`,
		`fermata_run_duration_seconds_count{fermata_graph="review",fermata_outcome="paused",fermata_verb="run"} 1`,
		`fermata_step_duration_seconds_count{fermata_graph="helper",fermata_outcome="done"} 3`,
		`fermata_task_duration_seconds_count{error_type="tool_error",fermata_graph="helper",fermata_node="tools",fermata_outcome="done"} 1`,
		`fermata_call_duration_seconds_count{fermata_graph="review",fermata_kind="do",fermata_node="review",fermata_outcome="done"} 1`,
		`gen_ai_client_operation_duration_seconds_count{fermata_graph="helper",fermata_outcome="done",gen_ai_operation_name="execute_tool",gen_ai_tool_name="echo"} 1`,
		`gen_ai_client_token_usage_sum{` + model + `,gen_ai_token_type="input"} 3000`,
		`gen_ai_client_token_usage_sum{` + model + `,gen_ai_token_type="output"} 30`,
		`fermata_model_cost_total{` + model + `} 0.75`,
	} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	equal(t, "a thread's ID in a label", strings.Contains(text, "secret"), false)
}

func TestLogs(t *testing.T) {
	var out bytes.Buffer
	traces, recorder := tracing(false)
	b := fermata.NewBuilder[order]("flaky")
	b.Node("send", func(context.Context, *order) error { return errors.New("no route") })
	b.Configure("send", fermata.NodeConfig[order]{Retry: fermata.Retry{Attempts: 2, Delay: 1}})
	b.Edge(fermata.Start, "send")
	options := using(traces, telemetry.Logs(slog.New(slog.NewJSONHandler(&out, nil))))
	if _, err := must(b.Compile()).With(options).Thread(memory.New(), "a").Run(t.Context(), nil); err == nil {
		t.Fatal("the run did not fail")
	}
	must(asking().With(options).Thread(memory.New(), "b").Run(t.Context(), nil))

	type record struct {
		Level, Msg, Thread, Path string
		Attempt                  int
		TraceID                  string `json:"trace_id"`
	}
	var got []record
	for line := range bytes.Lines(out.Bytes()) {
		var r record
		must(0, json.Unmarshal(line, &r))
		got = append(got, r)
	}
	traceOf := func(name string) string {
		return spans(recorder.Ended()).last(t, name).SpanContext().TraceID().String()
	}
	equal(t, "records", got, []record{
		{"WARN", "task failed", "a", "send", 1, traceOf("run flaky")},
		{"WARN", "task failed", "a", "send", 2, traceOf("run flaky")},
		{"ERROR", "run failed", "a", "", 0, traceOf("run flaky")},
		{"INFO", "run paused", "b", "", 0, traceOf("run review")},
	})
	equal(t, "errors", strings.Count(out.String(), "no route"), 3)
}

func TestARunThatIsTakenOverHasNotFailed(t *testing.T) {
	var out bytes.Buffer
	traces, recorder := tracing(false)
	options := using(traces, telemetry.Logs(slog.New(slog.NewTextHandler(&out, nil))))
	options.RunID = "once"
	thread := link.With(asking().With(options).Thread(memory.New(), "t"), link.Control{Once: true})
	must(thread.Run(t.Context(), nil))
	_, err := thread.Run(t.Context(), nil)
	equal(t, "refused as a repeat", errors.Is(err, link.ErrRepeated), true)
	equal(t, "logged as reused", strings.Contains(out.String(), `level=INFO msg="run reused"`), true)
	equal(t, "an error in the log", strings.Contains(out.String(), "error="), false)
	for _, span := range recorder.Ended() {
		equal(t, "the error of "+span.Name(), span.Status().Description, "")
	}
}
