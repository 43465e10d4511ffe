package openai

import (
	"slices"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

type inputItem = responses.ResponseInputItemUnionParam

// minOutputTokens is the lowest limit on a reply that the Responses API takes.
const minOutputTokens = 16

func (m *Model) responsesParams(req llm.Request, rules adapt.Rules) (responses.ResponseNewParams, error) {
	p := responses.ResponseNewParams{Model: m.config.Model, Store: sdk.Bool(false)}
	if !rules.Has(adapt.NoEncryptedReasoning) {
		p.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
	}
	if m.config.MaxTokens > 0 {
		p.MaxOutputTokens = sdk.Int(int64(max(m.config.MaxTokens, minOutputTokens)))
	}
	for _, tool := range req.Tools {
		description, input, err := adapt.Tool(tool, rules)
		if err != nil {
			return p, err
		}
		// Unless it is told otherwise, this API makes every optional argument required.
		p.Tools = append(p.Tools, responses.ToolUnionParam{OfFunction: &responses.FunctionToolParam{
			Name: tool.Name, Description: sdk.String(description), Parameters: input, Strict: sdk.Bool(false),
		}})
	}
	output, enforced, err := outputSchema(&req, rules)
	if err != nil {
		return p, err
	}
	if output != nil {
		p.Text.Format.OfJSONSchema = &responses.ResponseFormatTextJSONSchemaConfigParam{Name: outputName, Schema: output, Strict: sdk.Bool(enforced)}
	}
	conversation, err := adapt.Conversation(req, rules&^adapt.FewCalls) // here each call is an item of its own
	p.Input.OfInputItemList = m.inputItems(conversation)
	return p, err
}

func (m *Model) inputItems(conversation []llm.Message) responses.ResponseInputParam {
	items := responses.ResponseInputParam{}
	sent := map[string]bool{}
	for _, message := range conversation {
		switch message.Role {
		case llm.RoleSystem:
			items = append(items, responses.ResponseInputItemParamOfMessage(message.Text, responses.EasyInputMessageRoleSystem))
		case llm.RoleUser:
			items = append(items, userItem(message))
		case llm.RoleTool:
			items = append(items, resultItem(message))
		case llm.RoleAssistant:
			output := m.attachedTo(message).Output
			// A reply that is in the conversation twice would be refused for its IDs.
			if !describes(output, message) || slices.ContainsFunc(output, func(item outputItem) bool { return sent[item.ID] }) {
				items = append(items, plainReply(message)...)
				continue
			}
			for _, item := range output {
				sent[item.ID] = true
			}
			items = append(items, replayed(output, message)...)
		}
	}
	return items
}

func userItem(m llm.Message) inputItem {
	if !adapt.HasAttachments(m) {
		return responses.ResponseInputItemParamOfMessage(m.Text, responses.EasyInputMessageRoleUser)
	}
	return responses.ResponseInputItemParamOfMessage(inputParts(m), responses.EasyInputMessageRoleUser)
}

func resultItem(m llm.Message) inputItem {
	result := &responses.ResponseInputItemFunctionCallOutputParam{CallID: sdk.String(m.CallID)}
	if m.Text = adapt.ResultText(m); !adapt.HasAttachments(m) {
		result.Output.OfString = sdk.String(m.Text)
		return inputItem{OfFunctionCallOutput: result}
	}
	// The SDK has a second set of types for the parts of a result, with the same JSON.
	for _, part := range inputParts(m) {
		result.Output.OfResponseFunctionCallOutputItemArray = append(result.Output.OfResponseFunctionCallOutputItemArray,
			param.Override[responses.ResponseFunctionCallOutputItemUnionParam](part))
	}
	return inputItem{OfFunctionCallOutput: result}
}

func inputParts(m llm.Message) (parts responses.ResponseInputMessageContentListParam) {
	if m.Text != "" {
		parts = append(parts, responses.ResponseInputContentParamOfInputText(m.Text))
	}
	for _, image := range m.Images {
		parts = append(parts, responses.ResponseInputContentUnionParam{OfInputImage: &responses.ResponseInputImageParam{
			ImageURL: sdk.String(image.Source()), Detail: responses.ResponseInputImageDetailAuto,
		}})
	}
	for _, pdf := range m.Files {
		file := &responses.ResponseInputFileParam{FileURL: sdk.String(pdf.URL)}
		if pdf.URL == "" {
			file = &responses.ResponseInputFileParam{Filename: sdk.String(adapt.PDFName(pdf)), FileData: sdk.String(pdf.Source())}
		}
		parts = append(parts, responses.ResponseInputContentUnionParam{OfInputFile: file})
	}
	return parts
}

// plainReply returns a reply without reasoning or IDs, as for one that another model wrote.
func plainReply(m llm.Message) (items []inputItem) {
	if m.Text != "" {
		items = append(items, responses.ResponseInputItemParamOfMessage(m.Text, responses.EasyInputMessageRoleAssistant))
	}
	for _, call := range m.ToolCalls {
		items = append(items, responses.ResponseInputItemParamOfFunctionCall(call.Args, call.ID, call.Name))
	}
	return items
}

// describes reports whether a reply still has the text and the calls that its output items stand for.
func describes(output []outputItem, m llm.Message) bool {
	text, calls := 0, 0
	for _, item := range output {
		if item.TextSize < 0 || item.TextSize > len(m.Text) {
			return false
		}
		if text += item.TextSize; item.Type == itemCall {
			calls++
		}
	}
	return len(output) > 0 && text == len(m.Text) && calls == len(m.ToolCalls)
}

// replayed returns a reply as the items that the API gave, with its reasoning in place.
func replayed(output []outputItem, m llm.Message) (items []inputItem) {
	// Reasoning is refused without the item that it led to, as at the end of a reply that was cut off.
	for len(output) > 0 && output[len(output)-1].Type == itemReasoning {
		output = output[:len(output)-1]
	}
	for _, item := range output {
		switch item.Type {
		case itemMessage:
			text := responses.ResponseOutputTextParam{Text: m.Text[:item.TextSize], Annotations: []responses.ResponseOutputTextAnnotationUnionParam{}}
			m.Text = m.Text[item.TextSize:]
			items = append(items, inputItem{OfOutputMessage: &responses.ResponseOutputMessageParam{
				ID: item.ID, Status: responses.ResponseOutputMessageStatusCompleted, Phase: responses.ResponseOutputMessagePhase(item.Phase),
				Content: []responses.ResponseOutputMessageContentUnionParam{{OfOutputText: &text}},
			}})
		case itemCall:
			call := responses.ResponseInputItemParamOfFunctionCall(m.ToolCalls[0].Args, m.ToolCalls[0].ID, m.ToolCalls[0].Name)
			call.OfFunctionCall.ID, m.ToolCalls = sdk.String(item.ID), m.ToolCalls[1:]
			items = append(items, call)
		default:
			items = append(items, param.Override[inputItem](item.Whole))
		}
	}
	return items
}
