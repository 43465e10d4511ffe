package openai

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// API is one of the two that OpenAI's SDK speaks to a model.
type API string

const (
	// Responses is OpenAI's current API, which its newer models need for tools
	// or for reasoning with tools. Nothing is stored at the provider, unless
	// Extra sets "store": a reply's reasoning is kept, encrypted, in the message.
	Responses API = "responses"
	// ChatCompletions is the API that compatible servers share.
	ChatCompletions API = "chat_completions"
)

var (
	chatOnlyModel  = regexp.MustCompile(`audio|search-(preview|api)`)
	reasoningModel = regexp.MustCompile(`^(o\d|gpt-[5-9]|codex)`)
)

// chatOnlyFields have no counterpart in the Responses API, or have another shape there.
var chatOnlyFields = []string{
	"audio", "frequency_penalty", "logit_bias", "logprobs", "modalities", "n", "prediction", "presence_penalty",
	"response_format", "seed", "stop", "stream_options", "web_search_options",
}

// apis returns the APIs to try at a base URL.
func (c Config) apis(baseURL string) []API {
	address, err := url.Parse(baseURL)
	switch {
	case c.API != "":
		return []API{c.API}
	case c.BaseURL != "", err != nil, chatOnlyModel.MatchString(c.Model), c.hasChatOnlyField():
		return []API{ChatCompletions}
	case strings.HasSuffix("."+address.Hostname(), ".api.openai.com"):
		return []API{Responses}
	case reasoningModel.MatchString(c.Model):
		// OPENAI_BASE_URL names a gateway to OpenAI, which may serve only the older API.
		return []API{Responses, ChatCompletions}
	}
	return []API{ChatCompletions}
}

func (c Config) hasChatOnlyField() bool {
	for path, value := range c.Extra {
		field, _, _ := strings.Cut(path, ".")
		if _, isWord := value.(string); slices.Contains(chatOnlyFields, field) || field == "tool_choice" && (!isWord || field != path) {
			return true
		}
	}
	return false
}

// responsesExtra gives the fields of Chat Completions the names that they have in the Responses API.
func responsesExtra(extra map[string]any) map[string]any {
	renamed := map[string]string{
		"reasoning_effort": "reasoning.effort", "verbosity": "text.verbosity",
		"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens",
	}
	out := make(map[string]any, len(extra))
	for field, value := range extra {
		out[cmp.Or(renamed[field], field)] = value
	}
	return out
}
