package postgres_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/store"
)

// relay passes connections on to a server, and can make those that are open go silent.
type relay struct {
	url string
	era atomic.Int64
}

// muted drops what is written to it once the relay's era has passed.
type muted struct {
	io.Writer
	relay *relay
	era   int64
}

func (m muted) Write(p []byte) (int, error) {
	if m.relay.era.Load() != m.era {
		return len(p), nil
	}
	return m.Writer.Write(p)
}

func startRelay(t *testing.T, server string) *relay {
	t.Helper()
	address, err := url.Parse(server)
	must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	target := address.Host
	address.Host = listener.Addr().String()
	r := &relay{url: address.String()}
	var group sync.WaitGroup
	group.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			era := r.era.Load()
			context.AfterFunc(t.Context(), func() { _, _ = client.Close(), upstream.Close() })
			for from, to := range map[net.Conn]net.Conn{client: upstream, upstream: client} {
				group.Go(func() {
					_, _ = io.Copy(muted{to, r, era}, from)
					_ = to.Close()
				})
			}
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		group.Wait()
	})
	return r
}

// warm opens several connections, so that there are several to go bad.
func warm(t *testing.T, pool *pgxpool.Pool) {
	t.Helper()
	for range 8 {
		conn, err := pool.Acquire(t.Context())
		must(t, err)
		defer conn.Release()
	}
}

func TestOneSilentConnectionReplacesThemAll(t *testing.T) {
	t.Parallel()
	schema := testenv.Schema(t)
	r := startRelay(t, testenv.Postgres(t))
	s := open(t, r.url, schema)
	warm(t, s.Pool())
	r.era.Add(1)

	ctx, cancel := context.WithTimeout(t.Context(), 1100*time.Millisecond)
	defer cancel()
	if err := s.Annotate(ctx, "t", nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("on a silent connection: got %v, want the deadline", err)
	}
	if idle := s.Pool().Stat().IdleConns(); idle != 0 {
		t.Errorf("%d silent connections are still on offer", idle)
	}
	must(t, step(t, s, "t", "data"))
}

func TestSwitchoverMovesToTheNewPrimary(t *testing.T) {
	t.Parallel()
	schema, old := testenv.Schema(t), testenv.StartPostgres(t)
	next := open(t, testenv.Postgres(t), schema)
	admin, config := newPool(t, old.URL, pgx.QueryExecModeExec), next.Pool().Config().ConnConfig
	exec := func(statement string) {
		_, err := admin.Exec(t.Context(), statement)
		must(t, err)
	}
	exec("CREATE ROLE " + pgx.Identifier{config.User}.Sanitize() + " SUPERUSER LOGIN")
	if config.Database != "postgres" {
		exec("CREATE DATABASE " + pgx.Identifier{config.Database}.Sanitize())
	}
	both, err := url.Parse(testenv.Postgres(t))
	must(t, err)
	first, err := url.Parse(old.URL)
	must(t, err)
	both.Host = first.Host + "," + both.Host
	s := open(t, both.String(), schema)
	warm(t, s.Pool())
	must(t, step(t, s, "t", "on the old primary"))

	exec("ALTER SYSTEM SET default_transaction_read_only = on")
	exec("SELECT pg_reload_conf()")
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		err := s.Annotate(t.Context(), "moved", nil)
		if errors.Is(err, store.ErrInvalid) || time.Now().After(deadline) {
			t.Fatalf("writes never reached the new primary: %v", err)
		}
		if _, err := next.Get(t.Context(), "moved"); err == nil {
			break
		}
	}
}
