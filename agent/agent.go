package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// DefaultStepLimit is the [fermata.Options.StepLimit] of the graphs made here,
// so that a model that never stops cannot run up a bill unseen. A reply takes
// one step and its tool calls another. [fermata.Graph.With] changes it.
const DefaultStepLimit = 200

// State is the state of an agent or a team. To run one inside a graph of your
// own, embed State in that graph's and use [fermata.Builder.Subgraph].
type State struct {
	Messages llm.History `json:"messages"`
	// Active is the agent of a [Swarm] or [Router] that has the conversation.
	Active string `json:"active,omitempty"`
	// Summary stands in for the older messages when there is a [Config.Summarizer].
	Summary Summary `json:"summary,omitzero"`
}

// Say returns the input that adds a message from the user.
func Say(text string, images ...llm.Image) func(*State) {
	return func(s *State) { s.Messages.Append(llm.User(text, images...)) }
}

// Config describes an agent. Only Model is required.
type Config struct {
	// Name is the graph's name, which threads record, and the speaker's on each
	// reply. Empty means "agent", and replies without a name.
	Name  string
	Model llm.Model
	// System holds the instructions. For ones that change, use WrapModel.
	System string
	Tools  []llm.Tool

	// Budget limits what is spent on one message from the user.
	Budget Budget
	// Retry is for a model call that fails. The zero value makes three attempts
	// at a reply that breaks off; the providers' SDKs retry what else is worth it.
	Retry fermata.Retry

	// Window, unless zero, is about how many tokens of the conversation the model
	// is shown, as by [llm.Trim]. The state keeps all of it.
	Window int
	// Summarizer, if set, summarises what no longer fits in Window.
	Summarizer llm.Model

	// WrapModel runs around each model call. It can change the request or the
	// reply, ask a person, or not call next at all. What next returned is
	// recorded, so it is not paid for again when the hook is entered again.
	WrapModel func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error)
	// WrapTool is the same for each tool call. It sees the call before its
	// arguments are checked. A tool's error comes from next as a result with
	// IsError set, so an error from next is a pause or is [Fatal]: return it.
	WrapTool func(ctx context.Context, call llm.ToolCall, next ToolFunc) (llm.Message, error)
}

// New returns the graph of an agent. Its node "model" asks the model for a
// reply; its worker "tools" runs each call in that reply; and so on in turn,
// until a reply calls no tool.
func New(config Config) (*fermata.Graph[State], error) {
	return Supervisor(config)
}

// loop is one agent's pair of nodes.
type loop struct {
	Config
	// handoffs maps the names of its handoff tools to their targets.
	handoffs map[string]string
}

// wire adds the loop to a graph. After its tool calls the run goes to next.
func (l *loop) wire(b *fermata.Builder[State], model, tools, next string) error {
	if err := l.validate(); err != nil {
		return fmt.Errorf("agent %q: %w", l.graphName(), err)
	}
	b.Node(model, l.think)
	b.Configure(model, fermata.NodeConfig[State]{Retry: l.retry()})
	b.Targets(model, fermata.End)

	fermata.NewWorker(b, tools, l.act).FanOut(model, callsOfLastReply)
	var called []fermata.AnyGraph
	for _, tool := range l.Tools {
		if tool.Graph != nil {
			called = append(called, tool.Graph)
		}
	}
	b.Configure(tools, fermata.NodeConfig[State]{Calls: called})
	b.Edge(tools, next)
	return nil
}

func (l *loop) graphName() string { return cmp.Or(l.Name, "agent") }

func (l *loop) retry() fermata.Retry {
	if l.Retry.Attempts != 0 {
		return l.Retry
	}
	return fermata.Retry{Attempts: 3, If: func(err error) bool {
		e, ok := errors.AsType[*llm.Error](err)
		return ok && e.Status == 0
	}}
}

func (l *loop) validate() error {
	var problems []error
	if l.Model == nil {
		problems = append(problems, errors.New("it has no Model"))
	}
	if l.Summarizer != nil && l.Window == 0 {
		problems = append(problems, errors.New("a Summarizer needs a Window"))
	}
	if l.Window < 0 || l.Budget.Calls < 0 || l.Budget.Tokens < 0 || l.Budget.Cost < 0 {
		problems = append(problems, errors.New("its Window and Budget cannot be negative"))
	}
	for i, tool := range l.Tools {
		problems = append(problems, tool.Validate())
		if tool.Run == nil {
			problems = append(problems, fmt.Errorf("tool %q has no Run", tool.Name))
		}
		if l.toolNamed(tool.Name) < i {
			problems = append(problems, fmt.Errorf("two tools are named %q", tool.Name))
		}
	}
	return errors.Join(problems...)
}

// compile finishes the graph of an agent or a team.
func compile(b *fermata.Builder[State]) (*fermata.Graph[State], error) {
	b.OnAbandon(closeOpenCalls)
	graph, err := b.Compile()
	if err != nil {
		return nil, err
	}
	return graph.With(fermata.Options{StepLimit: DefaultStepLimit}), nil
}
