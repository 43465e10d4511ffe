package openai

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

type (
	chatMessage = sdk.ChatCompletionMessageParamUnion
	chatPart    = sdk.ChatCompletionContentPartUnionParam
)

// The fields that compatible servers add to a reply.
const (
	reasoningContent = "reasoning_content" // DeepSeek's, and most others'
	reasoningPlain   = "reasoning"         // Groq's, Ollama's, OpenRouter's and vLLM's
	reasoningDetails = "reasoning_details" // OpenRouter's, with the signatures
	extraContent     = "extra_content"     // where Gemini signs a tool call
)

// placeholderSignature is what Gemini takes on a call that it did not write.
const placeholderSignature = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

func isSigned(extra json.RawMessage) bool {
	return bytes.Contains(extra, []byte(`"thought_signature"`))
}

func (m *Model) chatParams(req llm.Request, rules adapt.Rules) (sdk.ChatCompletionNewParams, error) {
	p := sdk.ChatCompletionNewParams{Model: m.config.Model}
	if !rules.Has(adapt.NoStreamOptions) {
		p.StreamOptions.IncludeUsage = sdk.Bool(true)
	}
	switch limit := int64(m.config.MaxTokens); {
	case limit > 0 && (m.config.BaseURL == "" || rules.Has(adapt.MaxCompletionTokens)):
		p.MaxCompletionTokens = sdk.Int(limit)
	case limit > 0:
		p.MaxTokens = sdk.Int(limit) // the older name, which compatible servers share
	}
	for _, tool := range req.Tools {
		description, input, err := adapt.Tool(tool, rules)
		if err != nil {
			return p, err
		}
		p.Tools = append(p.Tools, sdk.ChatCompletionFunctionTool(sdk.FunctionDefinitionParam{
			Name: tool.Name, Description: sdk.String(description), Parameters: input,
		}))
	}
	switch output, enforced, err := outputSchema(&req, rules); {
	case err != nil:
		return p, err
	case output != nil:
		p.ResponseFormat.OfJSONSchema = &sdk.ResponseFormatJSONSchemaParam{
			JSONSchema: sdk.ResponseFormatJSONSchemaJSONSchemaParam{Name: outputName, Schema: output, Strict: sdk.Bool(enforced)},
		}
	case req.Output != nil:
		p.ResponseFormat.OfJSONObject = &sdk.ResponseFormatJSONObjectParam{}
	}
	if !rules.Has(adapt.PDFAsDocumentURL) {
		rules |= adapt.NoPDFURLs // a file part holds only data
	}
	conversation, err := adapt.Conversation(req, rules)
	for _, message := range conversation {
		switch message.Role {
		case llm.RoleSystem:
			p.Messages = append(p.Messages, sdk.SystemMessage(message.Text))
		case llm.RoleUser:
			p.Messages = append(p.Messages, chatUser(message, rules))
		case llm.RoleAssistant:
			p.Messages = append(p.Messages, m.chatAssistant(message, rules))
		case llm.RoleTool:
			p.Messages = append(p.Messages, sdk.ToolMessage(adapt.ResultText(message), message.CallID))
		}
	}
	return p, err
}

func chatUser(m llm.Message, rules adapt.Rules) chatMessage {
	if !adapt.HasAttachments(m) {
		return sdk.UserMessage(m.Text)
	}
	var parts []chatPart
	if !adapt.Blank(m.Text) {
		parts = append(parts, sdk.TextContentPart(m.Text))
	}
	for _, image := range m.Images {
		parts = append(parts, sdk.ImageContentPart(sdk.ChatCompletionContentPartImageImageURLParam{URL: image.Source()}))
	}
	for _, f := range m.Files {
		parts = append(parts, chatFile(f, rules))
	}
	return sdk.UserMessage(parts)
}

func chatFile(f llm.File, rules adapt.Rules) chatPart {
	switch {
	case f.MediaType != adapt.PDF:
		return sdk.InputAudioContentPart(sdk.ChatCompletionContentPartInputAudioInputAudioParam{
			Data: base64.StdEncoding.EncodeToString(f.Data), Format: adapt.AudioFormat(f),
		})
	case rules.Has(adapt.PDFAsImage):
		return sdk.ImageContentPart(sdk.ChatCompletionContentPartImageImageURLParam{URL: f.Source()})
	case rules.Has(adapt.PDFAsDocumentURL):
		return param.Override[chatPart](map[string]string{"type": "document_url", "document_url": f.Source()})
	}
	return sdk.FileContentPart(sdk.ChatCompletionContentPartFileFileParam{Filename: sdk.String(adapt.PDFName(f)), FileData: sdk.String(f.Source())})
}

func (m *Model) chatAssistant(reply llm.Message, rules adapt.Rules) chatMessage {
	var p sdk.ChatCompletionAssistantMessageParam
	if !adapt.Blank(reply.Text) || len(reply.ToolCalls) == 0 {
		p.Content.OfString = sdk.String(reply.Text)
	}
	// Of several calls in one reply, Gemini signs only the first.
	signed := len(reply.ToolCalls) > 0 && isSigned(reply.ToolCalls[0].Extra)
	for _, c := range reply.ToolCalls {
		call := &sdk.ChatCompletionMessageFunctionToolCallParam{ID: c.ID}
		call.Function.Name, call.Function.Arguments = c.Name, c.Args
		if rules.Has(adapt.SignedCalls) && !signed && !isSigned(c.Extra) {
			c.Extra = json.RawMessage(placeholderSignature)
		}
		if len(c.Extra) > 0 {
			call.SetExtraFields(map[string]any{extraContent: c.Extra})
		}
		p.ToolCalls = append(p.ToolCalls, sdk.ChatCompletionMessageToolCallUnionParam{OfFunction: call})
	}
	if fields := m.reasoningFields(reply, rules); len(fields) > 0 {
		p.SetExtraFields(fields)
	}
	return chatMessage{OfAssistant: &p}
}

// reasoningFields returns a reply's reasoning in the fields in which the server wants it back.
func (m *Model) reasoningFields(reply llm.Message, rules adapt.Rules) map[string]any {
	var thought strings.Builder
	for _, r := range reply.Reasoning {
		thought.WriteString(r.Text)
	}
	fields := map[string]any{}
	if rules.Has(adapt.ReasoningOnEveryReply) {
		fields[reasoningContent] = cmp.Or(thought.String(), " ") // some models refuse an empty one
	}
	if rules.Has(adapt.NoForeignFields) {
		return fields
	}
	own := m.attachedTo(reply)
	for _, name := range []string{reasoningDetails, extraContent} {
		if value := own.Fields[name]; value != nil {
			fields[name] = value
		}
	}
	switch {
	case own.ReasoningContent && thought.Len() > 0:
		fields[reasoningContent] = thought.String()
	case own.Origin != "" && len(fields) == 0 && thought.Len() > 0 && rules.Has(adapt.ReasoningInTemplate):
		fields[reasoningPlain] = thought.String()
	}
	return fields
}
