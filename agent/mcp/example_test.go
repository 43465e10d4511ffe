package mcp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/agent/mcp"
)

func Example() {
	ctx := context.Background()
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return newServer("") }, nil))
	defer server.Close()

	client, err := mcp.Connect(ctx, mcp.Config{URL: server.URL})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	tools, err := client.Tools(ctx)
	if err != nil {
		log.Panic(err)
	}
	for i, tool := range tools {
		tools[i] = agent.Gate(tool)
	}
	fmt.Println(tools[0].Name)
	// Output: notes_add
}
