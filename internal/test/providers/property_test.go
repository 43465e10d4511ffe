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
	"sync/atomic"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// TestRandomConversationsFitEveryProvider has random teams talk on random providers,
// with trimming, summaries, handoffs, members side by side and in the background, fallbacks, approvals,
// steering, cancelled turns, edits and odd results.
// No request may be refused, but for its size, and no turn may be blocked.
func TestRandomConversationsFitEveryProvider(t *testing.T) {
	seeds := 2 * teams
	if os.Getenv("FERMATA_TRUST") == "full" {
		seeds = 500
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := &conversation{T: t, store: memory.New(), dice: dice{rand.New(rand.NewPCG(uint64(seed), 0))}}
			c.thread = c.team(seed%teams).Thread(c.store, "t")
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

// conversation is one thread, with its children. Each model has random numbers of its own and tools
// draw none, so a seed decides everything but the order of what runs side by side.
type conversation struct {
	*testing.T
	dice
	mocks []*mock
	store store.Store
	// helper is the graph that works in the background, if any does.
	helper *fermata.Graph[agent.State]
	thread *fermata.Thread[agent.State]
	// cancel stops the running turn, and replies counts the model's in it.
	cancel  context.CancelFunc
	replies atomic.Int32
}

// dice are random numbers for one goroutine at a time.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d interface{ IntN(int) int }, from ...T) T { return from[d.IntN(len(from))] }

func (c *conversation) model() llm.Model {
	connect := func(flaky bool) llm.Model {
		d := dice{rand.New(rand.NewPCG(c.Uint64(), 0))} // a mock serves one request at a time
		m := &mock{provider: pick(c, everyProvider...), limit: pick(c, 0, 6000)}
		m.decide = func(tools []string) llm.Message { return c.reply(d, tools) }
		m.down = func() bool { return flaky && d.oneIn(3) }
		c.mocks = append(c.mocks, m)
		return m.connect(m.host, m.model)
	}
	return llm.Fallback(connect(true), connect(false))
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

// teams is how many kinds of team there are.
const teams = 6

func (c *conversation) team(kind int) *fermata.Graph[agent.State] {
	must := func(graph *fermata.Graph[agent.State], err error) *fermata.Graph[agent.State] {
		if err != nil {
			c.Fatal(err)
		}
		return graph
	}
	member := func(name string) agent.Member {
		return agent.Member{Graph: must(agent.New(c.config(name))), Name: "member_" + name, Remember: c.oneIn(2)}
	}
	switch kind {
	case 0:
		return must(agent.Swarm("swarm", agent.Peer{Config: c.config("a")}, agent.Peer{Config: c.config("b")}))
	case 1:
		return must(agent.Router(c.config("router"), member("a")))
	case 2:
		return must(agent.Supervisor(c.config("lead"), member("a"), member("b")))
	case 3:
		return must(agent.ParallelRouter(c.config("router"), member("a"), member("b")))
	case 4:
		helper := member("a")
		helper.Background, c.helper = true, helper.Graph
		return must(agent.Supervisor(c.config("lead"), helper))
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
func (c *conversation) reply(d dice, tools []string) llm.Message {
	m := llm.Assistant(pick(d, "", " ", "So. ", strings.Repeat("Well. ", 150)))
	m.Stop = pick(d, "", "", "", "", "", "", llm.StopLength, llm.StopRefusal)
	if c.replies.Add(1) > 5 || len(tools) == 0 {
		return m
	}
	if d.oneIn(20) {
		c.cancel()
	}
	for range d.IntN(4) {
		call := llm.ToolCall{Name: pick(d, tools...), Args: pick(d, "{}", "{}", "{}", "{}", "", `{"a":`, "[1]")}
		if d.oneIn(10) {
			call.Name = "multi_tool_use.parallel"
		}
		if handoff := slices.IndexFunc(tools, func(name string) bool { return strings.HasPrefix(name, "transfer_") }); handoff >= 0 && d.oneIn(3) {
			call = llm.ToolCall{Name: tools[handoff], Args: "{}"}
		}
		if members := slices.DeleteFunc(slices.Clone(tools), func(name string) bool { return !strings.HasPrefix(name, "member_") }); len(members) > 0 && d.oneIn(2) {
			call = llm.ToolCall{Name: pick(d, members...), Args: pick(d, `{"task":"Do it."}`, `{"task":""}`)}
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
	edit, at := c.IntN(10), c.IntN(1000)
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
	c.replies.Store(0)
	res, err := c.thread.With(fermata.Options{Abandon: true}).Run(ctx, c.input())
	c.approve(ctx, c.thread, res, err)
	if c.helper == nil {
		return
	}
	// Some children work now, and the rest in a later turn. Their reports then wake the parent, or wait for its next message.
	var children []string
	for child, err := range fermata.Threads(c.Context(), c.store, store.Filter{Graph: c.helper.Name(), Order: store.ByCreated}) {
		if err != nil {
			c.Fatal(err)
		}
		children = append(children, child.ID)
	}
	for _, id := range children {
		if !c.oneIn(3) {
			c.wake(ctx, c.helper.Thread(c.store, id))
		}
	}
	if c.oneIn(2) {
		c.wake(ctx, c.thread)
	}
}

func (c *conversation) wake(ctx context.Context, thread *fermata.Thread[agent.State]) {
	c.replies.Store(0)
	res, err := thread.Wake(ctx)
	c.approve(ctx, thread, res, err)
}

// approve decides the approvals that a verb has ended with, or leaves them open.
func (c *conversation) approve(ctx context.Context, thread *fermata.Thread[agent.State], res fermata.Snapshot[agent.State], err error) {
	for err == nil && len(res.Interrupts) > 0 && !c.oneIn(3) {
		answers := fermata.Answers{}
		for _, approval := range agent.Approvals(res.Interrupts) {
			answers[approval.ID] = pick(c, agent.Approve(), agent.Reject(""), agent.Edit(map[string]int{"n": 1}))
		}
		res, err = thread.Resume(ctx, answers)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		c.Fatal(err)
	}
}
