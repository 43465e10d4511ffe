package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"
)

// DefaultAddr is where [Server.Listen] listens unless told otherwise.
const DefaultAddr = "127.0.0.1:2024"

// drainTime is how long [Server.Serve] waits for runs. With the time that
// stopping them takes, it fits the 30 seconds that orchestrators usually give.
const drainTime = 20 * time.Second

// Listen opens a TCP address: "host:port", or a port alone, which means
// loopback. It refuses any other than loopback unless the server authenticates
// its callers or is [Config.Insecure].
func (s *Server) Listen(addr string) (net.Listener, error) {
	if _, err := strconv.ParseUint(addr, 10, 16); err == nil {
		addr = "127.0.0.1:" + addr
	}
	resolved, err := net.ResolveTCPAddr("tcp", cmp.Or(addr, DefaultAddr))
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", addr, err)
	}
	if !s.mayServeOn(resolved) {
		return nil, fmt.Errorf("listen on %q: %w", addr, errExposed)
	}
	return net.ListenTCP("tcp", resolved)
}

// Serve answers requests until ctx ends. It then shuts the server down, giving
// runs 20 seconds to finish, and closes the listener. For TLS or other times,
// use the server as the handler of an [http.Server].
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	web := &http.Server{
		Handler:           s,
		ReadHeaderTimeout: s.config.Limits.Stall,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
	}
	served := make(chan error, 1)
	go func() { served <- web.Serve(listener) }()
	var err error
	select {
	case err = <-served:
	case <-ctx.Done():
	}

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	err = errors.Join(err, s.Shutdown(drain))
	replies, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if web.Shutdown(replies) != nil {
		err = errors.Join(err, web.Close())
	}
	return err
}
