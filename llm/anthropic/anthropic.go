// Package anthropic is a model on Anthropic's official SDK. It caches prompts,
// and sends thinking blocks back as they came, however long a thread paused.
package anthropic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

const (
	provider         = "anthropic"
	defaultMaxTokens = 16000
	// maxPausedCalls bounds the requests of one reply, which no budget sees until it ends.
	maxPausedCalls = 10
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
	endpoint *adapt.Endpoint
}

// New returns the model that config describes.
func New(config Config) *Model {
	return &Model{
		config:   config,
		messages: sdk.NewClient(config.options()...).Messages,
		endpoint: adapt.NewEndpoint(config.BaseURL, config.Model),
	}
}

// Reply implements [llm.Model]. A failure of the provider is an [*llm.Error].
func (m *Model) Reply(ctx context.Context, req llm.Request) (llm.Message, error) {
	adapt.Note(ctx, provider, m.config.Model)
	if m.config.Model == "" {
		return llm.Message{}, errors.New("anthropic: Config.Model is empty; name a model")
	}
	return m.endpoint.Ask(adapt.Messages, func(rules adapt.Rules) (llm.Message, error) { return m.turn(ctx, req, rules) })
}

// turn asks until the model has finished. The server pauses a turn in which it has
// run its own tools for long, and goes on when it is sent the reply so far.
func (m *Model) turn(ctx context.Context, req llm.Request, rules adapt.Rules) (llm.Message, error) {
	params, err := m.params(req, rules)
	if err != nil {
		return llm.Message{}, fmt.Errorf("anthropic: %w", err)
	}
	before, r := slices.Clip(params.Messages), reply{send: req.Send}
	for {
		opts := m.config.thinkingOptions(params, rules)
		if container := r.head.Container.ID; container != "" {
			opts = append(opts, option.WithJSONSet("container", container))
		}
		if err := m.stream(ctx, params, &r, opts); err != nil {
			return llm.Message{}, err
		}
		soFar, err := r.message()
		if err != nil || r.head.StopReason != sdk.StopReasonPauseTurn || r.usage.Calls == maxPausedCalls {
			return soFar, err
		}
		if blocks := assistant(soFar); len(blocks) > 0 {
			params.Messages = append(before, sdk.NewAssistantMessage(blocks...)) //nolint:gocritic // each request has one such message
		}
	}
}

// stream makes one request, and adds what comes to r.
func (m *Model) stream(ctx context.Context, params sdk.MessageNewParams, r *reply, opts []option.RequestOption) error {
	call := adapt.Call{Provider: provider}
	stream := m.messages.NewStreaming(ctx, params, append(opts, option.WithMiddleware(call.Watch))...)
	defer stream.Close()

	r.finished = false
	for stream.Next() {
		if err := r.add(stream.Current()); err != nil {
			return call.Failure(ctx, err, nil)
		}
	}
	if api, ok := errors.AsType[*sdk.Error](stream.Err()); ok {
		return call.Failure(ctx, stream.Err(), []byte(api.RawJSON()))
	}
	if stream.Err() != nil || !r.finished {
		return call.Failure(ctx, cmp.Or(stream.Err(), adapt.ErrBrokenOff), nil)
	}
	return nil
}
