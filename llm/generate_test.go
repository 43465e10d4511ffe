package llm_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

type draft struct {
	Messages llm.History `json:"messages"`
	Order    order       `json:"order"`
}

func TestCallsAreNotPaidForTwice(t *testing.T) {
	writer := llmtest.Script(llm.Assistant("Hello"))
	parser := llmtest.Script(llm.Assistant(`{"id":"seven"}`), llm.Assistant("```json\n{\"id\":7}\n```"))
	graph, err := fermata.Workflow("draft", func(ctx context.Context, s *draft) error {
		reply, err := llm.Generate(ctx, llm.Fallback(breaksOff, writer), llm.Request{Name: "writer"})
		if err != nil {
			return err
		}
		s.Messages.Append(reply)
		var usage llm.Usage
		if s.Order, usage, err = llm.Extract[order](ctx, parser, llm.Request{}); err != nil {
			return err
		}
		if usage.Calls != 2 {
			t.Errorf("Extract counts %d calls, want both attempts on every entry", usage.Calls)
		}
		_, err = fermata.Ask[bool](ctx, "Send?")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	thread := graph.Thread(memory.New(), "t")
	var chunks []llm.Chunk
	var res fermata.Snapshot[draft]
	for event, err := range thread.Stream().Run(t.Context(), nil) {
		switch event := event.(type) {
		case fermata.CustomEvent:
			chunks = append(chunks, event.Value.(llm.Chunk))
		case fermata.ResultEvent[draft]:
			res = event.Snapshot
		case nil:
			t.Fatal(err)
		}
	}
	if res, err = thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: true}); err != nil {
		t.Fatal(err)
	}
	lost, kept := chunks[0].ID, res.State.Messages.Last().ID
	want := []llm.Chunk{
		{ID: lost, Name: "writer", Text: "Hel"}, {ID: lost, Name: "writer", Discard: true}, {ID: kept, Name: "writer", Text: "Hello"},
	}
	if diff := cmp.Diff(want, chunks); diff != "" || lost == kept {
		t.Errorf("ids %s and %s\n%s", lost, kept, diff)
	}
	if len(writer.Requests()) != 1 || len(parser.Requests()) != 2 || res.State.Order.ID != 7 {
		t.Fatalf("%d and %d calls gave %+v", len(writer.Requests()), len(parser.Requests()), res.State.Order)
	}
	if told := parser.Requests()[1].Messages[1].Text; !strings.Contains(told, "integer") {
		t.Errorf("the model was told %q", told)
	}
}

func TestExtractFails(t *testing.T) {
	for calls, reply := range map[int]llm.Message{1: {Text: `{"id":1}`, Stop: llm.StopRefusal}, 2: {Text: "Seven."}} {
		model := llmtest.Script(reply, reply, reply)
		_, usage, err := llm.Extract[order](t.Context(), model, llm.Request{})
		if e, ok := errors.AsType[*llm.OutputError](err); !ok || e.Reply.Text != reply.Text || len(model.Requests()) != calls || usage.Calls != calls {
			t.Errorf("got %v after %d calls", err, len(model.Requests()))
		}
	}
	if _, _, err := llm.Extract[[]int](t.Context(), llmtest.Script(), llm.Request{}); err == nil || !strings.Contains(err.Error(), "in a struct") {
		t.Errorf("got %v", err)
	}
}
