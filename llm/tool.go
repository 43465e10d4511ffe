package llm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/schema"
)

// Tool is something that a model can ask to have run.
type Tool struct {
	// Name is 1 to 64 letters, digits, underscores and hyphens.
	Name string
	// Description tells the model what the tool does and when to use it.
	Description string
	// Schema describes the arguments, an object. Tighten an inferred one, with
	// an enum for example, before the tool is first used.
	Schema *jsonschema.Schema
	// Run carries out a call that has passed [Tool.Check], and returns its
	// [ToolCall.Result].
	Run func(ctx context.Context, call ToolCall) (Message, error)
	// Graph, if set, is a graph that Run calls. An agent draws it as a subgraph,
	// and gives it a share of its budget.
	Graph fermata.AnyGraph
	// Sequential makes an agent run the calls of such tools in one reply one at
	// a time and in order. Other calls run side by side.
	Sequential bool

	schemaErr error
	resolved  *schemaCache
}

// NewTool makes a tool of a function. In is a struct, from which the schema is
// inferred: a field is required unless its json tag says omitempty or omitzero,
// and its jsonschema tag describes it. A string result goes to the model as it
// is, a [Message] lends its content and usage, and any other goes as JSON.
//
// If In has no schema, [Tool.Validate] says why.
func NewTool[In, Out any](name, description string, fn func(context.Context, In) (Out, error)) Tool {
	inferred, err := schema.Fields(reflect.TypeFor[In]())
	return Tool{
		Name:        name,
		Description: description,
		Schema:      inferred,
		schemaErr:   err,
		resolved:    new(schemaCache),
		Run: func(ctx context.Context, call ToolCall) (Message, error) {
			var in In
			if err := call.Decode(&in); err != nil {
				return Message{}, err
			}
			out, err := fn(ctx, in)
			if err != nil {
				return Message{}, err
			}
			return toolResult(call, out)
		},
	}
}

func toolResult(call ToolCall, out any) (Message, error) {
	switch out := out.(type) {
	case string:
		return call.Result(out), nil
	case Message:
		result := call.Result(out.Text)
		result.Images, result.Files, result.Extra = out.Images, out.Files, out.Extra
		result.IsError, result.Usage = out.IsError, out.Usage
		return result, nil
	}
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(out); err != nil {
		return Message{}, fmt.Errorf("the tool ran, but its result is not JSON: %w", err)
	}
	return call.Result(strings.TrimSuffix(text.String(), "\n")), nil
}

var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Validate reports what, if anything, keeps a model from using the tool.
func (t Tool) Validate() error {
	var err error
	switch {
	case !toolName.MatchString(t.Name):
		err = errors.New("a name must be 1 to 64 letters, digits, underscores and hyphens")
	case t.Schema == nil && t.schemaErr != nil:
		err = t.schemaErr
	case t.Schema == nil || t.Schema.Type != "object":
		err = errors.New("its arguments must be a struct, or have a Schema of type object")
	default:
		_, err = t.Schema.Resolve(nil)
	}
	if err != nil {
		return fmt.Errorf("llm: tool %q: %w", t.Name, err)
	}
	return nil
}

// Check reports how a call's arguments fail the tool's schema, in words meant
// for the model that wrote them.
func (t Tool) Check(call ToolCall) error {
	if err := conforms(t.Schema, t.resolved, call.args()); err != nil {
		return fmt.Errorf("invalid arguments for %s: %w", t.Name, err)
	}
	return nil
}

// Decode unmarshals the call's arguments into v. Numbers that land in an
// interface are [json.Number] values, so no digit is lost.
func (c ToolCall) Decode(v any) error {
	if err := decode(c.args(), v); err != nil {
		return fmt.Errorf("invalid arguments for %s: %w", c.Name, err)
	}
	return nil
}

func (c ToolCall) args() string {
	if strings.TrimSpace(c.Args) == "" {
		return "{}"
	}
	return c.Args
}
