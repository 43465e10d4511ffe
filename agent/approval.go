package agent

import (
	"encoding/json"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// Approval is a tool call that waits at a [Gate].
type Approval struct {
	// ID is the interrupt's. Resume it with a [Decision].
	ID string
	// Tool and Args are the call, and Description is what [Policy.Describe] said of it.
	Tool        string
	Args        json.RawMessage
	Description string
}

// Approvals returns those of the interrupts that come from a [Gate].
func Approvals(interrupts []fermata.Interrupt) []Approval {
	var approvals []Approval
	for _, interrupt := range interrupts {
		var q question
		if json.Unmarshal(interrupt.Question, &q) == nil && len(q.Actions) == 1 {
			a := q.Actions[0]
			approvals = append(approvals, Approval{interrupt.ID, a.Name, a.Args, a.Description})
		}
	}
	return approvals
}

// Decision is the answer to an [Approval], for [fermata.Answers].
type Decision struct {
	kind, reason string
	args         any
}

// Approve lets the call run as it is.
func Approve() Decision { return Decision{kind: typeApprove} }

// Edit lets the call run with other arguments: the tool's argument type, or any
// value with such JSON. Resume refuses ones that do not fit the tool's schema.
func Edit(args any) Decision { return Decision{kind: typeEdit, args: args} }

// Reject keeps the call from running. The model is told the reason.
func Reject(reason string) Decision { return Decision{kind: typeReject, reason: reason} }

// MarshalJSON implements [json.Marshaler].
func (d Decision) MarshalJSON() ([]byte, error) {
	wire := decision{Type: d.kind, Message: d.reason}
	if d.kind == typeEdit {
		args, err := json.Marshal(d.args)
		if err != nil {
			return nil, err
		}
		wire.Edited = &action{Args: args}
	}
	return json.Marshal(answer{[]decision{wire}})
}

const (
	typeApprove = "approve"
	typeEdit    = "edit"
	typeReject  = "reject"
)

// The question and its answer have the shapes that LangChain's front ends know.
type (
	question struct {
		Actions []action `json:"action_requests"`
		Reviews []review `json:"review_configs"`
	}
	action struct {
		Name        string          `json:"name,omitempty"`
		Args        json.RawMessage `json:"args"`
		Description string          `json:"description,omitempty"`
	}
	review struct {
		Action  string   `json:"action_name"`
		Allowed []string `json:"allowed_decisions"`
	}
	answer struct {
		Decisions []decision `json:"decisions"`
	}
	decision struct {
		Type    string  `json:"type"`
		Message string  `json:"message,omitempty"`
		Edited  *action `json:"edited_action,omitempty"`
	}
)

// answerSchema includes the tool's own, so that a bad edit is refused while the
// question can still be answered.
func answerSchema(tool llm.Tool, allowed []string) (json.RawMessage, error) {
	one := closed(properties{"type": {}, "message": {Type: "string"}}, "type")
	for _, kind := range allowed {
		one.Properties["type"].Enum = append(one.Properties["type"].Enum, kind)
	}
	if slices.Contains(allowed, typeEdit) {
		args := tool.Schema.CloneSchemas()
		if args.ID == "" {
			args.ID = "https://fermata.invalid/args" // keeps its references pointing into itself
		}
		one.Properties["edited_action"] = closed(properties{"name": {Enum: []any{tool.Name}}, "args": args}, "args")
		one.If = &jsonschema.Schema{Properties: properties{"type": {Enum: []any{typeEdit}}}}
		one.Then = &jsonschema.Schema{Required: []string{"edited_action"}}
	}
	return json.Marshal(closed(properties{"decisions": {Type: "array", Items: one, MinItems: new(1), MaxItems: new(1)}}, "decisions"))
}

type properties = map[string]*jsonschema.Schema

// closed allows no other members. Decoding ignores letter case, so a "Type"
// beside "type" would otherwise get past the schema and replace it.
func closed(members properties, required string) *jsonschema.Schema {
	return &jsonschema.Schema{
		Type: "object", Properties: members, Required: []string{required},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
}
