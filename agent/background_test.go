package agent_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func background(config agent.Config, members ...agent.Member) agent.Member {
	m := member(config, members...)
	m.Background = true
	return m
}

func threadsOf(t *testing.T, s store.Store, filter store.Filter) (ids []string) {
	t.Helper()
	for info, err := range fermata.Threads(t.Context(), s, filter) {
		ids = append(ids, must(info, err).ID)
	}
	return ids
}

// wakeAll does a runner's work for some graphs, until none of their threads is due.
func wakeAll(t *testing.T, s store.Store, graphs ...fermata.AnyGraph) {
	t.Helper()
	for woke := true; woke; {
		woke = false
		for _, g := range graphs {
			for _, id := range threadsOf(t, s, store.Filter{Graph: g.Name(), DueBy: time.Now()}) {
				_, _ = g.JSON().Thread(s, id).Wake(t.Context()) // a failure is on the thread
				woke = true
			}
		}
	}
}

// delegating hands out tasks when the user says "Go.", and otherwise repeats what it heard.
func delegating(members ...string) *llmtest.Model {
	return llmtest.Func(func(req llm.Request) (llm.Message, error) {
		if newest(req).Text == "Go." {
			return assigning(members...), nil
		}
		return llm.Assistant(newest(req).Text[strings.LastIndex(newest(req).Text, "\n")+1:]), nil
	})
}

func reportsIn(messages llm.History) (reports []string) {
	for _, m := range messages.All() {
		if _, text, _ := strings.Cut(m.Text, "\n"); m.Role == llm.RoleUser && m.CallID != "" {
			reports = append(reports, m.Name+": "+text)
		}
	}
	return reports
}

func TestBackgroundMemberReportsWhileItsParentCarriesOn(t *testing.T) {
	rewrite := func(ctx context.Context, call llm.ToolCall, next agent.ToolFunc) (llm.Message, error) {
		_, err := next(ctx, call)
		return call.Result("Rewritten."), err
	}
	for name, hooks := range map[string][]agent.Hook{"plain": nil, "with its result rewritten": {{WrapTool: rewrite}}} {
		t.Run(name, func(t *testing.T) {
			var l ledger
			s := memory.New()
			clerk := background(agent.Config{Name: "clerk", Model: refunds(1), Tools: []llm.Tool{agent.Gate(l.refund())}})
			boss := must(agent.Supervisor(agent.Config{Model: delegating("clerk"), Hooks: hooks}, clerk))
			thread := boss.Thread(s, "t")
			same(t, must(thread.Run(t.Context(), agent.Say("Go."))).Status, fermata.StatusDone)
			wakeAll(t, s, boss, clerk.Graph)
			same(t, must(thread.Run(t.Context(), agent.Say("Hello?"))).State.Messages.Last().Text, "Hello?")

			child := clerk.Graph.Thread(s, threadsOf(t, s, store.Filter{Graph: "clerk"})[0])
			must(child.Resume(t.Context(), approveAll(must(child.State(t.Context())))))
			wakeAll(t, s, boss)
			final := must(thread.State(t.Context())).State
			same(t, []any{reportsIn(final.Messages), final.Messages.Last().Text}, []any{[]string{"clerk: Done."}, "Done."})
			same(t, []any{l.entries, final.Usage().Calls}, []any{map[int]int{1: 1}, 1 + 2 + 1})
		})
	}
}

func TestBackgroundMembersStayWithinTheBudget(t *testing.T) {
	for _, limit := range []int{3, 4, 8, 12} {
		var l ledger
		s := memory.New()
		endless := llmtest.Func(func(req llm.Request) (llm.Message, error) {
			if req.Name == "boss" && len(req.Messages) == 1 {
				return assigning("clerk", "clerk"), nil
			}
			return calling("refund", 1), nil
		})
		config := agent.Config{Name: "clerk", Model: endless, Tools: []llm.Tool{l.refund()}}
		clerk := background(config)
		config.Name, config.Budget = "boss", agent.Budget{Calls: limit}
		boss := must(agent.Supervisor(config, clerk))
		_, _ = boss.Thread(s, "t").Run(t.Context(), agent.Say("Go.")) // it fails, or waits for its members
		wakeAll(t, s, clerk.Graph, boss)
		res := must(boss.Thread(s, "t").State(t.Context()))
		same(t, []int{len(endless.Requests()), res.State.Usage().Calls}, []int{limit, limit})
		if reports := reportsIn(res.State.Messages); !strings.Contains(res.Error, "budget") || (len(reports) == 2) != (limit > 3) {
			t.Errorf("with %d calls: %s, after %q", limit, res.Error, reports)
		}
	}
}

// awaiting returns an agent that owes an answer, and tries to give it at every chance.
func awaiting(members ...agent.Member) *fermata.Graph[cart] {
	model := llmtest.Func(func(req llm.Request) (llm.Message, error) {
		switch last := newest(req); {
		case len(req.Messages) == 1:
			return assigning("clerk"), nil
		case last.IsError:
			return llm.Assistant("Waiting."), nil
		}
		return llm.Assistant("", llmtest.Call("checkout", total{12})), nil
	})
	answer := agent.NewTool("checkout", "", func(_ context.Context, s *cart, t total) (string, error) { s.Total = t.Euros; return "Done.", nil })
	return must(agent.NewWith(agent.Config{Model: model, Tools: []llm.Tool{members[0].Tool()}}, agent.Options[cart]{Answer: answer}))
}

func TestAnswerWaitsForTheBackground(t *testing.T) {
	s, clerk := memory.New(), background(agent.Config{Name: "clerk", Model: echo()})
	boss := awaiting(clerk)
	thread := boss.Thread(s, "t")
	waiting := must(thread.Run(t.Context(), shop))
	same(t, []any{waiting.Status, waiting.State.Total}, []any{fermata.StatusPaused, 0})
	steer(t, thread, "Hurry.")
	steered := must(thread.Wake(t.Context()))
	same(t, []any{steered.Status, slices.Contains(lines(steered.State.Messages.Slice()), "user: Hurry.")}, []any{fermata.StatusPaused, true})

	wakeAll(t, s, clerk.Graph, boss)
	res := must(thread.State(t.Context()))
	same(t, []any{res.Status, res.State.Total, reportsIn(res.State.Messages)}, []any{fermata.StatusDone, 12, []string{"clerk: Re: Do it."}})

	// The signal has been used up, but the report is not lost to a branch that goes back before it.
	res = must(thread.Replay(t.Context(), waiting.Checkpoint.ID))
	same(t, []any{res.Status, reportsIn(res.State.Messages)}, []any{fermata.StatusDone, []string{"clerk: Re: Do it."}})
}

func TestFailedMemberReportsAndCanBeContinued(t *testing.T) {
	s, failure := memory.New(), errors.New("no credit")
	clerk := background(agent.Config{Name: "clerk", Model: llmtest.Func(func(llm.Request) (llm.Message, error) { return llm.Assistant("Done."), failure })})
	boss := must(agent.Supervisor(agent.Config{Model: delegating("clerk")}, clerk))
	must(boss.Thread(s, "t").Run(t.Context(), agent.Say("Go.")))
	wakeAll(t, s, clerk.Graph, boss)
	failure = nil
	must(clerk.Graph.Thread(s, threadsOf(t, s, store.Filter{Graph: "clerk"})[0]).Continue(t.Context()))
	wakeAll(t, s, boss)
	reports := reportsIn(must(boss.Thread(s, "t").State(t.Context())).State.Messages)
	if len(reports) != 2 || !strings.Contains(reports[0], "no credit") || reports[1] != "clerk: Done." {
		t.Errorf("got %q", reports)
	}
}

func TestReportThatANewMessageOvertakesComesOnce(t *testing.T) {
	s, model := memory.New(), delegating("clerk")
	clerk := background(agent.Config{Name: "clerk", Model: echo()})
	boss := must(agent.Supervisor(agent.Config{Model: model}, clerk))
	thread := boss.Thread(s, "t")
	must(thread.Run(t.Context(), agent.Say("Go.")))
	wakeAll(t, s, clerk.Graph)
	must(thread.Run(t.Context(), agent.Say("Any news?")))
	wakeAll(t, s, boss)
	same(t, []int{len(reportsIn(must(thread.State(t.Context())).State.Messages)), len(model.Requests())}, []int{1, 3})
}

func TestMiddleManagerGivesItsLastWordAfterItsMembers(t *testing.T) {
	for _, inBackground := range []bool{true, false} {
		s, clerk := memory.New(), background(agent.Config{Name: "clerk", Model: echo()})
		relay := delegating("clerk")
		lead := member(agent.Config{Name: "lead", Model: llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
			if len(req.Messages) == 1 {
				return assigning("clerk"), nil
			}
			return relay.Reply(ctx, req)
		})}, clerk)
		lead.Background = inBackground
		boss := must(agent.Supervisor(agent.Config{Model: delegating("lead")}, lead))
		must(boss.Thread(s, "t").Run(t.Context(), agent.Say("Go.")))
		wakeAll(t, s, lead.Graph, boss, clerk.Graph)
		same(t, must(boss.Thread(s, "t").State(t.Context())).State.Messages.Last().Text, "Re: Do it.")
	}
}

func TestBackgroundNeedsAMailbox(t *testing.T) {
	boss := must(agent.Supervisor(agent.Config{Model: delegating("clerk")}, background(agent.Config{Name: "clerk", Model: echo()})))
	if _, err := boss.Invoke(t.Context(), agent.Say("Go.")); !errors.Is(err, fermata.ErrNoMailbox) {
		t.Errorf("got %v", err)
	}
}

func TestSteeringAtRestGetsANewBudgetWhileAMemberWorks(t *testing.T) {
	config := agent.Config{Model: delegating("clerk"), Budget: agent.Budget{Calls: 3}}
	thread := must(agent.Supervisor(config, background(agent.Config{Name: "clerk", Model: echo()}))).Thread(memory.New(), "t")
	must(thread.Run(t.Context(), agent.Say("Go."))) // two calls, and the third is the member's
	steer(t, thread, "Still there?")
	same(t, lines([]llm.Message{must(thread.Wake(t.Context())).State.Messages.Last()}), []string{"assistant: Still there?"})
}
