package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// dispatch is the node that leads to the active agent. It comes after all the
// tool calls of a reply, so it sees a handoff that any one of them made.
const dispatch = "dispatch"

// Router returns an agent that passes each message from the user to the member
// that suits it, by calling a tool named transfer_to_NAME. The member sees the
// whole conversation and answers the user itself. If the router's model calls no
// tool, as when it asks what the user means, its own reply is the answer.
func Router(config Config, members ...Member) (*fermata.Graph[State], error) {
	l := newLoop(config)
	l.Name = cmp.Or(l.Name, "router")
	if err := l.checkMembers(members); err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("router %q has no members", l.Name)
	}
	b := fermata.NewBuilder[State](l.Name)
	names := []string{l.Name}
	for _, m := range members {
		names = append(names, m.name())
		l.addHandoff(m.name(), m.Description)
		b.Node(m.name(), func(ctx context.Context, s *State) error {
			// The member counts the same messages, so it gets the whole allowance.
			return fermata.CallShared(context.WithValue(ctx, allowanceKey{}, l.allowance(ctx, s)), m.Graph)
		})
		b.Configure(m.name(), fermata.NodeConfig[State]{Calls: []fermata.AnyGraph{m.Graph}})
		b.Edge(m.name(), fermata.End)
	}
	b.Edge(fermata.Start, l.Name)
	addDispatch(b, names, l)
	if err := wire(b, l, l.Name, l.Name+"_tools", dispatch); err != nil {
		return nil, err
	}
	return compile(b)
}

// Peer is an agent in a [Swarm]. Its Config needs a Name.
type Peer struct {
	Config
	// Description tells the other peers when to hand over to it.
	Description string
	// Handoffs names the peers that it can hand over to. Nil means all the others.
	Handoffs []string
}

// Swarm returns a team of peers that share one conversation, and hand it to one
// another by calling tools named transfer_to_NAME. The first peer starts. The
// one that last had the conversation, [State.Active], gets the user's next message.
func Swarm(name string, peers ...Peer) (*fermata.Graph[State], error) {
	if len(peers) == 0 {
		return nil, fmt.Errorf("swarm %q has no peers", name)
	}
	b := fermata.NewBuilder[State](name)
	var names []string
	var loops []*loop
	var problems []error
	for _, p := range peers {
		if p.Name == "" {
			return nil, fmt.Errorf("swarm %q: every peer needs a Name", name)
		}
		names = append(names, p.Name)
		l, err := p.among(peers)
		loops = append(loops, l)
		problems = append(problems, err, wire(b, l, p.Name, p.Name+"_tools", dispatch))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	b.Edge(fermata.Start, dispatch)
	addDispatch(b, names, loops...)
	return compile(b)
}

func (p Peer) among(peers []Peer) (*loop, error) {
	l := newLoop(p.Config)
	l.handoffs = map[string]string{}
	for _, other := range peers {
		if other.Name != p.Name && (p.Handoffs == nil || slices.Contains(p.Handoffs, other.Name)) {
			l.addHandoff(other.Name, other.Description)
		}
	}
	for _, target := range p.Handoffs {
		if l.handoffs[handoffPrefix+target] == "" {
			return l, fmt.Errorf("agent %q hands over to %q, which is not another peer", p.Name, target)
		}
	}
	return l, nil
}

const handoffPrefix = "transfer_to_"

func (l *loop) addHandoff(target, description string) {
	tool := llm.NewTool(handoffPrefix+target, "Hand the conversation to "+target+". "+description,
		func(context.Context, struct{}) (string, error) { return "Transferred to " + target + ".", nil })
	if l.handoffs == nil {
		l.handoffs = map[string]string{}
	}
	l.handoffs[tool.Name] = target
	l.Tools = append(l.Tools, tool)
}

// addDispatch falls back on the first agent, so a thread outlives the removal of its active one.
func addDispatch(b *fermata.Builder[State], agents []string, loops ...*loop) {
	b.Node(dispatch, func(context.Context, *State) error { return nil })
	b.Configure(dispatch, fermata.NodeConfig[State]{Deferred: slices.ContainsFunc(loops, (*loop).hasSequential)})
	b.Route(dispatch, func(s *State) string {
		if slices.Contains(agents, s.Active) {
			return s.Active
		}
		return agents[0]
	}, agents...)
}
