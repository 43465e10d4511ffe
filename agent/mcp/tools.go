package mcp

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/llm"
)

// Tools lists the tools that the server has now.
//
// Dots and the like in a name become underscores. A name that is then too long,
// or is another tool's too, ends in a hash of the original.
//
// An error that a tool reports is its result, for the model to read. A connection
// that breaks during a call fails the run, so that Continue can make the call again.
func (c *Client) Tools(ctx context.Context) ([]llm.Tool, error) {
	var listed []*sdk.Tool
	err := c.request(ctx, func(ctx context.Context, s *session, _ *exchange) (err error) {
		listed, err = s.list(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("mcp: listing tools: %w", err)
	}
	var tools []llm.Tool
	names := modelNames(c.config.Prefix, listed)
	for _, tool := range listed {
		name, first := names[tool.Name]
		if !first {
			continue // a list that changes between its pages can have a tool twice
		}
		delete(names, tool.Name)
		tools = append(tools, llm.Tool{
			Name:        name,
			Description: tool.Description,
			Schema:      checkable(tool.InputSchema),
			Run: func(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
				return c.call(ctx, tool.Name, call)
			},
		})
	}
	return tools, nil
}

// notInName matches what MCP allows in a name and the model providers do not.
var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// modelNames returns the name by which a model calls each tool. The order of the list makes
// no difference, since a paused thread must find its tool again in another process.
func modelNames(prefix string, tools []*sdk.Tool) map[string]string {
	const maxName = 64
	names, claims := map[string]string{}, map[string]int{}
	for _, tool := range tools {
		if _, seen := names[tool.Name]; !seen {
			names[tool.Name] = notInName.ReplaceAllString(prefix+tool.Name, "_")
			claims[names[tool.Name]]++
		}
	}
	for original, name := range names {
		if name == "" || len(name) > maxName || claims[name] > 1 && notInName.MatchString(original) {
			hash := fmt.Sprintf("_%.4x", sha256.Sum256([]byte(prefix+original)))
			names[original] = name[:min(len(name), maxName-len(hash))] + hash
		}
	}
	return names
}
