// Package mcpapi serves each graph as a tool of the Model Context Protocol, at /mcp.
//
// There are no sessions. A call that meets a question ends with an elicitation, and
// the client calls again with the answer, on any replica.
package mcpapi

import (
	"log/slog"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/delegate"
	"github.com/fermata/fermata/server/internal/web"
)

// Routes adds the dialect to a service that has not started, and returns its routes.
func Routes(service *core.Service) []web.Route {
	delegate.AddModes(service)
	server := mcp.NewServer(&mcp.Implementation{Name: "fermata", Version: web.Version()}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}, // the list never changes
		Logger:       slog.New(slog.DiscardHandler),                           // it would log a session for every request
	})
	for _, graph := range service.Graphs {
		server.AddTool(&mcp.Tool{
			Name: graph.ID, Description: delegate.Describe(service, graph), InputSchema: delegate.InputSchema(graph),
		}, tool{service, graph}.call)
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
		Stateless: true, PropagateRequestCancellation: true,
		// The server has checked the host and the size already, by its own configuration.
		DisableLocalhostProtection: true, MaxRequestBodyBytes: -1,
	})
	return []web.Route{
		web.HandlerRoute("POST /mcp", "Call graphs as MCP tools", func(*web.Call) (http.Handler, error) { return handler, nil }),
	}
}
