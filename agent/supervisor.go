package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// Member is a graph that an agent can pass work to: another agent, a whole
// team, a remote graph, or any graph of yours on [State].
type Member struct {
	Graph *fermata.Graph[State]
	// Name is what the model calls it. Empty means the graph's name.
	Name string
	// Description tells the model what it is good for.
	Description string
	// Remember keeps its conversation from one task to the next on a thread.
	// Otherwise it starts each afresh. A [Router] ignores this.
	Remember bool
	// Background has its tool return at once, while it works on a thread of its own. Its
	// last message, or its failure, then comes to the agent as a message does on
	// [Steering]. It starts each task afresh. Something must wake the two threads, such as
	// a runner or a server that has both graphs.
	//
	// The routers ignore this. So does an agent that is itself called as a tool.
	Background bool
}

func (m Member) name() string {
	if m.Name == "" && m.Graph != nil {
		return m.Graph.Name()
	}
	return m.Name
}

type assignment struct {
	Task string `json:"task" jsonschema:"what to do, with everything that is needed to do it"`
}

// Tool returns the member as a tool. It is given a task in a conversation of
// its own, and its last message is the result. If it pauses, so does the call;
// if it fails, so does the run, and Continue picks it up where it was.
func (m Member) Tool() llm.Tool {
	tool := llm.NewTool(m.name(), m.Description, func(ctx context.Context, a assignment) (llm.Message, error) {
		if d, _ := ctx.Value(draftKey{}).(draft); m.Background && !d.nested {
			return m.spawn(ctx, llm.User(a.Task))
		}
		return m.call(ctx, llm.User(a.Task))
	})
	switch {
	case m.Graph == nil:
	case m.Background:
		tool.Graph = backgroundGraph{m.Graph}
	default:
		tool.Graph = m.Graph
	}
	return tool
}

// call has the member work on a task, and returns its result.
func (m Member) call(ctx context.Context, task llm.Message) (llm.Message, error) {
	input := func(s *State) { s.Messages.Append(task) }
	final, err := fermata.CallWith(ctx, m.Graph, input, fermata.CallOptions{Name: m.name(), Remember: m.Remember})
	if err != nil {
		return llm.Message{}, Fatal(err)
	}
	return outcome(final), nil
}

// outcome is what a member that has finished has to say, with all that it spent.
func outcome(final State) llm.Message {
	last := final.Messages.Last()
	result := llm.Message{Text: last.Text, Images: last.Images, Files: last.Files, IsError: last.IsError, Usage: final.Usage()}
	if last.Stop != "" {
		result.Text, result.IsError = fmt.Sprintf("The reply ended early (%s). %s", last.Stop, last.Text), true
	}
	return result
}

// Supervisor returns an agent that has each member as a tool, beside its own.
// It hands out tasks, several at once if it likes, and it alone answers the
// user. For a hierarchy, make supervisors the members of another.
func Supervisor(config Config, members ...Member) (*fermata.Graph[State], error) {
	l := newLoop(config)
	if err := l.checkMembers(members); err != nil {
		return nil, err
	}
	for _, m := range members {
		l.Tools = append(l.Tools, m.Tool())
	}
	return single[State](l)
}

func (l *loop) checkMembers(members []Member) error {
	if i := slices.IndexFunc(members, func(m Member) bool { return m.Graph == nil }); i >= 0 {
		return fmt.Errorf("agent %q: member %d has no Graph", l.graphName(), i+1)
	}
	return nil
}
