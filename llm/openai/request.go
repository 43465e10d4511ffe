package openai

import (
	"fmt"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/openai/openai-go/v3"

	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

func (m *Model) params(req llm.Request) (sdk.ChatCompletionNewParams, error) {
	p := sdk.ChatCompletionNewParams{Model: m.config.Model}
	if p.Model == "" {
		return p, errNoModel
	}
	p.StreamOptions.IncludeUsage = sdk.Bool(true)
	switch limit := int64(m.config.MaxTokens); {
	case limit > 0 && m.config.BaseURL == "":
		p.MaxCompletionTokens = sdk.Int(limit)
	case limit > 0:
		p.MaxTokens = sdk.Int(limit) // the older name, which compatible servers share
	}
	for _, tool := range req.Tools {
		input, err := adapt.Schema(tool.Schema)
		if err != nil {
			return p, fmt.Errorf("openai: tool %q: %w", tool.Name, err)
		}
		p.Tools = append(p.Tools, sdk.ChatCompletionFunctionTool(sdk.FunctionDefinitionParam{
			Name: tool.Name, Description: sdk.String(tool.Description), Parameters: input,
		}))
	}
	if req.Output != nil {
		output, err := adapt.Schema(req.Output)
		if err != nil {
			return p, fmt.Errorf("openai: output: %w", err)
		}
		p.ResponseFormat.OfJSONSchema = &sdk.ResponseFormatJSONSchemaParam{
			JSONSchema: sdk.ResponseFormatJSONSchemaJSONSchemaParam{
				Name: "output", Schema: output, Strict: sdk.Bool(strict(req.Output)),
			},
		}
	}
	req.Messages = adapt.Acceptable(req.Messages)
	var err error
	p.Messages, err = messages(req)
	return p, err
}

// strict reports whether OpenAI can enforce the schema: it refuses to for
// optional properties, open objects and values of any type.
func strict(output *jsonschema.Schema) bool {
	ok := true
	schema.Walk(output, func(s *jsonschema.Schema) {
		switch {
		case s.Type == "" && s.Types == nil && s.Ref == "" && s.AnyOf == nil, s.AllOf != nil, s.OneOf != nil:
			ok = false
		case s.Type == "object" || slices.Contains(s.Types, "object"):
			closed := s.AdditionalProperties != nil && s.AdditionalProperties.Not != nil
			ok = ok && closed && len(s.Required) == len(s.Properties)
		}
	})
	return ok
}

func messages(req llm.Request) ([]sdk.ChatCompletionMessageParamUnion, error) {
	var out []sdk.ChatCompletionMessageParamUnion
	if req.System != "" {
		out = append(out, sdk.SystemMessage(req.System))
	}
	// A tool result holds only text, and nothing may come between the results
	// of one reply, so their images follow the last of them.
	var images []llm.Image
	for i, m := range req.Messages {
		switch m.Role {
		case llm.RoleSystem:
			out = append(out, sdk.SystemMessage(m.Text))
		case llm.RoleUser:
			out = append(out, user(m))
		case llm.RoleAssistant:
			out = append(out, assistant(m))
		case llm.RoleTool:
			out = append(out, toolResult(m))
			images = append(images, m.Images...)
			last := i+1 == len(req.Messages) || req.Messages[i+1].Role != llm.RoleTool
			if last && len(images) > 0 {
				out = append(out, user(llm.User("The tools returned these images.", images...)))
				images = nil
			}
		default:
			return nil, fmt.Errorf("openai: message %d has the unknown role %q", i, m.Role)
		}
	}
	return out, nil
}

func user(m llm.Message) sdk.ChatCompletionMessageParamUnion {
	if len(m.Images) == 0 {
		return sdk.UserMessage(m.Text)
	}
	var parts []sdk.ChatCompletionContentPartUnionParam
	if m.Text != "" {
		parts = append(parts, sdk.TextContentPart(m.Text))
	}
	for _, image := range m.Images {
		parts = append(parts, sdk.ImageContentPart(sdk.ChatCompletionContentPartImageImageURLParam{URL: image.Source()}))
	}
	return sdk.UserMessage(parts)
}

func assistant(m llm.Message) sdk.ChatCompletionMessageParamUnion {
	var p sdk.ChatCompletionAssistantMessageParam
	if m.Text != "" || len(m.ToolCalls) == 0 {
		p.Content.OfString = sdk.String(m.Text)
	}
	for _, c := range m.ToolCalls {
		call := &sdk.ChatCompletionMessageFunctionToolCallParam{ID: c.ID}
		call.Function.Name, call.Function.Arguments = c.Name, c.Args
		if len(c.Extra) > 0 {
			call.SetExtraFields(map[string]any{extraContent: c.Extra})
		}
		p.ToolCalls = append(p.ToolCalls, sdk.ChatCompletionMessageToolCallUnionParam{OfFunction: call})
	}
	return sdk.ChatCompletionMessageParamUnion{OfAssistant: &p}
}

func toolResult(m llm.Message) sdk.ChatCompletionMessageParamUnion {
	if m.IsError {
		return sdk.ToolMessage("Error: "+m.Text, m.CallID) // the API has no flag for it
	}
	return sdk.ToolMessage(m.Text, m.CallID)
}
