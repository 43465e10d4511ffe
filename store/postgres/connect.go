package postgres

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/store/internal/contract"
)

const (
	// A connection spends its time waiting for a commit, and the server syncs
	// waiting commits together, so more of them than cores pays.
	minPoolSize    = 16
	connectTimeout = 15 * time.Second
	// The pool pings a connection that has been idle, and one that is silent costs this much.
	pingTimeout = 2 * time.Second
)

func connect(ctx context.Context, url string, readOnly bool) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	// An unescaped / ? # or @ in a password leaves part of it in a field that
	// errors print, as does pgx's own account of what it could not parse.
	if err != nil || spillsPassword(url) {
		return nil, contract.Invalid("cannot use the connection URL: check its port, its options and the files they name, and percent-encode any / ? # @ or %% in a password")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = int32(max(minPoolSize, runtime.NumCPU()))
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	config.PingTimeout = cmp.Or(config.PingTimeout, pingTimeout)
	if severalHosts(config.ConnConfig) && !readOnly && !strings.Contains(url, "target_session_attrs") && config.ConnConfig.ValidateConnect == nil {
		config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	probe, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return nil, err
	}
	defer probe.Close(ctx)
	if config.ConnConfig.DefaultQueryExecMode, err = safeMode(ctx, probe, config.ConnConfig); err != nil {
		return nil, err
	}
	return pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
}

// severalHosts reports a choice of servers, of which only one can be the primary.
func severalHosts(config *pgx.ConnConfig) bool {
	return slices.ContainsFunc(config.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.Host != config.Host || f.Port != config.Port })
}

// spillsPassword reports a URL whose user and password seem to run on past the
// place where a parser takes them to end.
func spillsPassword(url string) bool {
	_, rest, isURL := strings.Cut(url, "://")
	credentials, after, hasUser := strings.Cut(rest, "@")
	if !isURL || !hasUser || !strings.Contains(credentials, ":") {
		return false
	}
	if _, query, ok := strings.Cut(credentials, "?"); ok && strings.Contains(query, "=") {
		return false // the @ is in the value of an option
	}
	location, _, _ := strings.Cut(after, "?")
	return strings.ContainsAny(credentials, "/?#") || strings.Contains(location, "@")
}

// safeMode returns the configured mode, unless that prepares statements and
// conn leads to a pooler. A pooler gives itself away by announcing a process ID
// of its own invention.
func safeMode(ctx context.Context, conn *pgx.Conn, config *pgx.ConnConfig) (pgx.QueryExecMode, error) {
	var pid uint32
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid); err != nil {
		return 0, err
	}
	if pid == conn.PgConn().PID() {
		return config.DefaultQueryExecMode, nil
	}
	return unprepared(config), nil
}

// unprepared returns the nearest mode to the configured one that keeps no
// statement on the server between round trips.
func unprepared(config *pgx.ConnConfig) pgx.QueryExecMode {
	switch mode := config.DefaultQueryExecMode; {
	case mode != pgx.QueryExecModeCacheStatement && mode != pgx.QueryExecModeDescribeExec:
		return mode
	case config.DescriptionCacheCapacity > 0:
		return pgx.QueryExecModeCacheDescribe
	default:
		return pgx.QueryExecModeExec
	}
}
