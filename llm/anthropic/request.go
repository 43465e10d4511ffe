package anthropic

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

type block = sdk.ContentBlockParamUnion

func (m *Model) params(req llm.Request, rules adapt.Rules) (sdk.MessageNewParams, error) {
	p := sdk.MessageNewParams{
		Model:     m.config.Model,
		MaxTokens: int64(cmp.Or(m.config.MaxTokens, defaultMaxTokens)),
	}
	if m.config.Thinking {
		p.Thinking.OfAdaptive = &sdk.ThinkingConfigAdaptiveParam{}
	}
	for _, tool := range req.Tools {
		description, input, err := adapt.Tool(tool, rules)
		if err != nil {
			return p, err
		}
		p.Tools = append(p.Tools, sdk.ToolUnionParam{OfTool: &sdk.ToolParam{
			Name:        tool.Name,
			Description: sdk.String(description),
			InputSchema: param.Override[sdk.ToolInputSchemaParam](input),
		}})
	}
	output, err := adapt.Output(&req, rules)
	if output != nil {
		p.OutputConfig.Format.Schema, err = adapt.Fields(output)
	}
	if err != nil {
		return p, fmt.Errorf("output: %w", err)
	}
	conversation, err := adapt.Conversation(req, rules)
	p.System, p.Messages = messages(conversation)
	if !m.config.NoCache {
		// One mark moves along with the conversation. The other keeps the tools
		// and instructions cached for other threads, and after a trim.
		p.CacheControl = sdk.NewCacheControlEphemeralParam()
		if len(p.System) > 0 {
			p.System[0].CacheControl = p.CacheControl
		}
	}
	return p, err
}

// messages sets the instructions apart, and joins the user's messages and the
// results between two replies into one turn, as the results of parallel calls must be.
func messages(conversation []llm.Message) (system []sdk.TextBlockParam, turns []sdk.MessageParam) {
	addToUser := func(blocks ...block) {
		if len(turns) == 0 || turns[len(turns)-1].OfUser == nil {
			turns = append(turns, sdk.NewUserMessage())
		}
		turn := turns[len(turns)-1].OfUser
		turn.Content = append(turn.Content, blocks...)
	}
	for _, m := range conversation {
		switch m.Role {
		case llm.RoleSystem:
			system = append(system, sdk.TextBlockParam{Text: m.Text})
		case llm.RoleUser:
			addToUser(appendText(attachments(m), m.Text)...)
		case llm.RoleTool:
			addToUser(toolResult(m))
		case llm.RoleAssistant:
			turns = append(turns, sdk.NewAssistantMessage(assistant(m)...))
		}
	}
	return system, turns
}

// assistant puts each thinking block, and each block of the server's own, back where it stood among text and calls.
func assistant(m llm.Message) []block {
	var blocks []block
	text, calls := 0, 0
	catchUp := func(toText, toCalls int) {
		toText = min(max(toText, text), len(m.Text))
		blocks = appendText(blocks, m.Text[text:toText])
		for text = toText; calls < min(toCalls, len(m.ToolCalls)); calls++ {
			c := m.ToolCalls[calls]
			blocks = append(blocks, sdk.NewToolUseBlock(c.ID, json.RawMessage(c.Args), c.Name))
		}
	}
	others := adapt.Attached[attached](m, provider).Blocks
	addOthers := func(toReasoning int) {
		for ; len(others) > 0 && others[0].AfterReasoning <= toReasoning; others = others[1:] {
			catchUp(others[0].AfterText, others[0].AfterCalls)
			blocks = append(blocks, param.Override[block](others[0].Block))
		}
	}
	for i, r := range m.Reasoning {
		addOthers(i)
		// Unsigned thinking is another provider's, and would be refused.
		switch {
		case r.Redacted != "":
			catchUp(r.AfterText, r.AfterCalls)
			blocks = append(blocks, sdk.NewRedactedThinkingBlock(r.Redacted))
		case r.Signature != "":
			catchUp(r.AfterText, r.AfterCalls)
			blocks = append(blocks, sdk.NewThinkingBlock(r.Signature, r.Text))
		}
	}
	addOthers(len(m.Reasoning))
	catchUp(len(m.Text), len(m.ToolCalls))
	// A reply that was cut off can end in thinking, which is refused.
	for len(blocks) > 0 && isThinking(blocks[len(blocks)-1]) {
		blocks = blocks[:len(blocks)-1]
	}
	return blocks
}

func toolResult(m llm.Message) block {
	result := &sdk.ToolResultBlockParam{ToolUseID: m.CallID}
	if adapt.HasAttachments(m) {
		m.Text = adapt.ResultText(m) // a result that is flagged may hold only text
	} else if m.IsError {
		result.IsError = sdk.Bool(true)
	}
	for _, b := range append(appendText(nil, m.Text), attachments(m)...) {
		result.Content = append(result.Content, sdk.ToolResultBlockParamContentUnion{OfText: b.OfText, OfImage: b.OfImage, OfDocument: b.OfDocument})
	}
	return block{OfToolResult: result}
}

func attachments(m llm.Message) (blocks []block) {
	for _, image := range m.Images {
		if image.URL != "" {
			blocks = append(blocks, sdk.NewImageBlock(sdk.URLImageSourceParam{URL: image.URL}))
		} else {
			blocks = append(blocks, sdk.NewImageBlockBase64(image.MediaType, base64.StdEncoding.EncodeToString(image.Data)))
		}
	}
	for _, pdf := range m.Files {
		document := sdk.NewDocumentBlock(sdk.URLPDFSourceParam{URL: pdf.URL})
		if pdf.URL == "" {
			document = sdk.NewDocumentBlock(sdk.Base64PDFSourceParam{Data: base64.StdEncoding.EncodeToString(pdf.Data)})
		}
		if pdf.Name != "" {
			document.OfDocument.Title = sdk.String(fmt.Sprintf("%.500s", pdf.Name)) // the most that a title may have
		}
		blocks = append(blocks, document)
	}
	return blocks
}

func appendText(blocks []block, text string) []block {
	if adapt.Blank(text) {
		return blocks
	}
	return append(blocks, sdk.NewTextBlock(text))
}
