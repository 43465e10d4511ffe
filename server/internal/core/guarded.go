package core

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store"
)

// Inputs returns the fields of a graph that anyone who runs it may write.
func (g *Graph) Inputs() []fermata.Field { return g.inputs }

// guard limits a graph's input to the named fields.
func (g *Graph) guard(inputs []string) error {
	for _, name := range inputs {
		if _, exists := g.Shapes.fields[g.ID][name]; !exists {
			return fmt.Errorf("Config.Guarded gives graph %q the input field %q, which its state lacks", g.ID, name)
		}
	}
	g.inputs = slices.DeleteFunc(slices.Clone(g.inputs), func(field fermata.Field) bool { return !slices.Contains(inputs, field.Name) })
	return nil
}

func (s *Service) guardGraphs() error {
	for _, name := range slices.Sorted(maps.Keys(s.Config.Guarded)) {
		graph := s.Graphs[name]
		if graph == nil {
			return fmt.Errorf("Config.Guarded names the graph %q, but %s", name, s.graphNames())
		}
		if err := graph.guard(s.Config.Guarded[name]); err != nil {
			return err
		}
	}
	return nil
}

// guardInput holds a request to what the owner of a guarded thread may write.
func (s *Service) guardInput(ctx context.Context, graph *Graph, thread store.Thread, r wire.RunCreate) (_ wire.RunCreate, err error) {
	allowed := s.Config.Guarded[graph.ID]
	for _, field := range slices.Sorted(maps.Keys(r.Input)) {
		switch {
		case graph.Shapes.ignores(graph.ID, field):
		case isChild(thread):
			return r, forbiddenField(field, "this server has guarded graphs, so a child thread has its input from its parent alone")
		case !slices.Contains(allowed, field):
			return r, forbiddenField(field, fmt.Sprintf("graph %q is guarded, and its input is only [%s]", graph.ID, strings.Join(allowed, ", ")))
		}
	}
	r.Input, err = s.guardMessages(ctx, graph, thread, r.Input, r.AfterSeconds > 0)
	return r, err
}

func forbiddenField(field, problem string) error {
	refusal := wire.Errorf(wire.CodeForbidden, "field %q: %s", field, problem)
	refusal.Field = field
	return refusal
}

// guardMessages returns input whose conversations only gain messages from the user.
func (s *Service) guardMessages(ctx context.Context, graph *Graph, thread store.Thread, input wire.Object, delayed bool) (wire.Object, error) {
	input = maps.Clone(input)
	for field, value := range input {
		if !graph.Shapes.fields[graph.ID][field] || wire.IsNull(value) {
			continue
		}
		messages, ok := usersOwn(value)
		if !ok {
			return nil, forbiddenField(field, fmt.Sprintf("graph %q is guarded, so input can only add the user's own messages", graph.ID))
		}
		// A message replaces the one with its ID. So it keeps its own, by which a front end
		// knows it again, only if the thread has no such message and cannot get one first.
		stored, settled, err := s.messageIDs(ctx, thread, field)
		if err != nil {
			return nil, err
		}
		for i, m := range messages {
			if stored[m.ID] || !settled || delayed {
				messages[i].ID = rand.Text()[:16]
			}
		}
		input[field] = wire.Raw(wire.List[llm.Message](messages))
	}
	return input, nil
}

// usersOwn returns what a user can say of each message, and false if the write removes
// messages or has one that claims to come from elsewhere.
func usersOwn(write json.RawMessage) (messages []llm.Message, ok bool) {
	decoded, err := chat.DecodeHistory(write)
	decoder := json.NewDecoder(bytes.NewReader(decoded))
	decoder.DisallowUnknownFields()
	if err != nil || decoder.Decode(&messages) != nil {
		return nil, false
	}
	for i, m := range messages {
		if m.Role != llm.RoleUser || m.CallID != "" || len(m.ToolCalls) > 0 {
			return nil, false
		}
		messages[i] = llm.Message{ID: m.ID, Role: m.Role, Text: m.Text, Images: m.Images, Files: m.Files}
	}
	return messages, true
}

// messageIDs returns the IDs in a conversation. It is not settled while a run may add to it.
func (s *Service) messageIDs(ctx context.Context, thread store.Thread, field string) (ids map[string]bool, settled bool, err error) {
	if thread.Created.IsZero() {
		return nil, true, nil
	}
	if active, err := s.Queue.Active(ctx, thread.ID); err != nil || active != "" || thread.Leased {
		return nil, false, err
	}
	if thread.Head == 0 {
		return nil, true, nil
	}
	now, err := s.ViewOf(thread).State(ctx)
	var messages []struct {
		ID string `json:"id"`
	}
	_ = json.Unmarshal(now.State[field], &messages) // a field that is not set has none
	ids = make(map[string]bool, len(messages))
	for _, m := range messages {
		ids[m.ID] = true
	}
	return ids, true, err
}

var childEndSchema = sync.OnceValue(func() json.RawMessage { return schema.For(reflect.TypeFor[fermata.ChildEnd]()) })

// PermitTopic keeps the owner of a guarded thread from reporting in a child's name. A thread
// that has not run can still become any graph's, and keeps the signals that it has been sent.
func (s *Service) PermitTopic(caller Caller, thread store.Thread, name string) error {
	var graphs []string
	switch {
	case caller.Admin:
	case thread.Graph == "":
		graphs = slices.Sorted(maps.Keys(s.Config.Guarded))
	case s.guards(thread):
		graphs = []string{thread.Graph}
	}
	for _, graph := range graphs {
		for _, topic := range Deref(s.runnable[graph]).Topology.Topics {
			if topic.Name == name && bytes.Equal(topic.Schema, childEndSchema()) {
				return Forbidden("graph %q is guarded, and only its children report on the topic %q", graph, name)
			}
		}
	}
	return nil
}

// PermitEarlyTTL keeps owners from having a guarded thread deleted. A thread that has
// not run can still become any graph's, so it holds for all of those.
func (s *Service) PermitEarlyTTL(caller Caller, ttl *wire.TTL) error {
	if ttl != nil && !caller.Admin && len(s.Config.Guarded) > 0 {
		return Forbidden("this server has guarded graphs, so only an admin may set a thread's ttl")
	}
	return nil
}
