package agent_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

func TestParallelRouterRunsMembersSideBySideAndMerges(t *testing.T) {
	var l ledger
	var started sync.WaitGroup
	started.Add(2)
	scripts := map[string]*llmtest.Model{}
	specialist := func(name string, n int) agent.Member {
		scripts[name] = llmtest.Script(calling("refund", n), llm.Assistant(name+" is done."))
		model := llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
			if len(req.Messages) == 1 { // neither goes on until both have started
				started.Done()
				started.Wait()
			}
			return scripts[name].Reply(ctx, req)
		})
		return member(agent.Config{Name: name, Model: model, Tools: []llm.Tool{agent.Gate(l.refund())}})
	}
	chosen := llm.Assistant("", llmtest.Call("billing", nil), llmtest.Call("tech", map[string]string{"task": "The crash.", "why": "It crashed."}))
	model := llmtest.Script(chosen, llm.Assistant("Both are done."), llm.Assistant("You are welcome."))
	router := must(agent.ParallelRouter(agent.Config{Model: model}, specialist("billing", 1), specialist("tech", 2), specialist("legal", 3)))
	thread := router.Thread(memory.New(), "t")

	res := must(thread.Run(t.Context(), agent.Say("It crashed, and charged me.", llm.Image{URL: "https://example.com/crash.png"})))
	waiting := agent.Approvals(res.Interrupts)
	same(t, len(waiting), 2)
	must(thread.Resume(t.Context(), fermata.Answers{waiting[1].ID: agent.Approve()}))
	same(t, []any{l.entries, len(model.Requests())}, []any{map[int]int{2: 1}, 1})
	res = must(thread.Resume(t.Context(), fermata.Answers{waiting[0].ID: agent.Approve()}))
	same(t, said(res)[2:], []string{"tool: billing is done.", "tool: tech is done.", "assistant: Both are done."})
	same(t, []any{l.entries, res.State.Usage().Calls}, []any{map[int]int{1: 1, 2: 1}, 6})

	task := lastRequest(scripts["tech"]).Messages[0]
	same(t, []any{task.Text, len(task.Images)}, []any{"It crashed, and charged me.\n\nYour part in this: The crash.", 1})
	same(t, lastRequest(scripts["billing"]).Messages[0].Text, "It crashed, and charged me.")

	same(t, must(thread.Run(t.Context(), agent.Say("Thanks."))).State.Messages.Last().Text, "You are welcome.")
	var offered []int
	for _, req := range model.Requests() {
		offered = append(offered, len(req.Tools))
	}
	same(t, offered, []int{3, 0, 3})
}

func TestParallelRouterChoosesOncePerMessage(t *testing.T) {
	clerk := llmtest.Script(llm.Assistant("Done."))
	model := llmtest.Script(assigning("nobody"), assigning("clerk"), assigning("clerk"), llm.Assistant("Merged."))
	final := must(must(agent.ParallelRouter(agent.Config{Model: model}, member(agent.Config{Name: "clerk", Model: clerk}))).Invoke(t.Context(), agent.Say("Go.")))
	same(t, fmt.Sprint(len(clerk.Requests()), " ", final.Messages.Last().Text), "1 Merged.")
}
