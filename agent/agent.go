package agent

import (
	"context"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// DefaultStepLimit is the [fermata.Options.StepLimit] of the graphs made here,
// so that a model that never stops cannot run up a bill unseen. A reply takes
// one step and its tool calls another. [fermata.Graph.With] changes it.
const DefaultStepLimit = 200

// State is the state of an agent or a team. To give an agent fields of your own,
// embed State in a struct and use [NewWith]. To run one inside a graph of your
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
	// System holds the instructions. For ones that change, see [Options.System].
	System string
	Tools  []llm.Tool
	// MoreTools returns tools that come and go, such as an MCP server's. It is called
	// before each model call, and again when one of them is to run, perhaps in another
	// process. Its error fails the run. They cannot be [llm.Tool.Sequential].
	MoreTools func(ctx context.Context) ([]llm.Tool, error)

	// Budget limits what is spent on one message from the user.
	Budget Budget
	// Retry is for a model call that fails. The zero value makes three attempts
	// at a reply that breaks off; the providers' SDKs retry what else is worth it.
	Retry fermata.Retry

	// Window, unless zero, is about how many tokens of the conversation the model
	// is shown, as by [llm.Trim]. A tool result that does not fit is shown in part,
	// and the model can read on. The state keeps all of it.
	//
	// With or without a Window, an agent whose model refuses a request as too large
	// shows it less and tries again.
	Window int
	// Summarizer, if set, summarises what no longer fits in Window.
	Summarizer llm.Model

	// WrapModel and WrapTool are those of a [Hook] that goes around all of Hooks.
	WrapModel func(ctx context.Context, req llm.Request, next llm.Model) (llm.Message, error)
	WrapTool  func(ctx context.Context, call llm.ToolCall, next ToolFunc) (llm.Message, error)
	// Hooks run around each model call and tool call. The first is outermost.
	Hooks []Hook

	// KeepStopped keeps the text that a reply had streamed when its run was stopped.
	// It joins the conversation, with [llm.StopCancelled], once the turn is given up.
	// Continue asks for the whole reply anew, so a shutdown cuts no reply short.
	KeepStopped bool
}

// New returns the graph of an agent. Its node "model" asks the model for a
// reply; its worker "tools" runs each call in that reply; and so on in turn,
// until a reply calls no tool.
func New(config Config) (*fermata.Graph[State], error) {
	return single[State](newLoop(config))
}
