// Package mcp gives an agent the tools of a Model Context Protocol server,
// through the official SDK.
//
// The tools are ordinary [llm.Tool] values, so [agent.Gate] puts any of them
// behind an approval. A paused call holds no connection: the process that
// resumes it connects afresh.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// Config says how to reach a server. Set either Command or URL.
type Config struct {
	// Command makes the command, not yet started, of a server that speaks over its
	// standard input and output. It is called again if that server has ended.
	Command func() *exec.Cmd
	// URL is the endpoint of a server that speaks streamable HTTP.
	URL string
	// HTTPClient is used with URL, to add credentials for example.
	HTTPClient *http.Client
	// Prefix goes before each tool's name, to keep two servers' tools apart.
	Prefix string
}

// Client is a connection to a server. It is safe for concurrent use.
type Client struct {
	config Config

	mu      sync.Mutex
	session *sdk.ClientSession // nil once it has broken
	closed  bool
}

// Connect starts or reaches a server. If the connection breaks, the next call
// makes a new one, until [Client.Close].
func Connect(ctx context.Context, config Config) (*Client, error) {
	if (config.Command == nil) == (config.URL == "") {
		return nil, errors.New("mcp: set either Config.Command or Config.URL")
	}
	c := &Client{config: config}
	if _, err := c.connected(ctx); err != nil {
		return nil, fmt.Errorf("mcp: %w", err)
	}
	return c, nil
}

// Close ends the connection, and the server's process if the client started one.
func (c *Client) Close() error {
	c.mu.Lock()
	session := c.session
	c.session, c.closed = nil, true
	c.mu.Unlock()
	if session == nil {
		return nil
	}
	return session.Close()
}

func (c *Client) connected(ctx context.Context) (*sdk.ClientSession, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, sdk.ErrConnectionClosed
	} else if c.session != nil {
		return c.session, nil
	}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "fermata", Version: "1"}, nil).Connect(ctx, c.config.transport(), nil)
	if err != nil {
		return nil, fmt.Errorf("connecting: %w", err)
	}
	c.session = session
	go func() {
		_ = session.Wait()
		c.drop(session)
	}()
	return session, nil
}

// drop gives up a session that has broken.
func (c *Client) drop(session *sdk.ClientSession) {
	c.mu.Lock()
	if c.session == session {
		c.session = nil
	}
	c.mu.Unlock()
	_ = session.Close() // the call that met the fault reports it
}

func (c Config) transport() sdk.Transport {
	if c.Command != nil {
		return &sdk.CommandTransport{Command: c.Command()}
	}
	return &sdk.StreamableClientTransport{Endpoint: c.URL, HTTPClient: c.HTTPClient, DisableStandaloneSSE: true}
}
