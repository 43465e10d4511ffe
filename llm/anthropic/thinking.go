package anthropic

import (
	"cmp"
	"encoding/json"
	"slices"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/fermata/fermata/llm/internal/adapt"
)

// thinkingOptions lets a request pass whose thinking no longer fits it.
//
// A block is bound to the instructions, tools and messages that came before it, and
// by default the API refuses the request if any has changed: after a trim, a summary
// or a handoff. This asks it to drop such blocks instead, and to keep the rest.
func (c Config) thinkingOptions(params sdk.MessageNewParams, rules adapt.Rules) []option.RequestOption {
	if rules.Has(adapt.NoThinking) {
		return []option.RequestOption{option.WithJSONDel("thinking")}
	}
	if !slices.ContainsFunc(params.Messages, hasThinking) {
		return nil
	}
	var opts []option.RequestOption
	switch mode := c.thinkingMode(); {
	case mode == "" && rules.Has(adapt.ThinksUnasked):
		opts = append(opts, option.WithJSONSet("thinking.type", "adaptive"))
	case mode == "" || mode == "disabled":
		return nil // the setting is part of thinking, and cannot be sent without it
	}
	return append(opts,
		option.WithJSONSet("thinking.block_binding.prefix_mismatch_behavior", sdk.BetaThinkingPrefixMismatchBehaviorDropBlock),
		option.WithHeaderAdd("Anthropic-Beta", sdk.AnthropicBetaThinkingBindingControls2026_08_01),
	)
}

// thinkingMode returns the type of thinking that c asks for, or "" if it leaves that to the model.
func (c Config) thinkingMode() string {
	var setting struct{ Type string }
	if data, err := json.Marshal(c.Extra["thinking"]); err == nil {
		_ = json.Unmarshal(data, &setting) // the API reports a setting that is malformed
	}
	mode, _ := c.Extra["thinking.type"].(string)
	if mode = cmp.Or(mode, setting.Type); mode == "" && c.Thinking {
		return "adaptive"
	}
	return mode
}

func hasThinking(m sdk.MessageParam) bool {
	return m.OfAssistant != nil && slices.ContainsFunc(m.OfAssistant.Content, isThinking)
}

func isThinking(b block) bool { return b.OfThinking != nil || b.OfRedactedThinking != nil }
