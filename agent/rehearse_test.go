package agent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// desk is a supervisor that consults an analyst, refunds, and has a writer draft the reply.
type desk struct {
	graph                 *fermata.Graph[agent.State]
	lead, analyst, writer *llmtest.Model
	refunds, lookups      int
}

type amount struct {
	Cents int `json:"cents"`
}

func newDesk(t *testing.T, writerPrompt string, cents int) *desk {
	t.Helper()
	calls := func(name string, args any) llm.Message {
		return llm.Message{ToolCalls: []llm.ToolCall{llmtest.Call(name, args)}}
	}
	task := map[string]string{"task": "Order 7"}
	d := &desk{
		lead:    llmtest.Script(calls("analyst", task), calls("refund", amount{cents}), calls("writer", task), llm.Assistant("All done.")),
		analyst: llmtest.Script(calls("lookup", amount{1}), calls("lookup", amount{2}), calls("lookup", amount{3}), llm.Assistant("It is broken.")),
		writer: llmtest.Func(func(req llm.Request) (llm.Message, error) {
			if len(req.Messages) == 1 {
				return calls("lookup", amount{4}), nil
			}
			return llm.Assistant("Written as told: " + req.System), nil
		}),
	}
	lookup := llm.NewTool("lookup", "Looks up.", func(context.Context, amount) (string, error) { d.lookups++; return "found", nil })
	refund := llm.NewTool("refund", "Refunds.", func(context.Context, amount) (string, error) { d.refunds++; return "refunded", nil })
	member := func(name, system string, model llm.Model) agent.Member {
		graph, err := agent.New(agent.Config{Name: name, System: system, Model: model, Tools: []llm.Tool{lookup}})
		if err != nil {
			t.Fatal(err)
		}
		return agent.Member{Graph: graph, Description: name}
	}
	var err error
	d.graph, err = agent.Supervisor(agent.Config{Name: "lead", Model: d.lead, Tools: []llm.Tool{refund}},
		member("analyst", "Analyse.", d.analyst), member("writer", writerPrompt, d.writer))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func (d *desk) calls() string {
	return fmt.Sprintf("lead %d, analyst %d, writer %d, lookups %d, refunds %d",
		len(d.lead.Requests()), len(d.analyst.Requests()), len(d.writer.Requests()), d.lookups, d.refunds)
}

func (d *desk) record(t *testing.T) store.Store {
	t.Helper()
	s := memory.New()
	if _, err := d.graph.Thread(s, "t").Run(t.Context(), func(s *agent.State) { s.Messages.Append(llm.User("Refund me.")) }); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestARerunWithANewPromptMakesOnlyTheCallsThatDependOnIt(t *testing.T) {
	old := newDesk(t, "Be brief.", 20)
	s := old.record(t)
	if got, want := old.calls(), "lead 4, analyst 4, writer 2, lookups 4, refunds 1"; got != want {
		t.Fatalf("the recording made %s, want %s", got, want)
	}
	changed := newDesk(t, "Be warm.", 20)
	thread := changed.graph.Thread(s, "t").With(fermata.Options{Reuse: fermata.ReuseResults})
	var first fermata.CheckpointID
	for checkpoint := range thread.History(t.Context(), fermata.HistoryOptions{}) {
		first = checkpoint.ID
	}
	res, err := thread.Replay(t.Context(), first)
	if got, want := changed.calls(), "lead 1, analyst 0, writer 2, lookups 0, refunds 0"; err != nil || got != want {
		t.Fatalf("the rerun made %s (%v), want %s", got, err, want)
	}
	if got := res.State.Messages.At(6).Text; got != "Written as told: Be warm." {
		t.Errorf("the writer said %q", got)
	}
}

func TestEveryModelRequestCanBeRebuiltFromTheTrace(t *testing.T) {
	d := newDesk(t, "Be brief.", 20)
	var sent, traced []string
	for action, err := range fermata.Inspect(d.record(t), "t").Trace(t.Context()) {
		var request llm.RecordedRequest
		if data, _ := json.Marshal(action.Input); err != nil || json.Unmarshal(data, &request) != nil {
			t.Fatalf("%s: %v", data, err)
		}
		if request.Messages != nil {
			data, _ := json.Marshal(request)
			traced = append(traced, string(data))
		}
	}
	for _, request := range slices.Concat(d.lead.Requests(), d.analyst.Requests(), d.writer.Requests()) {
		data, _ := json.Marshal(request.Input().Value)
		sent = append(sent, string(data))
	}
	slices.Sort(sent)
	slices.Sort(traced)
	if len(sent) != 10 || !slices.Equal(sent, traced) {
		t.Errorf("the trace has\n%s\nand the models got\n%s", strings.Join(traced, "\n"), strings.Join(sent, "\n"))
	}
}

func TestInputsAddLessThanAQuarterToAChat(t *testing.T) {
	model := llmtest.Func(func(req llm.Request) (llm.Message, error) {
		return llm.Assistant(strings.Repeat(fmt.Sprint(len(req.Messages), " word "), 25)), nil
	})
	tool := llm.NewTool("lookup", strings.Repeat("Looks up. ", 50), func(context.Context, amount) (string, error) { return "", nil })
	graph, err := agent.New(agent.Config{Name: "chat", System: strings.Repeat("Be kind. ", 200), Model: model, Tools: []llm.Tool{tool}})
	s := memory.New()
	for turn := 0; turn < 60 && err == nil; turn++ {
		_, err = graph.Thread(s, "t").Run(t.Context(), func(s *agent.State) { s.Messages.Append(llm.User(strings.Repeat("Why? ", 20))) })
	}
	records, _ := s.Read(t.Context(), "t", 1, 1<<20)
	var all, inputs int
	for _, record := range records {
		var parts struct{ Given json.RawMessage }
		_ = json.Unmarshal(record.Data, &parts)
		all, inputs = all+len(record.Data), inputs+len(parts.Given)
	}
	if t.Logf("inputs take %d bytes of %d", inputs, all); err != nil || inputs == 0 || inputs > (all-inputs)/4 {
		t.Errorf("that is none or too much (%v)", err)
	}
}

func TestPlaybackOfAnAgentCallsNothingAndShowsAChangedPrompt(t *testing.T) {
	s := newDesk(t, "Be brief.", 20).record(t)
	for prompt, want := range map[string]string{"Be brief.": "<nil>", "Be warm.": "at \"system\"\n  - \"Be brief.\"\n  + \"Be warm.\""} {
		d := newDesk(t, prompt, 20)
		played, err := d.graph.Thread(s, "t").Playback(t.Context(), fermata.PlaybackOptions{})
		if got := fmt.Sprint(played.Difference); err != nil || !strings.Contains(got, want) {
			t.Errorf("the difference is %s (%v), want %s", got, err, want)
		}
		if got := d.calls(); got != "lead 0, analyst 0, writer 0, lookups 0, refunds 0" {
			t.Errorf("it made %s", got)
		}
	}
}

func TestALiveModelIsComparedWithTheRecordAndRunsNoTool(t *testing.T) {
	s := newDesk(t, "Be brief.", 20).record(t)
	for cents, want := range map[int]string{20: "lead 4, analyst 4, writer 2, lookups 0, refunds 0", 900: "lead 2, analyst 4, writer 0, lookups 0, refunds 0"} {
		d := newDesk(t, "Be brief.", cents)
		compared, err := llmtest.Compare(t.Context(), d.graph, s, "t")
		if err != nil || d.calls() != want {
			t.Fatalf("it made %s (%v), want %s", d.calls(), err, want)
		}
		report := compared[0].String()
		if differs := cents != 20; strings.Contains(report, "tool calls") != differs || strings.Contains(report, `"cents":900`) != differs {
			t.Error(report)
		}
	}
}
