// Package mcp gives an agent the tools of a Model Context Protocol server,
// through the official SDK.
//
// The tools are ordinary [llm.Tool] values, so [agent.Gate] puts any of them
// behind an approval. What a server asks the user during a call becomes a
// [Question] on the thread. A paused call holds no connection: the process that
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
	"golang.org/x/sync/semaphore"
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
	// lock guards the fields below. It is held while connecting, so a caller must be able to give up on it.
	lock    *semaphore.Weighted
	session *session // nil once it has ended
	closed  bool
	// watchers has a goroutine for each session, until that is closed.
	watchers sync.WaitGroup
}

// Connect starts or reaches a server. If the session ends, the next call makes a
// new one, until [Client.Close].
func Connect(ctx context.Context, config Config) (*Client, error) {
	if (config.Command == nil) == (config.URL == "") {
		return nil, errors.New("mcp: set either Config.Command or Config.URL")
	}
	c := &Client{config: config, lock: semaphore.NewWeighted(1)}
	if _, err := c.connected(ctx); err != nil {
		return nil, fmt.Errorf("mcp: %w", err)
	}
	return c, nil
}

// Close ends the connection, and the server's process if the client started one.
func (c *Client) Close() (err error) {
	_ = c.lock.Acquire(context.Background(), 1) // it fails only when its context ends
	s := c.session
	c.session, c.closed = nil, true
	c.lock.Release(1)
	if s != nil {
		s.retire()
		err = s.Close()
	}
	c.watchers.Wait()
	return err
}

// connected returns the session, which is a new one if the last has ended.
func (c *Client) connected(ctx context.Context) (*session, error) {
	if err := c.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.lock.Release(1)
	if c.closed {
		return nil, sdk.ErrConnectionClosed
	}
	if c.session != nil && c.session.retired.Err() == nil {
		return c.session, nil
	}
	s, err := dial(ctx, c.config)
	if err != nil {
		return nil, fmt.Errorf("connecting: %w", err)
	}
	c.session = s
	c.watchers.Go(func() {
		_ = s.Wait() // the call that meets the fault reports it
		s.retire()
	})
	c.watchers.Go(func() {
		<-s.retired.Done()
		_ = s.Close() // it waits for the calls that are still running
	})
	return s, nil
}

// request runs send, which makes a request with the context that it is given. If
// the session turns out to have ended before the server took that request, nothing
// has happened yet, and send runs once more in a new session.
func (c *Client) request(ctx context.Context, send func(context.Context, *session, *exchange) error) error {
	for renewed := false; ; renewed = true {
		s, err := c.connected(ctx)
		if err != nil {
			return err
		}
		x := new(exchange)
		err = send(context.WithValue(ctx, exchangeKey{}, x), s, x)
		if err == nil || ctx.Err() != nil {
			s.unavailable.Store(false)
			return err
		}
		fault := x.fault(err)
		again := s.unavailable.Swap(fault == faultUnavailable)
		if fault == faultBroken || fault == faultStale || fault == faultUnavailable && again {
			s.retire()
		}
		if fault != faultStale || renewed {
			return err
		}
	}
}
