package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store/memory"
)

// provider refuses requests as a real one does: those over its limit, which it
// counts by a tokenizer of its own, and those with content that it cannot take.
type provider struct {
	limit   int
	figures bool
	reply   func(llm.Request) llm.Message

	accepted []llm.Request
	refused  int
}

func (p *provider) Reply(_ context.Context, req llm.Request) (llm.Message, error) {
	size := len(req.System)
	for _, m := range req.Messages {
		content := string(must(json.Marshal(m)))
		size += len(content)
		corrupt := slices.ContainsFunc(m.Images, func(i llm.Image) bool { return i.URL == "https://example.com/expired.png" })
		if corrupt || strings.Contains(content, "FORBIDDEN") || !slices.Contains([]llm.Role{"system", "user", "assistant", "tool"}, m.Role) {
			p.refused++
			return llm.Message{}, &llm.Error{Provider: "p", Status: 400, Message: "invalid content"}
		}
	}
	if tokens := size / 3; tokens > p.limit {
		overflow := &llm.OverflowError{}
		if p.refused++; p.figures {
			overflow.Tokens, overflow.Limit = tokens, p.limit
		}
		return llm.Message{}, &llm.Error{Provider: "p", Status: 400, Err: overflow}
	}
	p.accepted = append(p.accepted, req)
	if p.reply == nil {
		return llm.Assistant("OK."), nil
	}
	return p.reply(req), nil
}

func (p *provider) saw() string {
	return strings.Join(lines(p.accepted[len(p.accepted)-1].Messages), "\n")
}

func newest(req llm.Request) llm.Message { return req.Messages[len(req.Messages)-1] }

func adding(messages ...llm.Message) func(*agent.State) {
	return func(s *agent.State) { s.Messages.Append(messages...) }
}

func logOf(size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "línea %d\n", i)
	}
	return text.String()
}

func TestNoStoredMessageBlocksTheTurnsAfterIt(t *testing.T) {
	huge := logOf(20_000)
	exchange := func(args string, results ...llm.Message) []llm.Message {
		reply := llm.Assistant("")
		for i := range results {
			call := llm.ToolCall{ID: fmt.Sprint("c", i), Name: "read", Args: args}
			reply.ToolCalls = append(reply.ToolCalls, call)
			results[i].Role, results[i].CallID = llm.RoleTool, call.ID
		}
		return append([]llm.Message{llm.User("Read."), reply}, results...)
	}
	expired := llm.Image{URL: "https://example.com/expired.png"}
	pasts := map[string][]llm.Message{
		"a huge result":       exchange("{}", llm.Message{Text: huge}),
		"many large results":  exchange("{}", slices.Repeat([]llm.Message{{Text: logOf(2000)}}, 12)...),
		"very many results":   exchange("{}", slices.Repeat([]llm.Message{{Text: logOf(30)}}, 150)...),
		"huge arguments":      exchange(string(must(json.Marshal(map[string]string{"text": huge}))), llm.Message{Text: "ok"}),
		"a huge question":     {llm.User(huge)},
		"a huge reply":        {llm.User("Write."), llm.Assistant(huge)},
		"huge thinking":       {llm.User("Think."), {Role: llm.RoleAssistant, Text: "Hm.", Reasoning: []llm.Reasoning{{Text: huge}}}},
		"huge instructions":   {llm.System(huge)},
		"a huge image":        {llm.User("See.", llm.Image{MediaType: "image/png", Data: []byte(huge)})},
		"a huge file":         {{Role: llm.RoleUser, Files: []llm.File{{Name: "log.txt", Data: []byte(huge)}}}},
		"a link that expired": {llm.User("See.", expired), llm.Assistant("A cat.")},
		"a tool's bad image":  exchange("{}", llm.Message{Images: []llm.Image{expired}}),
		"a filtered question": {llm.User("Hi."), llm.Assistant("Hello."), llm.User("FORBIDDEN")},
		"a filtered result":   exchange("{}", llm.Message{Text: "FORBIDDEN"}),
		"a filtered call":     exchange(`{"q":"FORBIDDEN"}`, llm.Message{Text: "ok"}),
		"an unknown role":     {{Role: "narrator", Text: "Meanwhile."}},
	}
	for name, past := range pasts {
		for _, setup := range []string{"no window", "window", "window too large", "summary", "summary too large"} {
			t.Run(name+"/"+setup, func(t *testing.T) {
				model := &provider{limit: 2000, figures: len(name)%2 == 0}
				config := agent.Config{Model: model}
				if setup != "no window" {
					config.Window = 1000
				}
				if strings.HasSuffix(setup, "too large") {
					config.Window = 200_000
				}
				if strings.HasPrefix(setup, "summary") {
					config.Summarizer = &provider{limit: 2000}
				}
				thread := newThread(config).With(fermata.Options{Abandon: true})
				_, _ = thread.Run(t.Context(), adding(past...)) // its own turn may fail
				must(thread.Run(t.Context(), agent.Say("Next.")))
				must(thread.Run(t.Context(), agent.Say("And again.")))
				refused := model.refused
				res := must(thread.Run(t.Context(), agent.Say("Once more.")))
				if model.refused != refused || !strings.HasSuffix(model.saw(), "user: And again.\nassistant: OK.\nuser: Once more.") {
					t.Errorf("after %d more refusals it saw:\n%q", model.refused-refused, model.saw())
				}
				for i, m := range past {
					m.ID = res.State.Messages.At(i).ID
					same(t, res.State.Messages.At(i), m)
				}
			})
		}
	}
}

func TestLargeResultIsKeptWholeAndReadInPages(t *testing.T) {
	log := logOf(100_000)
	readOn := regexp.MustCompile(`call read_more with (\{.*?\})`)
	for name, config := range map[string]agent.Config{
		"overflow": {},
		"window":   {Window: 4000},
		"summary":  {Window: 4000, Summarizer: &provider{limit: 8000}},
	} {
		t.Run(name, func(t *testing.T) {
			var l ledger
			var read strings.Builder
			model := &provider{limit: 8000, reply: func(req llm.Request) llm.Message {
				last := newest(req)
				if last.Role == llm.RoleUser {
					same(t, len(req.Tools), 1)
					return calling("fetch", 1)
				}
				text, _, _ := strings.Cut(last.Text, "\n[")
				read.WriteString(text)
				if next := readOn.FindStringSubmatch(last.Text); next != nil && req.Tools[1].Name == "read_more" {
					return llm.Assistant("", llm.ToolCall{Name: "read_more", Args: next[1]})
				}
				return llm.Assistant("Read it.")
			}}
			config.Model, config.Tools = model, []llm.Tool{l.tool("fetch", func(context.Context, int) (string, error) { return log, nil })}
			res := must(newThread(config).Run(t.Context(), agent.Say("Fetch.")))
			if read.String() != log || res.State.Messages.At(2).Text != log {
				t.Errorf("of %d bytes the model read %d, and %d are kept", len(log), read.Len(), len(res.State.Messages.At(2).Text))
			}
			if config.Window > 0 && model.refused > 0 {
				t.Errorf("%d requests were refused", model.refused)
			}
			same(t, l.entries, map[int]int{1: 1})
		})
	}
}

func TestReadMoreFindsTextAndRefusesBadPages(t *testing.T) {
	big := llm.Message{ID: "big", Role: llm.RoleUser, Files: []llm.File{{Name: "log.txt", Data: []byte(logOf(100_000))}}}
	for args, want := range map[string]string{
		`{"id":"big","find":"línea 7000\n"}`: "línea 7000\n",
		`{"id":"big","find":"absent"}`:       "is not in the rest",
		`{"id":"big","offset":-1}`:           "must be from 0 to",
		`{"id":"big","offset":999999}`:       "must be from 0 to",
		`{"id":"other"}`:                     "no message",
	} {
		model := &provider{limit: 8000, reply: func(req llm.Request) llm.Message {
			if newest(req).Role == llm.RoleUser && len(req.Tools) == 1 {
				return llm.Assistant("", llm.ToolCall{Name: "read_more", Args: args})
			}
			return llm.Assistant(newest(req).Text)
		}}
		if got := must(newThread(agent.Config{Model: model}).Run(t.Context(), adding(big))).State.Messages.Last().Text; !strings.Contains(got, want) {
			t.Errorf("%s gave %.200q, want %q", args, got, want)
		}
	}
}

func TestOverflowIsAnsweredWithASummary(t *testing.T) {
	model := &provider{limit: 2000}
	summarizer := &provider{limit: 700, reply: func(llm.Request) llm.Message { return llm.Assistant("GIST") }}
	var past []llm.Message
	for i := range 30 {
		past = append(past, llm.User(fmt.Sprintf("<%d>%s", i, strings.Repeat(".", 400))), llm.Assistant("OK."))
	}
	thread := newThread(agent.Config{Model: model, Window: 100_000, Summarizer: summarizer})
	res := must(thread.Run(t.Context(), adding(append(past, llm.User("So?"))...)))
	seen := model.saw()
	same(t, strings.HasPrefix(seen, "user: A summary of the conversation so far:\nGIST"), true)
	for _, req := range summarizer.accepted {
		seen += req.Messages[0].Text
	}
	for i := range 30 {
		same(t, strings.Count(seen, fmt.Sprintf("<%d>", i)), 1)
	}
	same(t, res.State.Usage().Calls, 1+len(summarizer.accepted))
}

func TestForcedWindowEndsWithItsModel(t *testing.T) {
	store := memory.New()
	turn := func(name string, limit int, input func(*agent.State)) int {
		model := &provider{limit: limit, reply: func(llm.Request) llm.Message { return llm.Message{Text: "OK.", Model: name} }}
		must(must(agent.New(agent.Config{Model: model})).Thread(store, "t").Run(t.Context(), input))
		return len(model.saw())
	}
	turn("small", 2000, agent.Say(logOf(50_000)))
	turn("large", 100_000, agent.Say("Again."))
	if saw := turn("large", 100_000, agent.Say("Again.")); saw < 50_000 {
		t.Errorf("the larger model saw %d bytes", saw)
	}
}

func TestRefusalsThatLessCannotMend(t *testing.T) {
	for name, test := range map[string]struct {
		system   string
		question llm.Message
		overflow bool
	}{
		"instructions over the limit": {system: logOf(50_000), question: llm.User("Hi."), overflow: true},
		"the newest message's text":   {question: llm.User("FORBIDDEN")},
		"the newest message's image":  {question: llm.User("See.", llm.Image{URL: "https://example.com/expired.png"})},
	} {
		model := &provider{limit: 8000}
		res, err := newThread(agent.Config{Model: model, System: test.system}).Run(t.Context(), adding(test.question))
		_, refused := errors.AsType[*llm.Error](err)
		if _, overflow := errors.AsType[*llm.OverflowError](err); !refused || overflow != test.overflow || model.refused != 1 || len(said(res)) != 1 {
			t.Errorf("%s: got %v after %d refusals", name, err, model.refused)
		}
	}
}

func TestRejectedAttachmentCostsNoText(t *testing.T) {
	model := &provider{limit: 8000}
	old := llm.User("What is this?", llm.Image{URL: "https://example.com/expired.png"})
	must(newThread(agent.Config{Model: model}).Run(t.Context(), adding(old, llm.User("And this?", llm.Image{URL: "https://example.com/cat.png"}))))
	same(t, model.saw(), "user: What is this?\n\n[Attached, but the model cannot take it: 1 image(s).]\nuser: And this?")
	same(t, len(newest(model.accepted[0]).Images), 1)
}

func TestHookThatPausesAfterAnOverflowGetsTheSameReply(t *testing.T) {
	model := &provider{limit: 2000}
	thread := newThread(agent.Config{Model: model, WrapModel: reviewReplies})
	res := must(thread.Run(t.Context(), agent.Say(logOf(50_000))))
	res = must(thread.Resume(t.Context(), fermata.Answers{res.Interrupts[0].ID: true}))
	same(t, []any{res.Status, len(model.accepted)}, []any{fermata.StatusDone, 1})
}
