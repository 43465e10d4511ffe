// Package openai is a model and an embedder on OpenAI's official SDK. To OpenAI
// it speaks the Responses API. With a base URL it speaks Chat Completions, and so
// serves Azure, Gemini, DeepSeek, OpenRouter, Mistral, Groq, Ollama, vLLM and
// llama.cpp, keeping to the rules in which each differs.
package openai

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/responses"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

const (
	provider = "openai"
	// homeURL is where the SDK sends requests unless it is told otherwise.
	homeURL = "https://api.openai.com/v1"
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
	// API is the one to speak. Empty means [Responses] to OpenAI, and
	// [ChatCompletions] if BaseURL is set or Extra has a field that only it takes.
	API API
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

// options returns the SDK's options, with the fields to add to each request.
func (c Config) options(extra map[string]any) []option.RequestOption {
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
	for field, value := range extra {
		opts = append(opts, option.WithJSONSet(field, value))
	}
	return opts
}

// Model is an [llm.Model].
type Model struct {
	config    Config
	endpoint  *adapt.Endpoint
	chat      sdk.ChatCompletionService
	responses responses.ResponseService
	// apis are those to try, in order, for as long as the server has no such route.
	apis []API
}

// New returns the model that config describes.
func New(config Config) *Model {
	baseURL := cmp.Or(config.BaseURL, os.Getenv("OPENAI_BASE_URL"), homeURL)
	return &Model{
		config:    config,
		endpoint:  adapt.NewEndpoint(baseURL, config.Model),
		chat:      sdk.NewChatCompletionService(config.options(config.Extra)...),
		responses: responses.NewResponseService(config.options(responsesExtra(config.Extra))...),
		apis:      config.apis(baseURL),
	}
}

var noSuchRoute = []int{http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}

// Reply implements [llm.Model]. A failure of the provider is an [*llm.Error].
func (m *Model) Reply(ctx context.Context, req llm.Request) (reply llm.Message, err error) {
	adapt.Note(ctx, provider, m.config.Model)
	if m.config.Model == "" {
		return reply, errNoModel
	}
	for _, api := range m.apis {
		reply, err = m.ask(ctx, api, req)
		if e, ok := errors.AsType[*llm.Error](err); !ok || !slices.Contains(noSuchRoute, e.Status) {
			break
		}
	}
	return reply, err
}

func (m *Model) ask(ctx context.Context, api API, req llm.Request) (llm.Message, error) {
	switch api {
	case Responses:
		return m.endpoint.Ask(adapt.Responses, func(rules adapt.Rules) (llm.Message, error) { return m.respond(ctx, req, rules) })
	case ChatCompletions:
		return m.endpoint.Ask(adapt.ChatCompletions, func(rules adapt.Rules) (llm.Message, error) { return m.complete(ctx, req, rules) })
	}
	return llm.Message{}, fmt.Errorf("openai: Config.API is %q; use openai.Responses or openai.ChatCompletions", api)
}

// failure makes an [*llm.Error] of the error of a call or of its stream.
func failure(ctx context.Context, call *adapt.Call, err error) error {
	if inStream, ok := errors.AsType[*ssestream.StreamError](err); ok {
		return call.Failure(ctx, err, inStream.Event.Data)
	}
	return call.Failure(ctx, err, nil)
}
