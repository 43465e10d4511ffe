// Package anthropic is a model on Anthropic's official SDK. It caches prompts,
// and sends thinking blocks back as they came, however long a thread paused.
package anthropic

import (
	"context"
	"errors"
	"net/http"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

const (
	provider         = "anthropic"
	defaultMaxTokens = 16000
)

// Config says which model to use, and how to reach it.
type Config struct {
	// Model is the model's name. It is required.
	Model string
	// BaseURL is the address of a gateway. If it is empty, the SDK reads
	// ANTHROPIC_BASE_URL, ANTHROPIC_API_KEY and its other settings. If it is
	// set, none is read, so a key for Anthropic does not go to another server.
	BaseURL string
	APIKey  string
	// MaxTokens limits a reply, thinking included. Zero means 16,000.
	MaxTokens int
	// Thinking turns on adaptive thinking. For a model that takes a fixed
	// budget instead, set "thinking" in Extra.
	Thinking bool
	// NoCache turns off prompt caching, which costs a little more for a prompt
	// that is sent once and far less for one that is sent again.
	NoCache bool
	// Extra sets more fields of each request's body, such as "output_config.effort".
	Extra map[string]any
	// MaxRetries is how often the SDK tries again after a rate limit, a server
	// fault or a failure to connect. Zero means twice, and less means never.
	MaxRetries int
	// HTTPClient replaces the SDK's client.
	HTTPClient *http.Client
}

func (c Config) options() []option.RequestOption {
	// The call already has a span; a second one would count its tokens twice.
	opts := []option.RequestOption{option.WithoutOpenTelemetry()}
	if c.BaseURL != "" {
		opts = append(opts, option.WithoutEnvironmentDefaults(), option.WithBaseURL(c.BaseURL))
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
	config   Config
	messages sdk.MessageService
}

// New returns the model that config describes.
func New(config Config) *Model {
	return &Model{config: config, messages: sdk.NewClient(config.options()...).Messages}
}

// Reply implements [llm.Model]. A failure of the provider is an [*llm.Error].
func (m *Model) Reply(ctx context.Context, req llm.Request) (llm.Message, error) {
	adapt.Note(ctx, provider, m.config.Model)
	params, err := m.params(req)
	if err != nil {
		return llm.Message{}, err
	}
	stream := m.messages.NewStreaming(ctx, params)
	defer stream.Close()

	r := reply{send: req.Send}
	for stream.Next() {
		if err := r.add(stream.Current()); err != nil {
			return llm.Message{}, failure(ctx, err)
		}
	}
	if err := stream.Err(); err != nil {
		return llm.Message{}, failure(ctx, err)
	}
	if !r.finished {
		return llm.Message{}, failure(ctx, adapt.ErrBrokenOff)
	}
	return r.message(), nil
}

func failure(ctx context.Context, err error) error {
	e := &llm.Error{Provider: provider, Err: err}
	if api, ok := errors.AsType[*sdk.Error](err); ok {
		e.Message = api.Message
		// An error event inside a stream comes with the stream's own 200.
		if api.StatusCode >= http.StatusBadRequest {
			e.Status = api.StatusCode
		}
	}
	return adapt.Failure(ctx, e)
}
