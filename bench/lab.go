package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// lab is what measurements share: a directory, a database and the settings.
type lab struct {
	options
	// atLeast is the seconds that one sample takes.
	atLeast float64

	dir      string
	admin    *pgx.Conn
	database string
	postgres string
	versions map[string]string

	measuring string
	profiles  int
	// running stops the processes of the measurement under way.
	running []func() error
	// python outlives measurements, as it is slow to start.
	python *contender
	chats  *chats
}

func newLab(ctx context.Context, o options) (_ *lab, err error) {
	l := &lab{options: o, atLeast: 0.3, versions: map[string]string{}}
	l.rounds = cmp.Or(o.rounds, 9)
	if o.quick {
		l.rounds, l.atLeast = cmp.Or(o.rounds, 3), 0.1
	}
	if o.profile != "" {
		if err := os.MkdirAll(o.profile, 0o750); err != nil {
			return nil, err
		}
	}
	if l.dir, err = os.MkdirTemp("", "fermata-bench-"); err != nil {
		return nil, err
	}
	if err := l.createDatabase(ctx, os.Getenv("FERMATA_TEST_POSTGRES")); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *lab) createDatabase(ctx context.Context, server string) error {
	address, err := url.Parse(server)
	if err != nil || address.Scheme == "" {
		return errors.New("FERMATA_TEST_POSTGRES must be a postgres:// URL; bench/run starts a server if it is not set")
	}
	if l.admin, err = pgx.Connect(ctx, server); err != nil {
		return err
	}
	var version, fsync, commit string
	const settings = "SELECT current_setting('server_version'), current_setting('fsync'), current_setting('synchronous_commit')"
	if err := l.admin.QueryRow(ctx, settings).Scan(&version, &fsync, &commit); err != nil {
		return err
	}
	if fsync != "on" || commit == "off" {
		return errors.New("PostgreSQL must have fsync and synchronous_commit on, or nothing measured would be durable")
	}
	l.versions["PostgreSQL"] = "PostgreSQL " + version + ", with fsync on"
	name := "bench_" + strings.ToLower(rand.Text())
	if _, err := l.admin.Exec(ctx, "CREATE DATABASE "+name+" TEMPLATE template0"); err != nil {
		return err
	}
	address.Path = "/" + name
	l.database, l.postgres = name, address.String()
	return nil
}

func (l *lab) close() (err error) {
	ctx := context.Background() // cleaning up follows an interrupt too
	if l.python != nil {
		err = l.python.stop()
	}
	if l.database != "" {
		_, dropErr := l.admin.Exec(ctx, "DROP DATABASE "+l.database+" WITH (FORCE)")
		err = errors.Join(err, dropErr)
	}
	if l.admin != nil {
		err = errors.Join(err, l.admin.Close(ctx))
	}
	return errors.Join(err, os.RemoveAll(l.dir))
}

// measure runs one measurement, and stops the processes that it started.
func (l *lab) measure(name string, work func() error) error {
	l.measuring, l.profiles = name, 0
	began := time.Now()
	err := work()
	for _, stop := range l.running {
		err = errors.Join(err, stop())
	}
	if l.running = nil; err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	fmt.Fprintf(os.Stderr, "measured %s in %.1f s\n", name, time.Since(began).Seconds())
	return nil
}

// The kinds of store.
const (
	noStore  = ""
	memory   = "memory"
	sqlite   = "sqlite"
	postgres = "postgres"
)

// store returns the address of a store. Each SQLite store is a new file; on
// PostgreSQL every side has tables of its own.
func (l *lab) store(kind string) string {
	switch kind {
	case sqlite:
		return "sqlite:" + filepath.Join(l.dir, rand.Text()+".db")
	case postgres:
		return l.postgres
	default:
		return kind
	}
}

// setting describes the machine and the releases that were measured.
func (l *lab) setting() table {
	t := table{name: "setting", title: "Setting", header: []string{"", "Measured with"}}
	t.add("Machine", fmt.Sprintf("%s, %d cores, %s/%s", processor(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH))
	t.add("Fermata", output("git", "describe", "--tags", "--always")+" on "+runtime.Version())
	for _, name := range slices.Sorted(maps.Keys(l.versions)) {
		t.add(name, l.versions[name])
	}
	t.add("Samples", fmt.Sprintf("the median of %d, each of at least %g s", l.rounds, l.atLeast))
	return t
}

func processor() string {
	info, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return output("sysctl", "-n", "machdep.cpu.brand_string")
	}
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return "unknown"
}

// output returns what a command prints, or "unknown".
func output(program string, args ...string) string {
	text, err := exec.Command(program, args...).Output()
	if err != nil {
		return "unknown"
	}
	return strings.TrimSpace(string(text))
}
