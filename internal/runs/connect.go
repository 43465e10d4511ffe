package runs

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// connections are pools with the same settings as the store's. Their being apart keeps
// claims and cancellations from waiting behind the writes of runs.
type connections struct {
	pool, stores *pgxpool.Pool
	// river is for fetching and completing jobs. Its commits do not wait for the disk, since
	// a job that a crash of the database brings back is harmless.
	river *pgxpool.Pool
	// pooled means that a pooler stands before the database, so that nobody can listen.
	pooled bool

	mu sync.Mutex
	// open includes the connections that have left the pool to listen.
	open  map[*trackedConn]struct{}
	reset time.Time
}

const minConnections = 4

func connect(ctx context.Context, stores *pgxpool.Pool, patience time.Duration) (_ *connections, err error) {
	c := &connections{stores: stores, open: map[*trackedConn]struct{}{}}
	err = stores.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		var backend uint32
		err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&backend)
		c.pooled = backend != conn.Conn().PgConn().PID() // a pooler makes up the ID that it tells its clients
		return err
	})
	if err != nil {
		return nil, err
	}
	config := stores.Config()
	config.MaxConns, config.PingTimeout = max(config.MaxConns, minConnections), patience/2
	conn := config.ConnConfig
	if c.pooled {
		conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		conn.DescriptionCacheCapacity = max(conn.DescriptionCacheCapacity, 512)
	}
	if conn.ValidateConnect == nil && hasOtherHosts(&conn.Config) {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	dial := conn.DialFunc
	conn.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		raw, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return c.track(raw), nil
	}
	if conn.Tracer == nil {
		conn.Tracer = c
	} else {
		conn.Tracer = multitracer.New(conn.Tracer, c)
	}
	ctx = context.WithoutCancel(ctx)
	if c.pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, err
	}
	if c.river = c.pool; !c.pooled { // a pooler would pass the setting on to others
		if c.river, err = pgxpool.NewWithConfig(ctx, unsynced(config)); err != nil {
			c.pool.Close()
		}
	}
	return c, err
}

func unsynced(synced *pgxpool.Config) *pgxpool.Config {
	config := synced.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = minConnections, 0, 0
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if synced.AfterConnect != nil {
			if err := synced.AfterConnect(ctx, conn); err != nil {
				return err
			}
		}
		_, err := conn.Exec(ctx, "SET synchronous_commit = off")
		return err
	}
	return config
}

func (c *connections) close() {
	c.pool.Close()
	c.river.Close()
}

func hasOtherHosts(config *pgconn.Config) bool {
	for _, other := range config.Fallbacks {
		if other.Host != config.Host || other.Port != config.Port {
			return true
		}
	}
	return false
}

// own takes a connection out of the pool for good.
func (c *connections) own(ctx context.Context) (*pgx.Conn, error) {
	conn, err := c.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return conn.Hijack(), nil
}

// noticed gives up every connection once one is seen to lead nowhere, since the others
// most likely do too, and finding that out one at a time takes a deadline each.
func (c *connections) noticed(ctx context.Context, err error) {
	failure, _ := errors.AsType[*pgconn.PgError](err)
	readOnly := failure != nil && failure.Code == "25006" // as the old primary is after a switchover
	if !readOnly && (err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded)) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.reset) < time.Second {
		return
	}
	c.reset = time.Now()
	c.pool.Reset()
	c.river.Reset()
	c.stores.Reset()
	if readOnly { // those that listen would never notice
		for conn := range c.open {
			_ = conn.Conn.Close() // whoever uses it gets an error, and connects anew
		}
	}
}

// The pool's tracer sees the errors of River's statements too.

func (c *connections) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (c *connections) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	c.noticed(ctx, data.Err)
}

func (c *connections) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return ctx
}

func (c *connections) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

func (c *connections) TraceBatchEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchEndData) {
	c.noticed(ctx, data.Err)
}

type trackedConn struct {
	net.Conn
	all *connections
}

func (c *connections) track(raw net.Conn) net.Conn {
	conn := &trackedConn{raw, c}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[conn] = struct{}{}
	return conn
}

func (t *trackedConn) Close() error {
	t.all.mu.Lock()
	delete(t.all.open, t)
	t.all.mu.Unlock()
	return t.Conn.Close()
}
