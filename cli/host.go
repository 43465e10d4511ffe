package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/server"
)

// withGraphs completes a server's configuration with the program's graphs.
func (p program) withGraphs(ctx context.Context, config *server.Config) error {
	config.Graphs = slices.Clone(p.Graphs)
	if p.Setup == nil {
		return nil
	}
	return p.Setup(ctx, config)
}

// byName returns the graphs under their names.
func byName(graphs []fermata.AnyGraph) map[string]fermata.AnyGraph {
	named := make(map[string]fermata.AnyGraph, len(graphs))
	for _, graph := range graphs {
		named[graph.Name()] = graph
	}
	return named
}

// host opens a store, and starts a server for it that only this process can reach.
func (p program) host(ctx context.Context, t target, need access, log *term.Writer) (*api, error) {
	opened, err := openStore(ctx, t, need.creates)
	if err != nil {
		return nil, err
	}
	// The server outlasts an interrupt, so that the command can stop its run and show the result.
	ctx, end := context.WithCancel(context.WithoutCancel(ctx))
	release := func() error {
		end()
		return opened.Close()
	}
	config := server.Config{Store: opened, Logger: quietLogger(log)}
	if need.graphs {
		if err := p.withGraphs(ctx, &config); err != nil {
			return nil, errors.Join(err, release())
		}
		config.Options.Interceptors = append(config.Options.Interceptors, showPanics(log))
	}
	// Whoever can open the store can do anything, and may keep a pager waiting.
	config.APIKeys, config.Authenticate, config.Authorize = nil, nil, nil
	config.Options.By = cmp.Or(t.by, config.Options.By)
	if !need.records {
		config.Store = runs.Guest{Store: config.Store}
	}
	config.Limits = server.Limits{BodyBytes: math.MaxInt32, Depth: math.MaxInt32, Stall: 1000 * time.Hour}
	hosted, err := server.New(ctx, config)
	if err != nil {
		return nil, errors.Join(err, release())
	}

	pipes := newPipeListener()
	web := &http.Server{Handler: hosted} //nolint:gosec // its one client is this process
	var serving sync.WaitGroup
	serving.Go(func() { _ = web.Serve(pipes) }) // it ends only by being closed
	a, err := newAPI("http://localhost", "", &http.Transport{DialContext: pipes.dial})
	hangUp := a.close
	a.close = func() error {
		defer serving.Wait()
		patience, cancel := context.WithTimeout(ctx, stopTime)
		defer cancel()
		return errors.Join(hosted.Shutdown(patience), hangUp(), web.Close(), release())
	}
	return a, err
}

// showPanics prints the stacks that a server keeps from its clients.
func showPanics(log *term.Writer) fermata.Interceptor {
	return func(ctx context.Context, span *fermata.Span, next func(context.Context) error) error {
		err := next(ctx)
		if panicked, ok := errors.AsType[*fermata.PanicError](err); ok && span.Kind == fermata.KindRun {
			log.Status("")
			log.Printf("panic: %s\n\n%s\n", term.Line(fmt.Sprint(panicked.Value)), panicked.Stack)
		}
		return err
	}
}

// pipeListener accepts connections from its own dial, and opens no socket.
type pipeListener struct {
	conns  chan net.Conn
	closed context.Context
	close  context.CancelFunc
}

func newPipeListener() *pipeListener {
	l := &pipeListener{conns: make(chan net.Conn)}
	l.closed, l.close = context.WithCancel(context.Background())
	return l
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.close()
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
