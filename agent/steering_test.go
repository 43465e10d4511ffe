package agent_test

import (
	"context"
	"errors"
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

func steer(t *testing.T, thread fermata.AnyThread, text string) {
	t.Helper()
	if err := agent.Steering.Send(t.Context(), thread, agent.UserMessage{Text: text}, fermata.SendOptions{}); err != nil {
		t.Error(err)
	}
}

const shortLease = 200 * time.Millisecond

func echo() *llmtest.Model {
	return llmtest.Func(func(req llm.Request) (llm.Message, error) { return llm.Assistant("Re: " + newest(req).Text), nil })
}

func TestSteeringReachesTheNextModelCallAndStopsNoTool(t *testing.T) {
	for _, team := range []string{"alone", "hooked", "router", "supervisor"} {
		t.Run(team, func(t *testing.T) {
			var l ledger
			var thread *fermata.Thread[agent.State]
			tool := l.tool("refund", func(ctx context.Context, _ int) (string, error) {
				steer(t, thread, "By card.")
				steer(t, thread, "And say sorry.")
				return "refunded", ctx.Err()
			})
			clerk := llmtest.Func(func(req llm.Request) (llm.Message, error) {
				if strings.Contains(strings.Join(lines(req.Messages), "\n"), "refunded") {
					return llm.Assistant("Done."), nil
				}
				return calling("refund", 1), nil
			})
			config, hears := agent.Config{Name: "clerk", Model: clerk, Tools: []llm.Tool{tool}}, clerk
			if team == "hooked" {
				config.WrapModel = func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error) {
					return next.Reply(ctx, req)
				}
			}
			g := must(agent.New(config))
			switch team {
			case "router":
				g = must(agent.Router(agent.Config{Model: llmtest.Script(transfer("clerk"))}, agent.Member{Graph: g}))
			case "supervisor":
				hears = llmtest.Script(assigning("clerk"), llm.Assistant("Done."))
				g = must(agent.Supervisor(agent.Config{Model: hears}, agent.Member{Graph: g}))
			}
			thread = g.Thread(memory.New(), "t")
			res := must(thread.Run(t.Context(), agent.Say("Refund.")))
			heard := lines(lastRequest(hears).Messages)
			same(t, heard[len(heard)-2:], []string{"user: By card.", "user: And say sorry."})
			same(t, []any{l.entries, len(clerk.Requests()), len(res.Signals)}, []any{map[int]int{1: 1}, 2, 0})
			same(t, res.State.Usage().Calls > 1, true) // it is still the same turn
		})
	}
}

// dying is a store that takes no more writes once it is dead, as after its process is.
type dying struct {
	store.Store
	appends int
}

func (d *dying) Unwrap() store.Store { return d.Store }

func (d *dying) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if d.appends--; d.appends < 0 {
		return store.ErrClosed
	}
	return d.Store.Append(ctx, lease, batch)
}

func TestSteeringSurvivesACrashAtAnyCommit(t *testing.T) {
	for _, verb := range []string{"continue", "abandon"} {
		for commits, crashed := 1, true; crashed; commits++ {
			s, model := memory.New(), echo()
			thread := must(agent.New(agent.Config{Model: model})).Thread(s, "t")
			steer(t, thread, "Briefly.")
			doomed := must(agent.New(agent.Config{Model: model})).Thread(&dying{s, commits}, "t")
			_, err := doomed.With(fermata.Options{Durability: fermata.Sync, LeaseTTL: shortLease}).Run(t.Context(), agent.Say("Explain."))
			crashed, thread = err != nil, thread.With(fermata.Options{Wait: true, Abandon: true})
			if verb == "continue" {
				must(thread.Continue(t.Context()))
			} else {
				must(thread.Run(t.Context(), agent.Say("Well?")))
			}
			if heard := strings.Join(lines(lastRequest(model).Messages), "\n"); strings.Count(heard, "user: Briefly.") != 1 {
				t.Errorf("%s after %d commits: the model heard:\n%s", verb, commits, heard)
			}
		}
	}
}

func TestSteeringReachesAModelCallThatIsTriedAgain(t *testing.T) {
	down, model := errors.New("down"), echo()
	thread := newThread(agent.Config{Model: llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
		if len(req.Messages) == 1 {
			return llm.Message{}, down
		}
		return model.Reply(ctx, req)
	})})
	if _, err := thread.Run(t.Context(), agent.Say("Explain.")); !errors.Is(err, down) {
		t.Fatalf("got %v", err)
	}
	steer(t, thread, "Briefly.")
	same(t, said(must(thread.Continue(t.Context()))), []string{"user: Explain.", "user: Briefly.", "assistant: Re: Briefly."})
}

func TestSteeringThatComesAsTheTurnEndsStartsTheNext(t *testing.T) {
	var thread *fermata.Thread[agent.State]
	model := echo()
	thread = newThread(agent.Config{Budget: agent.Budget{Calls: 1}, Model: llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
		if len(req.Messages) == 1 {
			steer(t, thread, "Two.")
		}
		return model.Reply(ctx, req)
	})})
	must(thread.Run(t.Context(), agent.Say("One.")))
	want := []string{"user: One.", "assistant: Re: One.", "user: Two.", "assistant: Re: Two."}
	same(t, said(must(thread.Wake(t.Context()))), want)

	steer(t, thread, "") // says nothing, and so gets no reply
	res := must(thread.Wake(t.Context()))
	same(t, []any{said(res), len(res.Signals)}, []any{want, 0})
}

func TestSteeringCostsNoReplyThatAHookIsHolding(t *testing.T) {
	model := echo()
	thread := newThread(agent.Config{Model: model, WrapModel: reviewReplies})
	res := must(thread.Run(t.Context(), agent.Say("One.")))
	steer(t, thread, "Two.")
	res = must(thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: true}))
	same(t, said(res), []string{"user: One.", "assistant: Re: One."})
	must(thread.Wake(t.Context()))
	same(t, []any{len(model.Requests()), newest(lastRequest(model)).Text}, []any{2, "Two."})
}

func TestTrimmingKeepsTheTaskAndItsSteering(t *testing.T) {
	var l ledger
	var thread *fermata.Thread[agent.State]
	read := l.tool("read", func(_ context.Context, n int) (string, error) {
		if n == 2 {
			steer(t, thread, "Skip the appendix.")
		}
		return logOf(400), nil
	})
	replies := 0
	model := llmtest.Func(func(llm.Request) (llm.Message, error) {
		if replies++; replies == 9 {
			return llm.Assistant("Done."), nil
		}
		return calling("read", replies), nil
	})
	thread = newThread(agent.Config{Model: model, Tools: []llm.Tool{read}, Window: 300})
	must(thread.Run(t.Context(), agent.Say("Read it all.")))
	same(t, lines(lastRequest(model).Messages)[:2], []string{"user: Read it all.", "user: Skip the appendix."})
	steered := model.Requests()[2].Messages
	same(t, []any{steered[0].Text, steered[len(steered)-2].Role}, []any{"Read it all.", llm.RoleTool})
}

func TestAgentNeedsNoMailbox(t *testing.T) {
	plain := struct{ store.Store }{memory.New()}
	thread := must(agent.New(agent.Config{Model: echo()})).Thread(plain, "t")
	same(t, said(must(thread.Run(t.Context(), agent.Say("Hi.")))), []string{"user: Hi.", "assistant: Re: Hi."})
	if err := agent.Steering.Send(t.Context(), thread, agent.UserMessage{Text: "Hi."}, fermata.SendOptions{}); !errors.Is(err, fermata.ErrNoMailbox) {
		t.Errorf("got %v", err)
	}
}

func TestRequesterCannotApproveEvenBySteering(t *testing.T) {
	var l ledger
	model := llmtest.Func(func(req llm.Request) (llm.Message, error) {
		if newest(req).Text == "Refund." {
			return calling("refund", 1), nil
		}
		return llm.Assistant("OK."), nil
	})
	refunds := agent.GateWith(l.refund(), agent.Policy[order]{Audience: []string{"finance"}, ExcludeRequester: true})
	thread := newThread(agent.Config{Model: model, Tools: []llm.Tool{refunds}})
	as := func(name string) *fermata.Thread[agent.State] { return thread.With(fermata.Options{By: name}) }
	refusedFor := func(requester string, res snapshot) {
		t.Helper()
		same(t, res.Interrupts[0].Audience, []string{"finance"})
		if _, err := as(requester).Resume(t.Context(), approveAll(res)); !errors.Is(err, fermata.ErrExcluded) {
			t.Fatalf("%s got %v", requester, err)
		}
		must(as("approver").Resume(t.Context(), approveAll(res)))
	}
	refusedFor("first", must(as("first").Run(t.Context(), agent.Say("Refund."))))
	steer(t, as("second"), "Refund.")
	refusedFor("second", must(as("runner").Wake(t.Context())))
	same(t, l.entries, map[int]int{1: 2})
}

func TestThoseWhoSteerInMidTurnCannotApprove(t *testing.T) {
	var l ledger
	var thread *fermata.Thread[agent.State]
	as := func(name string) *fermata.Thread[agent.State] { return thread.With(fermata.Options{By: name}) }
	wait := llm.NewTool("wait", "", func(context.Context, struct{}) (string, error) {
		steer(t, as("second"), "Hurry.")
		steer(t, as("third"), "Refund.")
		return "", nil
	})
	model := llmtest.Func(func(req llm.Request) (llm.Message, error) {
		switch newest(req).Text {
		case "Wait.":
			return llm.Assistant("", llmtest.Call("wait", struct{}{})), nil
		case "Refund.":
			return llm.Assistant("", llmtest.Call("refund", order{1})), nil
		}
		return llm.Assistant("OK."), nil
	})
	refunds := agent.GateWith(l.refund(), agent.Policy[order]{ExcludeRequester: true})
	thread = newThread(agent.Config{Model: model, Tools: []llm.Tool{wait, refunds}})
	res := must(as("first").Run(t.Context(), agent.Say("Wait.")))
	same(t, res.Interrupts[0].Excluded, []string{"first", "second", "third"})
	if _, err := as("third").Resume(t.Context(), approveAll(res)); !errors.Is(err, fermata.ErrExcluded) {
		t.Fatalf("got %v", err)
	}
	must(as("approver").Resume(t.Context(), approveAll(res)))
	same(t, must(as("fourth").Run(t.Context(), agent.Say("Refund."))).Interrupts[0].Excluded, []string{"fourth"})
}

func TestAbandonKeepsSteeringThatATaskHadTaken(t *testing.T) {
	failing := fermata.Options{Interceptors: []fermata.Interceptor{func(ctx context.Context, span *fermata.Span, next func(context.Context) error) error {
		if err := next(ctx); err != nil || span.Kind != fermata.KindTask {
			return err
		}
		return errors.New("down")
	}}}
	for name, g := range map[string]fermata.AnyGraph{
		"at rest": must(agent.New(agent.Config{Model: echo()})),
		"waiting": awaiting(background(agent.Config{Name: "clerk", Model: echo()})),
	} {
		thread := g.JSON().Thread(memory.New(), "t")
		must(thread.Run(t.Context(), func(v *fermata.Values) { (*v)["messages"] = []byte(`{"id":"1","role":"user","text":"Go."}`) }))
		steer(t, thread, "Briefly.")
		if res, err := thread.With(failing).Wake(t.Context()); err == nil || len(res.Signals) > 0 {
			t.Fatalf("%s: got %v, and the signals %v", name, err, res.Signals)
		}
		if messages := must(thread.With(abandon).Run(t.Context(), nil)).State["messages"]; strings.Count(string(messages), `"Briefly."`) != 1 {
			t.Errorf("%s: got %s", name, messages)
		}
	}
}
