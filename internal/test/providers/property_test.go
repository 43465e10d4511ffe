package providers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store/memory"
)

// TestRandomConversationsFitEveryProvider has random teams talk on random providers,
// with trimming, summaries, handoffs, fallbacks, approvals, steering, cancelled turns,
// edits and odd results. No request may be refused, but for its size, and no turn may be blocked.
func TestRandomConversationsFitEveryProvider(t *testing.T) {
	seeds := 10
	if os.Getenv("FERMATA_TRUST") == "full" {
		seeds = 500
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := &conversation{T: t, rand: rand.New(rand.NewPCG(uint64(seed), 0))}
			c.thread = c.team().Thread(memory.New(), "t")
			for range 8 {
				c.turn()
				for _, m := range c.mocks {
					if refusals := m.unforeseen(); len(refusals) > 0 {
						t.Fatalf("%s refused %q", m.name, refusals)
					}
				}
			}
		})
	}
}

// conversation is one thread. Only one model call runs at a time, and tools draw no
// random numbers, so a seed decides everything but the order of the results.
type conversation struct {
	*testing.T
	rand   *rand.Rand
	mocks  []*mock
	thread *fermata.Thread[agent.State]
	// cancel stops the running turn, and replies counts the model's in it.
	cancel  context.CancelFunc
	replies int
}

func (c *conversation) oneIn(n int) bool { return c.rand.IntN(n) == 0 }

func pick[T any](c *conversation, from ...T) T { return from[c.rand.IntN(len(from))] }

func (c *conversation) model() llm.Model {
	connect := func(down func() bool) llm.Model {
		m := &mock{provider: pick(c, everyProvider...), decide: c.reply, down: down, limit: pick(c, 0, 6000)}
		c.mocks = append(c.mocks, m)
		return m.connect(m.host, m.model)
	}
	return llm.Fallback(connect(func() bool { return c.oneIn(3) }), connect(nil))
}

func (c *conversation) config(name string) agent.Config {
	config := agent.Config{
		Name: name, System: pick(c, "", "You are "+name+"."), Model: c.model(), Tools: c.tools(),
		Window: pick(c, 0, 300, 2000), KeepStopped: true,
	}
	if config.Window > 0 && c.oneIn(2) {
		config.Summarizer = c.model()
	}
	return config
}

func (c *conversation) team() *fermata.Graph[agent.State] {
	must := func(graph *fermata.Graph[agent.State], err error) *fermata.Graph[agent.State] {
		if err != nil {
			c.Fatal(err)
		}
		return graph
	}
	switch c.rand.IntN(4) {
	case 0:
		return must(agent.Swarm("swarm", agent.Peer{Config: c.config("a")}, agent.Peer{Config: c.config("b")}))
	case 1:
		return must(agent.Router(c.config("router"), agent.Member{Graph: must(agent.New(c.config("a")))}))
	default:
		return must(agent.New(c.config("a")))
	}
}

// results are what the tools return, by name.
var results = map[string]llm.Message{
	"plain": {Text: "ok"}, "empty": {}, "blank_failure": {Text: " ", IsError: true}, "binary": {Text: "\x00\xff\xfe"},
	"huge": {Text: strings.Repeat("A long line. ", 8000)}, "pictures": {Images: oddImages}, "files": {Text: "See.", Files: oddFiles, IsError: true},
}

func (c *conversation) tools() []llm.Tool {
	tools := []llm.Tool{
		pick(c, oddTools()...),
		agent.Gate(toolWith("gated", `{"type":"object"}`)),
		llm.NewTool("steer", "", func(context.Context, struct{}) (string, error) {
			message := agent.UserMessage{Text: "Also this.", Files: []llm.File{pdf}}
			return "", agent.Fatal(agent.Steering.Send(c.Context(), c.thread, message, fermata.SendOptions{}))
		}),
		llm.NewTool("stop", "", func(ctx context.Context, _ struct{}) (string, error) {
			c.cancel()
			<-ctx.Done()
			return "", ctx.Err()
		}),
	}
	for _, name := range slices.Sorted(maps.Keys(results)) {
		tools = append(tools, llm.NewTool(name, "", func(context.Context, struct{}) (llm.Message, error) { return results[name], nil }))
	}
	return tools
}

// reply is the model: it says something or nothing, calls tools well or badly, and may be cut off.
func (c *conversation) reply(tools []string) llm.Message {
	m := llm.Assistant(pick(c, "", " ", "So. ", strings.Repeat("Well. ", 150)))
	m.Stop = pick(c, "", "", "", "", "", "", llm.StopLength, llm.StopRefusal)
	if c.replies++; len(tools) == 0 || c.replies > 5 {
		return m
	}
	if c.oneIn(20) {
		c.cancel()
	}
	for range c.rand.IntN(4) {
		call := llm.ToolCall{Name: pick(c, tools...), Args: pick(c, "{}", "{}", "{}", "{}", "", `{"a":`, "[1]")}
		if c.oneIn(10) {
			call.Name = "multi_tool_use.parallel"
		}
		if handoff := slices.IndexFunc(tools, func(name string) bool { return strings.HasPrefix(name, "transfer_") }); handoff >= 0 && c.oneIn(3) {
			call = llm.ToolCall{Name: tools[handoff], Args: "{}"}
		}
		m.ToolCalls = append(m.ToolCalls, call)
	}
	return m
}

// input is what the user does: mostly a message, and sometimes an edit of the conversation too.
func (c *conversation) input() func(*agent.State) {
	m := llm.User(pick(c, "Go.", "", strings.Repeat("Please. ", 200)))
	if c.oneIn(4) {
		m.Images, m.Files = []llm.Image{pick(c, oddImages...)}, []llm.File{pick(c, oddFiles...)}
	}
	edit, at := c.rand.IntN(10), c.rand.IntN(1000)
	return func(s *agent.State) {
		switch n := s.Messages.Len(); {
		case edit == 0:
			s.Messages.Append(llm.System("Be brief."))
		case edit == 1 && n > 0:
			s.Messages.Remove(s.Messages.At(at % n).ID)
		case edit == 2 && n > 0:
			changed := s.Messages.At(at % n)
			changed.Text = "[redacted]"
			s.Messages.Put(changed)
		}
		s.Messages.Append(m)
	}
}

// turn gives up whatever the last left unfinished, and sends a message.
func (c *conversation) turn() {
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(c.Context())
	defer c.cancel()
	c.replies = 0
	res, err := c.thread.With(fermata.Options{Abandon: true}).Run(ctx, c.input())
	for err == nil && len(res.Interrupts) > 0 && !c.oneIn(3) {
		answers := fermata.Answers{}
		for _, approval := range agent.Approvals(res.Interrupts) {
			answers[approval.ID] = pick(c, agent.Approve(), agent.Reject(""), agent.Edit(map[string]int{"n": 1}))
		}
		res, err = c.thread.Resume(ctx, answers)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		c.Fatal(err)
	}
}
