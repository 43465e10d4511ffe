package chat

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
)

// DecodeHistory converts what a client writes to a history into the JSON input
// of an [llm.History], giving an ID to each message that has none. It takes one
// message or a list of them, each in any form that [Decode] takes, and removals.
func DecodeHistory(field json.RawMessage) (json.RawMessage, error) {
	whole, replace := directive(field, "$set")
	if replace {
		field = whole
	}
	var elements wire.List[json.RawMessage]
	if err := json.Unmarshal(field, &elements); err != nil {
		return nil, err
	}
	var writes wire.List[any]
	for i, element := range elements {
		switch id, removes := removedID(element); {
		case removes && id == removeAllID:
			writes, replace = nil, true
		case removes:
			writes = append(writes, map[string]string{"$remove": id})
		default:
			m, err := Decode(element)
			if err != nil {
				return nil, fmt.Errorf("message %d: %w", i+1, err)
			}
			m.ID = cmp.Or(m.ID, rand.Text()[:16])
			writes = append(writes, m)
		}
	}
	if replace {
		return json.Marshal(map[string]any{"$set": writes})
	}
	return json.Marshal(writes)
}

func removedID(element json.RawMessage) (string, bool) {
	var members wire.Object
	if json.Unmarshal(element, &members) != nil {
		return "", false
	}
	if members = unwrap(members); roleName(members) == TypeRemove {
		return members.Text("id"), true
	}
	return members.Text("$remove"), members["$remove"] != nil
}

// unwrap opens the form in which LangChain serialises its own classes.
func unwrap(members wire.Object) wire.Object {
	var class []string
	kwargs := members.Child("kwargs")
	if members.Text("type") != "constructor" || kwargs == nil || json.Unmarshal(members["id"], &class) != nil || len(class) == 0 {
		return members
	}
	kwargs["type"] = wire.Raw(class[len(class)-1])
	return kwargs
}

// roleName reduces "AIMessageChunk", "Human" and the like to one word.
func roleName(members wire.Object) string {
	name := strings.ToLower(cmp.Or(members.Text("role"), members.Text("type")))
	return strings.TrimSuffix(strings.TrimSuffix(name, "chunk"), "message")
}

var roles = map[string]llm.Role{
	"system": llm.RoleSystem, "developer": llm.RoleSystem, "human": llm.RoleUser, "user": llm.RoleUser,
	"ai": llm.RoleAssistant, "assistant": llm.RoleAssistant, "tool": llm.RoleTool,
}

// Decode reads one message: a string from the user, a [role, content] pair, a
// LangChain or OpenAI message, or the JSON of an [llm.Message].
func Decode(data json.RawMessage) (llm.Message, error) {
	members, err := asObject(data)
	if err != nil {
		return llm.Message{}, err
	}
	role, ok := roles[roleName(members)]
	if !ok {
		return llm.Message{}, fmt.Errorf("its role or type is %q, not human, ai, system or tool", roleName(members))
	}
	if members["content"] == nil && members["type"] == nil {
		members["role"] = wire.Raw(role)
		var native llm.Message
		decoder := json.NewDecoder(strings.NewReader(string(wire.Raw(members))))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&native)
		return native, err
	}
	var m Message
	if err := json.Unmarshal(wire.Raw(members), &m); err != nil {
		return llm.Message{}, err
	}
	out := m.decode(role)
	blocks, err := decodeContent(m.Content, &out)
	if err != nil {
		return llm.Message{}, err
	}
	asSent{Members: attachedMembers(members, out), Layout: blocks}.keepIn(&out)
	return out, nil
}

func asObject(data json.RawMessage) (wire.Object, error) {
	var (
		text    string
		pair    []json.RawMessage
		members wire.Object
	)
	switch {
	case wire.IsNull(data):
	case json.Unmarshal(data, &members) == nil:
		return unwrap(members), nil
	case json.Unmarshal(data, &text) == nil:
		return wire.Object{"role": wire.Raw("user"), "content": data}, nil
	case json.Unmarshal(data, &pair) == nil && len(pair) == 2:
		return wire.Object{"role": pair[0], "content": pair[1]}, nil
	}
	return nil, errors.New("it must be an object, a string or a [role, content] pair")
}

func (m Message) decode(role llm.Role) llm.Message {
	extras := m.Response.Fermata
	out := llm.Message{
		ID: m.ID, Role: role, Name: m.Name, CallID: m.ToolCallID, IsError: m.Status == "error",
		Model: m.Response.Model, Reasoning: extras.Reasoning, Stop: extras.Stop, Usage: extras.Usage, Extra: extras.Extra,
	}
	if thought := m.Additional.Reasoning; thought != "" && out.Reasoning == nil {
		out.Reasoning = []llm.Reasoning{{Text: thought}}
	}
	if m.Usage != nil && out.Usage == (llm.Usage{}) {
		out.Usage = llm.Usage{Calls: 1, Input: m.Usage.Input, Output: m.Usage.Output}
	}
	for _, call := range slices.Concat(m.ToolCalls, m.InvalidToolCalls) {
		decoded := llm.ToolCall{ID: call.ID, Name: call.Name, Extra: extras.Calls[call.ID]}
		if call.Function != nil {
			decoded.Name, decoded.Args = call.Function.Name, call.Function.Arguments
		} else if json.Unmarshal(call.Args, &decoded.Args) != nil {
			decoded.Args = string(call.Args)
		}
		out.ToolCalls = append(out.ToolCalls, decoded)
	}
	slices.SortStableFunc(out.ToolCalls, func(a, b llm.ToolCall) int {
		return slices.Index(extras.Order, a.ID) - slices.Index(extras.Order, b.ID)
	})
	return out
}
