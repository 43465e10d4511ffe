package chat

import (
	"encoding/json"
	"maps"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
)

// extraName is the name under which [llm.Message.Extra] holds an [asSent].
const extraName = "langchain"

// asSent is what a client sent that an [llm.Message] has no field for. It is
// stored with the message, so that the client gets back what it sent.
type asSent struct {
	Members wire.Object `json:"members,omitempty"`
	Layout  layout      `json:"content,omitzero"`
}

func (a asSent) keepIn(m *llm.Message) {
	delete(m.Extra, extraName)
	if len(a.Members) == 0 && a.Layout.Blocks == nil {
		return
	}
	if m.Extra == nil {
		m.Extra = map[string]json.RawMessage{}
	}
	m.Extra[extraName] = wire.Raw(a)
}

// splitExtra parts what a client attached to a message from what others did.
func splitExtra(extra map[string]json.RawMessage) (sent asSent, others map[string]json.RawMessage) {
	if json.Unmarshal(extra[extraName], &sent) != nil {
		return asSent{}, extra
	}
	if len(extra) > 1 {
		others = maps.Clone(extra)
		delete(others, extraName)
	}
	return sent, others
}

// decodedMembers are the members that become fields of an [llm.Message].
var decodedMembers = []string{
	"type", "role", "id", "name", "content", "status",
	"tool_calls", "invalid_tool_calls", "tool_call_chunks", "tool_call_id",
}

// attachedMembers returns those of a client's members that m, decoded from them, lacks.
func attachedMembers(members wire.Object, m llm.Message) wire.Object {
	attached := maps.Clone(members)
	for _, name := range decodedMembers {
		delete(attached, name)
	}
	// These objects are shared: some of their members are decoded, and the rest attached.
	shared := map[string][]string{"additional_kwargs": nil, "response_metadata": {"model_name", "fermata"}, "usage_metadata": nil}
	if m.Reasoning != nil {
		shared["additional_kwargs"] = []string{"reasoning_content"}
	}
	if m.Role == llm.RoleAssistant && m.Usage.Tokens() > 0 {
		shared["usage_metadata"] = []string{"input_tokens", "output_tokens", "total_tokens"}
	}
	for name, decoded := range shared {
		rest := attached.Child(name)
		for _, member := range decoded {
			delete(rest, member)
		}
		delete(attached, name)
		if len(rest) > 0 {
			attached[name] = wire.Raw(rest)
		}
	}
	// LangChain writes out its defaults, which are not worth storing with each message.
	maps.DeleteFunc(attached, func(name string, value json.RawMessage) bool {
		return name == "artifact" && wire.IsNull(value) || name == "example" && string(value) == "false"
	})
	return attached
}

// MarshalJSON puts what a client attached back among the message's own members.
func (m Message) MarshalJSON() ([]byte, error) {
	type plain Message
	own, err := json.Marshal(plain(m))
	if err != nil || len(m.attached) == 0 {
		return own, err
	}
	var members wire.Object
	if err := json.Unmarshal(own, &members); err != nil {
		return nil, err
	}
	for name, value := range m.attached {
		if members[name] == nil {
			members[name] = value
		} else if shared := m.attached.Child(name); shared != nil {
			maps.Copy(shared, members.Child(name))
			members[name] = wire.Raw(shared)
		}
	}
	return json.Marshal(members)
}
