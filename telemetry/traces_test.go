package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
	"github.com/fermata/fermata/telemetry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func using(interceptors ...fermata.Interceptor) fermata.Options {
	return fermata.Options{Interceptors: interceptors}
}

// tracing is the SDK of one process.
func tracing(content bool) (fermata.Interceptor, *tracetest.SpanRecorder) {
	recorder := tracetest.NewSpanRecorder()
	return telemetry.Traces(telemetry.TraceConfig{Provider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)), Content: content}), recorder
}

type spans []sdktrace.ReadOnlySpan

func (all spans) last(t *testing.T, name string) sdktrace.ReadOnlySpan {
	t.Helper()
	for _, span := range slices.Backward(all) {
		if span.Name() == name {
			return span
		}
	}
	t.Fatalf("no span is called %q", name)
	return nil
}

// lineage names a span's ancestors in its trace, and then itself.
func (all spans) lineage(span sdktrace.ReadOnlySpan) string {
	for _, parent := range all {
		if parent.SpanContext().Equal(span.Parent().WithRemote(false)) {
			return all.lineage(parent) + " > " + span.Name()
		}
	}
	return span.Name()
}

func attributes(span sdktrace.ReadOnlySpan, keys ...string) (values []any) {
	byKey := map[string]any{}
	for _, attribute := range span.Attributes() {
		byKey[string(attribute.Key)] = attribute.Value.AsInterface()
	}
	for _, key := range keys {
		values = append(values, byKey[key])
	}
	return values
}

type order struct {
	Approved bool `json:"approved"`
}

func asking() *fermata.Graph[order] {
	return must(fermata.Workflow("review", func(ctx context.Context, s *order) (err error) {
		if _, err = fermata.Do(ctx, "quote", func(context.Context, string) (string, error) { return "secret", nil }); err == nil {
			s.Approved, err = fermata.Ask[bool](ctx, "secret?")
		}
		return err
	}))
}

func TestARunLinksToTheOneThatPaused(t *testing.T) {
	threads := memory.New()
	first, before := tracing(false)
	paused := must(asking().With(using(first)).Thread(threads, "t").Run(t.Context(), nil))
	second, after := tracing(false)
	must(asking().With(using(second)).Thread(threads, "t").Resume(t.Context(), fermata.Answers{paused.Interrupts[0].ID: true}))

	run, resume := spans(before.Ended()).last(t, "run review"), spans(after.Ended()).last(t, "resume review")
	equal(t, "the pause", append(attributes(run, "fermata.outcome", "fermata.thread.id"), run.Status().Code), []any{"paused", "t", codes.Unset})
	if links := resume.Links(); len(run.Links()) != 0 || len(links) != 1 || !links[0].SpanContext.WithRemote(false).Equal(run.SpanContext()) {
		t.Errorf("the resume links to %v, want %v", links, run.SpanContext())
	}
	equal(t, "the task", attributes(spans(after.Ended()).last(t, "task review"), "fermata.attempt", "fermata.outcome"), []any{int64(2), "done"})
	equal(t, "spans of the resume, which reuses the quote", len(after.Ended()), 3)
}

func TestOneTraceAcrossARemoteGraph(t *testing.T) {
	there, far := tracing(false)
	srv := must(server.New(t.Context(), server.Config{
		Store: memory.New(), Graphs: []fermata.AnyGraph{asking()}, Options: using(there), Logger: slog.New(slog.DiscardHandler),
	}))
	web := httptest.NewServer(srv)
	defer web.Close()
	defer srv.Shutdown(t.Context()) //nolint:errcheck // its runs have ended

	client := must(remote.NewClient(remote.Config{URL: web.URL, HTTPClient: web.Client()}))
	b := fermata.NewBuilder[order]("shop")
	b.Subgraph("check", must(remote.NewGraph[order](client, remote.GraphConfig{Assistant: "review", Name: "afar"})))
	b.Edge(fermata.Start, "check")
	here, near := tracing(false)
	thread := must(b.Compile()).With(using(here)).Thread(memory.New(), "t")

	check := func(verb, leaf, want string) {
		t.Helper()
		all := spans(slices.Concat(near.Ended(), far.Ended()))
		equal(t, "the way down", all.lineage(all.last(t, leaf)), verb+" shop > step shop > task check > graph afar > step afar > task __remote__ > "+want)
		for _, span := range all {
			equal(t, "the trace of "+span.Name(), span.SpanContext().TraceID(), all[0].SpanContext().TraceID())
		}
		near.Reset()
		far.Reset()
	}
	paused := must(thread.Run(t.Context(), nil))
	check("run", "do quote", "run review > step review > task review > do quote")
	done := must(thread.Resume(t.Context(), fermata.Answers{paused.Interrupts[0].ID: true}))
	check("resume", "task review", "run review > step review > task review")
	equal(t, "approved", done.State.Approved, true)
}

func assistant() *fermata.Graph[agent.State] {
	type args struct {
		Word string `json:"word"`
	}
	call := llm.Assistant("", llmtest.Call("echo", args{"secret argument"}), llmtest.Call("broken", args{}))
	call.Usage = llm.Usage{Input: 1000, Output: 10}
	reply := llm.Assistant("secret reply")
	reply.Usage = llm.Usage{Input: 2000, Output: 20}
	return must(agent.New(agent.Config{
		Name: "helper", System: "secret instructions", Model: llm.Priced(llmtest.Script(call, reply), llm.Price{Input: 250}),
		Tools: []llm.Tool{
			llm.NewTool("echo", "", func(context.Context, args) (string, error) { return "secret result", nil }),
			llm.NewTool("broken", "", func(context.Context, args) (string, error) { return "", errors.New("secret trouble") }),
		},
	}))
}

func TestModelsAndToolsShowContentOnlyOnRequest(t *testing.T) {
	for _, content := range []bool{false, true} {
		interceptor, recorder := tracing(content)
		must(assistant().With(using(interceptor)).Thread(memory.New(), "t").Run(t.Context(), agent.Say("secret prompt")))
		all := spans(recorder.Ended())
		model, tool, broken := all.last(t, "chat scripted"), all.last(t, "execute_tool echo"), all.last(t, "execute_tool broken")

		equal(t, "the model", attributes(model, "gen_ai.operation.name", "gen_ai.conversation.id", "gen_ai.usage.input_tokens", "gen_ai.usage.cost"),
			[]any{"chat", "t", int64(2000), 0.5})
		equal(t, "the broken tool", append(attributes(broken, "error.type"), broken.Status().Code), []any{"tool_error", codes.Error})
		if !content {
			for _, span := range all {
				if text := fmt.Sprint(span.Attributes(), span.Status(), span.Events()); strings.Contains(text, "secret") {
					t.Errorf("%s shows content: %s", span.Name(), text)
				}
			}
			continue
		}
		shown := append(attributes(model, "gen_ai.system_instructions", "gen_ai.input.messages", "gen_ai.output.messages"),
			attributes(tool, "gen_ai.tool.call.arguments", "gen_ai.tool.call.result")...)
		for i, want := range []string{"instructions", "prompt", "reply", "argument", "result"} {
			if !strings.Contains(fmt.Sprint(shown[i]), "secret "+want) {
				t.Errorf("the %s shows as %v", want, shown[i])
			}
		}
	}
}

func TestFailuresAndNotes(t *testing.T) {
	interceptor, recorder := tracing(false)
	graph := must(fermata.Workflow("fail", func(ctx context.Context, _ *order) error {
		for key, value := range map[string]any{"ok": true, "tags": []string{"a"}, "big": uint64(1 << 63), "object": order{}, "none": nil} {
			fermata.Note(ctx, key, value)
		}
		panic("bad \xff")
	}))
	if _, err := graph.With(using(interceptor)).Invoke(t.Context(), nil); err == nil {
		t.Fatal("the run did not fail")
	}
	task := spans(recorder.Ended()).last(t, "task fail")
	equal(t, "notes", attributes(task, "fermata.note.ok", "fermata.note.tags", "fermata.note.big", "fermata.note.object", "fermata.note.none"),
		[]any{true, []string{"a"}, "9223372036854775808", `{"approved":false}`, "null"})
	for _, span := range recorder.Ended() {
		equal(t, span.Name(), append(attributes(span, "error.type"), span.Status().Code), []any{"panic", codes.Error})
		equal(t, "its text is UTF-8", strings.Contains(span.Status().Description, "bad \uFFFD"), true)
	}
}
