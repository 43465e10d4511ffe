package agent

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// think is the node that asks the model.
func (l *loop) think(ctx context.Context, s *State) error {
	if s.Messages.Last().Role == llm.RoleTool {
		// A reply takes long, and a crash during it must not cost the tools' results.
		if _, err := settle(ctx, "save"); err != nil {
			return err
		}
	}
	if err := l.allowance(ctx).check(s.Usage()); err != nil {
		return err
	}
	messages, summarising, err := l.window(ctx, s)
	if err != nil {
		return err
	}
	reply, err := l.reply(ctx, llm.Request{Name: l.Name, System: l.System, Messages: messages, Tools: l.Tools})
	if err != nil {
		return err
	}
	if _, taken := s.Messages.Get(reply.ID); taken {
		reply.ID = "" // a reply from a hook's cache must not replace its original
	}
	reply.Usage = reply.Usage.Add(summarising)
	s.Messages.Append(reply)
	if l.handoffs != nil {
		s.Active = l.Name
	}
	return nil
}

func (l *loop) reply(ctx context.Context, req llm.Request) (llm.Message, error) {
	if l.WrapModel == nil {
		// Nothing can pause or fail after this, so the node's update is record enough.
		return llm.Observed(l.Model).Reply(ctx, req)
	}
	var spent tally
	req.Tools = slices.Clone(req.Tools)
	reply, err := l.WrapModel(ctx, req, llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
		return spent.count(llm.Generate(ctx, l.Model, req))
	}))
	reply.Role, reply.Name, reply.Usage = llm.RoleAssistant, l.Name, spent.or(reply.Usage)
	reply.ToolCalls = slices.Clone(reply.ToolCalls)
	for i := range reply.ToolCalls {
		if call := &reply.ToolCalls[i]; call.ID == "" {
			call.ID = "call_" + rand.Text()[:16]
		}
	}
	return reply, err
}

// settle returns once all that came before it is durable, whatever the run's
// mode, with a key that is the same on every attempt. It gives a task the
// guarantees of [fermata.Do] without a second copy of the task's result.
func settle(ctx context.Context, name string) (key string, err error) {
	return fermata.Do(ctx, name, func(_ context.Context, key string) (string, error) { return key, nil })
}
