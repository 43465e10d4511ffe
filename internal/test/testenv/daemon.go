package testenv

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
)

// supervisor starts the program on one line of input and stops it on the next.
// Its input ends when the test binary does, however that happens, and so no
// server or directory is left behind.
const supervisor = `
trap '' PIPE
signal=$1 dir=$2
shift 2
while read -r _; do
	"$@" </dev/null >>log 2>&1 &
	read -r _
	kill -s "$signal" $!
	wait $!
	echo stopped
done
cd / && rm -rf "$dir"
`

// daemon is a server that speaks PostgreSQL's protocol, in a directory of its own.
type daemon struct {
	dir     string
	url     string
	shell   *exec.Cmd
	orders  io.WriteCloser
	replies *bufio.Reader
}

func newDaemon() (*daemon, error) {
	dir, err := os.MkdirTemp("", "fermata-testenv-")
	if err != nil {
		return nil, err
	}
	return &daemon{dir: dir}, handOver(dir)
}

func (d *daemon) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir, cmd.SysProcAttr = d.dir, unprivileged()
	return cmd
}

func (d *daemon) launch(stopSignal string, command ...string) (err error) {
	d.shell = d.command("sh", append([]string{"-c", supervisor, "sh", stopSignal, d.dir}, command...)...)
	if d.orders, err = d.shell.StdinPipe(); err != nil {
		return err
	}
	replies, err := d.shell.StdoutPipe()
	if err != nil {
		return err
	}
	d.replies = bufio.NewReader(replies)
	if err := d.shell.Start(); err != nil {
		return err
	}
	return d.start()
}

func (d *daemon) start() error {
	if _, err := io.WriteString(d.orders, "start\n"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		conn, err := pgx.Connect(ctx, d.url)
		if err == nil {
			return conn.Close(ctx)
		}
		if ctx.Err() != nil {
			log, _ := os.ReadFile(filepath.Join(d.dir, "log"))
			return fmt.Errorf("server did not start: %w\n%s", err, log)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (d *daemon) stop() error {
	if _, err := io.WriteString(d.orders, "stop\n"); err != nil {
		return err
	}
	_, err := d.replies.ReadString('\n')
	return err
}

func (d *daemon) close() error {
	if d.shell == nil || d.shell.Process == nil {
		return os.RemoveAll(d.dir)
	}
	return errors.Join(d.orders.Close(), d.shell.Wait())
}

func freePort() (string, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, errors.Join(err, listener.Close())
}

// findProgram looks on PATH, then takes the last match of the first pattern with any.
func findProgram(name string, patterns ...string) string {
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	for _, pattern := range patterns {
		if matches, _ := filepath.Glob(filepath.Join(pattern, name)); len(matches) > 0 {
			return matches[len(matches)-1]
		}
	}
	return ""
}
