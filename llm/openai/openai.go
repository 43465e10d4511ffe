// Package openai is a model and an embedder on OpenAI's official SDK. It speaks
// the Chat Completions API, so with a base URL it also serves Ollama, vLLM,
// llama.cpp and Gemini's compatible endpoint.
package openai

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

const (
	provider     = "openai"
	maxErrorBody = 1024
)

// Config says which model to use, and how to reach it.
type Config struct {
	// Model is the model's name. It is required.
	Model string
	// BaseURL is the address of a compatible server, such as
	// "http://localhost:11434/v1". If it is empty, the SDK reads
	// OPENAI_BASE_URL, OPENAI_API_KEY and its other variables. If it is set,
	// none is read, so a key for OpenAI does not go to another server.
	BaseURL string
	APIKey  string
	// MaxTokens limits the length of a reply. Zero leaves it to the server.
	MaxTokens int
	// Extra sets more fields of each request's body, such as "temperature",
	// "reasoning_effort" or, for embeddings, "dimensions".
	Extra map[string]any
	// MaxRetries is how often the SDK tries again after a rate limit, a server
	// fault or a failure to connect. Zero means twice, and less means never.
	MaxRetries int
	// HTTPClient replaces the SDK's client.
	HTTPClient *http.Client
}

var errNoModel = errors.New("openai: Config.Model is empty; name a model")

func (c Config) options() []option.RequestOption {
	opts := []option.RequestOption{option.WithBaseURL(c.BaseURL)}
	if c.BaseURL == "" {
		opts = sdk.DefaultClientOptions()
	}
	if c.APIKey != "" {
		opts = append(opts, option.WithAPIKey(c.APIKey))
	}
	if c.MaxRetries != 0 {
		opts = append(opts, option.WithMaxRetries(max(c.MaxRetries, 0)))
	}
	if c.HTTPClient != nil {
		opts = append(opts, option.WithHTTPClient(c.HTTPClient))
	}
	for field, value := range c.Extra {
		opts = append(opts, option.WithJSONSet(field, value))
	}
	return opts
}

// Model is an [llm.Model].
type Model struct {
	config Config
	chat   sdk.ChatCompletionService
}

// New returns the model that config describes.
func New(config Config) *Model {
	return &Model{config: config, chat: sdk.NewChatCompletionService(config.options()...)}
}

// Reply implements [llm.Model]. A failure of the provider is an [*llm.Error].
func (m *Model) Reply(ctx context.Context, req llm.Request) (llm.Message, error) {
	adapt.Note(ctx, provider, m.config.Model)
	params, err := m.params(req)
	if err != nil {
		return llm.Message{}, err
	}
	var res *http.Response
	stream := m.chat.NewStreaming(ctx, params, option.WithResponseInto(&res))
	defer stream.Close()

	r := reply{send: req.Send, model: m.config.Model}
	for stream.Next() {
		r.add(stream.Current())
	}
	if err := stream.Err(); err != nil {
		return llm.Message{}, failure(ctx, res, err)
	}
	if err := r.incomplete(); err != nil {
		return llm.Message{}, failure(ctx, res, err)
	}
	return r.message(), nil
}

// failure reads the response itself where it must: the SDK loses the status and
// the message of an error that is not in OpenAI's own shape.
func failure(ctx context.Context, res *http.Response, err error) error {
	e := &llm.Error{Provider: provider, Err: err}
	if api, ok := errors.AsType[*sdk.Error](err); ok {
		e.Status, e.Message = api.StatusCode, api.Message
	}
	if e.Message == "" && res != nil && res.StatusCode >= http.StatusBadRequest {
		body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBody))
		e.Status, e.Message = res.StatusCode, strings.ToValidUTF8(strings.TrimSpace(string(body)), "")
	}
	return adapt.Failure(ctx, e)
}
