package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
)

// KeyMeta is the member of a call's _meta that holds its [agent.IdempotencyKey].
const KeyMeta = "fermata/idempotency-key"

// errUndelivered matches the SDK's own report of an HTTP request that failed.
var errUndelivered = &jsonrpc.Error{Code: -32005}

// notInName matches what MCP allows in a name and the model providers do not.
var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// Tools lists the server's tools. Dots and the like in a name become underscores.
//
// An error that a tool reports is its result, for the model to read. A broken
// connection fails the run, so that Continue can make the call again.
func (c *Client) Tools(ctx context.Context) ([]llm.Tool, error) {
	session, err := c.connected(ctx)
	if err != nil {
		return nil, fmt.Errorf("mcp: %w", err)
	}
	var tools []llm.Tool
	for listed, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, fmt.Errorf("mcp: listing tools: %w", err)
		}
		schema, err := checkable(listed.InputSchema)
		if err != nil {
			return nil, fmt.Errorf("mcp: the schema of tool %q: %w", listed.Name, err)
		}
		tools = append(tools, llm.Tool{
			Name:        notInName.ReplaceAllString(c.config.Prefix+listed.Name, "_"),
			Description: listed.Description,
			Schema:      schema,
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
	session, err := c.connected(ctx)
	if err == nil {
		var result *sdk.CallToolResult
		if result, err = session.CallTool(ctx, params); err == nil {
			return message(call, result)
		}
		refusal, refused := errors.AsType[*jsonrpc.Error](err)
		if refused && (refusal.Code == jsonrpc.CodeInvalidParams || !errors.Is(err, errUndelivered)) {
			return call.Failure(refusal.Message), nil
		}
		if ctx.Err() == nil && (!refused || refusal.Code != errUndelivered.Code) { // a 429 or the like leaves the session whole
			c.drop(session)
		}
	}
	return llm.Message{}, agent.Fatal(fmt.Errorf("mcp: tool %q: %w", name, err))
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
