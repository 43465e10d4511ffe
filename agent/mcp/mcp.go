// Package mcp gives an agent the tools of a Model Context Protocol server,
// through the official SDK.
//
// The tools are ordinary [llm.Tool] values, so [agent.Gate] puts any of them
// behind an approval. A paused call holds no connection: the process that
// resumes it connects afresh.
package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
)

// KeyMeta is the member of a call's _meta that holds its [agent.IdempotencyKey].
const KeyMeta = "fermata/idempotency-key"

// Config says how to reach a server. Set either Command or URL.
type Config struct {
	// Command, not yet started, is a server that speaks over its standard input
	// and output.
	Command *exec.Cmd
	// URL is the endpoint of a server that speaks streamable HTTP.
	URL string
	// HTTPClient is used with URL, to add credentials for example.
	HTTPClient *http.Client
	// Prefix goes before each tool's name, to keep two servers' tools apart.
	Prefix string
}

// Client is a connection to a server. It is safe for concurrent use.
type Client struct {
	session *sdk.ClientSession
	prefix  string
}

// Connect starts or reaches a server. The connection lasts until [Client.Close].
func Connect(ctx context.Context, config Config) (*Client, error) {
	var transport sdk.Transport
	switch {
	case (config.Command == nil) == (config.URL == ""):
		return nil, errors.New("mcp: set either Config.Command or Config.URL")
	case config.Command != nil:
		transport = &sdk.CommandTransport{Command: config.Command}
	default:
		transport = &sdk.StreamableClientTransport{Endpoint: config.URL, HTTPClient: config.HTTPClient, DisableStandaloneSSE: true}
	}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "fermata", Version: "1"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return nil, fmt.Errorf("mcp: connecting: %w", err)
	}
	return &Client{session, config.Prefix}, nil
}

// Close ends the connection, and the server's process if Connect started one.
func (c *Client) Close() error { return c.session.Close() }

// notInName matches what MCP allows in a name and the model providers do not.
var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// Tools lists the server's tools. Dots and the like in a name become underscores.
//
// An error that a tool reports is its result, for the model to read. A broken
// connection fails the run, so that Continue can make the call again.
func (c *Client) Tools(ctx context.Context) ([]llm.Tool, error) {
	var tools []llm.Tool
	for listed, err := range c.session.Tools(ctx, nil) {
		if err != nil {
			return nil, fmt.Errorf("mcp: listing tools: %w", err)
		}
		var schema jsonschema.Schema
		data, err := json.Marshal(listed.InputSchema)
		if err == nil {
			err = json.Unmarshal(data, &schema)
		}
		if err != nil {
			return nil, fmt.Errorf("mcp: the schema of tool %q: %w", listed.Name, err)
		}
		tools = append(tools, llm.Tool{
			Name:        notInName.ReplaceAllString(c.prefix+listed.Name, "_"),
			Description: listed.Description,
			Schema:      &schema,
			Run: func(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
				return c.call(ctx, listed.Name, call)
			},
		})
	}
	return tools, nil
}

func (c *Client) call(ctx context.Context, name string, call llm.ToolCall) (llm.Message, error) {
	var args json.RawMessage
	if err := call.Decode(&args); err != nil {
		return llm.Message{}, err
	}
	params := &sdk.CallToolParams{Name: name, Arguments: args}
	if key := agent.IdempotencyKey(ctx); key != "" {
		params.Meta = sdk.Meta{KeyMeta: key}
	}
	result, err := c.session.CallTool(ctx, params)
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && refusal.Code == jsonrpc.CodeInvalidParams {
		return call.Failure(refusal.Message), nil
	}
	if err != nil {
		return llm.Message{}, agent.Fatal(fmt.Errorf("mcp: tool %q: %w", name, err))
	}
	return message(call, result)
}

func message(call llm.ToolCall, result *sdk.CallToolResult) (llm.Message, error) {
	var texts []string
	var images []llm.Image
	for _, content := range result.Content {
		if image, ok := content.(*sdk.ImageContent); ok {
			images = append(images, llm.Image{MediaType: image.MIMEType, Data: image.Data})
		} else {
			texts = append(texts, text(content))
		}
	}
	if len(texts) == 0 && result.StructuredContent != nil {
		data, err := json.Marshal(result.StructuredContent)
		if err != nil {
			return llm.Message{}, err
		}
		texts = []string{string(data)}
	}
	m := call.Result(strings.Join(texts, "\n"))
	m.Images, m.IsError = images, result.IsError
	return m, nil
}

func text(content sdk.Content) string {
	switch content := content.(type) {
	case *sdk.TextContent:
		return content.Text
	case *sdk.ResourceLink:
		return "Resource: " + content.URI
	case *sdk.EmbeddedResource:
		if content.Resource != nil {
			return strings.TrimSpace("Resource: " + content.Resource.URI + "\n" + content.Resource.Text)
		}
	}
	return "[content that a model cannot be shown]"
}
