package agent_test

import (
	"context"
	"errors"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
)

// stoppable is a model that streams its text and, if stop is set, has its run stopped.
type stoppable struct {
	text string
	stop context.CancelFunc
}

func (m *stoppable) Reply(ctx context.Context, req llm.Request) (llm.Message, error) {
	req.Send(llm.Chunk{Text: m.text})
	if m.stop != nil {
		m.stop()
		<-ctx.Done()
		return llm.Message{}, ctx.Err()
	}
	return llm.Assistant(m.text), nil
}

func (m *stoppable) stopAfter(t *testing.T, text string, verb func(context.Context) (snapshot, error)) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	*m = stoppable{text, stop}
	if _, err := verb(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	*m = stoppable{text: "Whole."}
}

func TestStoppedReplyKeepsItsText(t *testing.T) {
	quiet := func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error) {
		req.Quiet = true
		return next.Reply(ctx, req)
	}
	for name, test := range map[string]struct {
		config agent.Config
		kept   bool
	}{
		"asked for":           {agent.Config{KeepStopped: true}, true},
		"not asked for":       {agent.Config{}, false},
		"held back by a hook": {agent.Config{KeepStopped: true, WrapModel: quiet}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var model stoppable
			test.config.Model = &model
			thread := newThread(test.config)
			model.stopAfter(t, "Once", func(ctx context.Context) (snapshot, error) { return thread.Run(ctx, agent.Say("A story.")) })
			model.stopAfter(t, "Once upon", thread.Continue)
			res := must(thread.With(fermata.Options{Abandon: true}).Run(t.Context(), agent.Say("Shorter.")))
			want := []string{"user: A story.", "user: Shorter.", "assistant: Whole."}
			if test.kept {
				want = []string{"user: A story.", "assistant: Once upon", "user: Shorter.", "assistant: Whole."}
				same(t, res.State.Messages.At(1).Stop, llm.StopCancelled)
			}
			same(t, said(res), want)
		})
	}
}

func TestShutdownCutsNoReplyShort(t *testing.T) {
	var model stoppable
	thread := newThread(agent.Config{Model: &model, KeepStopped: true})
	model.stopAfter(t, "Once", func(ctx context.Context) (snapshot, error) { return thread.Run(ctx, agent.Say("A story.")) })
	same(t, said(must(thread.Continue(t.Context()))), []string{"user: A story.", "assistant: Whole."})
}

func TestCancelledThreadKeepsTheTextAtOnce(t *testing.T) {
	model := stoppable{text: "Once upon"}
	thread := newThread(agent.Config{Model: &model, KeepStopped: true})
	model.stop = func() {
		if err := thread.Cancel(t.Context(), "stop"); err != nil {
			t.Error(err)
		}
	}
	_, _ = thread.Run(t.Context(), agent.Say("A story."))
	res := must(thread.State(t.Context()))
	same(t, []any{res.Status, said(res)}, []any{fermata.StatusCancelled, []string{"user: A story.", "assistant: Once upon"}})
}
