package anthropic

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

type block = sdk.ContentBlockParamUnion

func (m *Model) params(req llm.Request) (sdk.MessageNewParams, error) {
	p := sdk.MessageNewParams{
		Model:     m.config.Model,
		MaxTokens: int64(cmp.Or(m.config.MaxTokens, defaultMaxTokens)),
	}
	if p.Model == "" {
		return p, errors.New("anthropic: Config.Model is empty; name a model")
	}
	if m.config.Thinking {
		p.Thinking.OfAdaptive = &sdk.ThinkingConfigAdaptiveParam{}
	}
	for _, tool := range req.Tools {
		input, err := adapt.Schema(tool.Schema)
		if err != nil {
			return p, fmt.Errorf("anthropic: tool %q: %w", tool.Name, err)
		}
		p.Tools = append(p.Tools, sdk.ToolUnionParam{OfTool: &sdk.ToolParam{
			Name:        tool.Name,
			Description: sdk.String(tool.Description),
			InputSchema: param.Override[sdk.ToolInputSchemaParam](input),
		}})
	}
	var err error
	if req.Output != nil {
		if p.OutputConfig.Format.Schema, err = adapt.Schema(enforceable(req.Output)); err != nil {
			return p, fmt.Errorf("anthropic: output: %w", err)
		}
	}
	p.System = system(req)
	if !m.config.NoCache {
		// One mark moves along with the conversation. The other keeps the tools
		// and instructions cached for other threads, and after a trim.
		p.CacheControl = sdk.NewCacheControlEphemeralParam()
		if len(p.System) > 0 {
			p.System[0].CacheControl = p.CacheControl
		}
	}
	p.Messages, err = messages(adapt.Acceptable(req.Messages))
	return p, err
}

// enforceable drops the bounds that structured output refuses. The reply is
// still checked against the whole schema afterwards.
func enforceable(output *jsonschema.Schema) *jsonschema.Schema {
	output = output.CloneSchemas()
	schema.Walk(output, func(s *jsonschema.Schema) {
		s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf = nil, nil, nil, nil, nil
		s.MinLength, s.MaxLength, s.MinItems, s.MaxItems = nil, nil, nil, nil
	})
	return output
}

func system(req llm.Request) []sdk.TextBlockParam {
	var blocks []sdk.TextBlockParam
	if !blank(req.System) {
		blocks = append(blocks, sdk.TextBlockParam{Text: req.System})
	}
	for _, m := range req.Messages {
		if m.Role == llm.RoleSystem && !blank(m.Text) {
			blocks = append(blocks, sdk.TextBlockParam{Text: m.Text})
		}
	}
	return blocks
}

// messages joins neighbours from one side into a turn, as the results of
// parallel calls must be, and leaves out empty messages, which the API refuses.
func messages(history []llm.Message) ([]sdk.MessageParam, error) {
	var out []sdk.MessageParam
	var pending []block // of the user's turn
	ids := callIDs{latest: map[string]string{}, taken: map[string]bool{}}
	flush := func() {
		if len(pending) > 0 {
			out = append(out, sdk.NewUserMessage(pending...))
			pending = nil
		}
	}
	for i, m := range history {
		switch m.Role {
		case llm.RoleSystem:
		case llm.RoleUser:
			for _, img := range m.Images {
				pending = append(pending, image(img))
			}
			pending = appendText(pending, m.Text)
		case llm.RoleTool:
			pending = append(pending, toolResult(m, ids))
		case llm.RoleAssistant:
			if blocks := assistant(m, ids); len(blocks) > 0 {
				flush()
				out = append(out, sdk.NewAssistantMessage(blocks...))
			}
		default:
			return nil, fmt.Errorf("anthropic: message %d has the unknown role %q", i, m.Role)
		}
	}
	flush()
	return out, nil
}

// assistant puts each thinking block back where it stood among text and calls.
func assistant(m llm.Message, ids callIDs) []block {
	var blocks []block
	text, calls := 0, 0
	catchUp := func(toText, toCalls int) {
		toText = min(max(toText, text), len(m.Text))
		blocks = appendText(blocks, m.Text[text:toText])
		for text = toText; calls < min(toCalls, len(m.ToolCalls)); calls++ {
			c := m.ToolCalls[calls]
			blocks = append(blocks, sdk.NewToolUseBlock(ids.assign(c.ID), json.RawMessage(c.Args), c.Name))
		}
	}
	for _, r := range m.Reasoning {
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
	catchUp(len(m.Text), len(m.ToolCalls))
	// A reply that was cut off can end in thinking, which is refused.
	for n := len(blocks); n > 0 && (blocks[n-1].OfThinking != nil || blocks[n-1].OfRedactedThinking != nil); n-- {
		blocks = blocks[:n-1]
	}
	return blocks
}

func toolResult(m llm.Message, ids callIDs) block {
	result := &sdk.ToolResultBlockParam{ToolUseID: cmp.Or(ids.latest[m.CallID], adapt.Name(m.CallID))}
	if m.IsError && len(m.Images) > 0 {
		m.Text = "Error: " + m.Text // a result that is flagged may hold only text
	} else if m.IsError {
		result.IsError = sdk.Bool(true)
	}
	if !blank(m.Text) {
		result.Content = append(result.Content, sdk.ToolResultBlockParamContentUnion{OfText: &sdk.TextBlockParam{Text: m.Text}})
	}
	for _, img := range m.Images {
		result.Content = append(result.Content, sdk.ToolResultBlockParamContentUnion{OfImage: image(img).OfImage})
	}
	return block{OfToolResult: result}
}

func image(img llm.Image) block {
	if img.URL == "" {
		return sdk.NewImageBlockBase64(img.MediaType, base64.StdEncoding.EncodeToString(img.Data))
	}
	if inline, ok := strings.CutPrefix(img.URL, "data:"); ok {
		if mediaType, data, ok := strings.Cut(inline, ";base64,"); ok {
			return sdk.NewImageBlockBase64(mediaType, data)
		}
	}
	return sdk.NewImageBlock(sdk.URLImageSourceParam{URL: img.URL})
}

func appendText(blocks []block, text string) []block {
	if blank(text) {
		return blocks
	}
	return append(blocks, sdk.NewTextBlock(text))
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// callIDs makes another provider's ids acceptable, after a fallback. Here they
// must be unique in the whole conversation, while some servers count from 0 in each reply.
type callIDs struct {
	latest map[string]string
	taken  map[string]bool
}

func (ids callIDs) assign(original string) string {
	base := adapt.Name(original)
	id := base
	for n := 2; ids.taken[id]; n++ {
		id = fmt.Sprint(base, "_", n)
	}
	ids.latest[original], ids.taken[id] = id, true
	return id
}
