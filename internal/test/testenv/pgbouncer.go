package testenv

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// The pool is smaller than a client's, and handed out in turn, so that
// consecutive transactions really do land on different connections.
const bouncerConfig = `[databases]
pooled = host=%s port=%d dbname=%s user=%s %s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
max_client_conn = 500
`

// PgBouncer starts a pooler in transaction mode in front of the database at
// target, until the test ends, and returns the URL that goes through it.
func PgBouncer(t testing.TB, target string) string {
	t.Helper()
	program := findProgram("pgbouncer", "/usr/sbin")
	if program == "" {
		Missing(t, "PgBouncer")
	}
	db, err := pgx.ParseConfig(target)
	require(t, err)
	port, err := freePort()
	require(t, err)
	d, err := newDaemon()
	require(t, err)
	t.Cleanup(func() { require(t, d.close()) })

	password := ""
	if db.Password != "" {
		password = "password='" + strings.ReplaceAll(db.Password, "'", "''") + "'"
	}
	config := filepath.Join(d.dir, "pgbouncer.ini")
	require(t, os.WriteFile(config, fmt.Appendf(nil, bouncerConfig, db.Host, db.Port, db.Database, db.User, password, port), 0o600))
	require(t, handOver(config))
	d.url = "postgres://" + url.User(db.User).String() + "@127.0.0.1:" + port + "/pooled?sslmode=disable"
	require(t, d.launch("KILL", program, config))
	return d.url
}
