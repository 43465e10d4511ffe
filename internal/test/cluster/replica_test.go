//go:build unix

package cluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/server"
)

// These, in the environment, make the test binary a replica.
const (
	storeVariable   = "FERMATA_TEST_REPLICA"
	versionVariable = "FERMATA_TEST_NEW_GRAPH"
)

const leaseTTL = 2 * time.Second

func TestMain(m *testing.M) {
	if url := os.Getenv(storeVariable); url != "" {
		if err := beReplica(url, os.Getenv(versionVariable) != ""); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		return
	}
	m.Run()
}

type order struct {
	Log fermata.List[string] `json:"log"`
}

var (
	paid    = fermata.NewTopic[string]("paid")
	shipped = fermata.NewTopic[fermata.ChildEnd]("shipped")
)

// effect prints its key, as a payment provider would be given it, and takes long enough to be struck.
func effect(ctx context.Context, name string) error {
	info, _ := fermata.Info(ctx)
	_, err := fermata.Do(ctx, name, func(_ context.Context, key string) (bool, error) {
		fmt.Println("effect", info.Thread+"/"+name, key)
		time.Sleep(40 * time.Millisecond)
		return true, nil
	})
	return err
}

// graphs returns an order, which waits in every way there is, and the child that ships it.
// The new version has a migration, so the old cannot run a thread that it has touched.
func graphs(isNew bool) ([]fermata.AnyGraph, error) {
	shipping, err := fermata.Workflow("shipping", func(ctx context.Context, s *order) error {
		s.Log.Append("packed")
		return effect(ctx, "pack")
	})
	if err != nil {
		return nil, err
	}
	b, last := fermata.NewBuilder[order]("order"), fermata.Start
	b.Topics(paid, shipped)
	step := func(name string, wait func(context.Context) (string, error)) {
		b.Node(name, func(ctx context.Context, s *order) error {
			got, err := wait(ctx)
			if err != nil {
				return err
			}
			s.Log.Append(got)
			return effect(ctx, name)
		})
		b.Edge(last, name)
		last = name
	}
	step("approve", func(ctx context.Context) (string, error) { return fermata.Ask[string](ctx, "ship it?") })
	step("deposit", paid.Receive)
	step("rest", paid.Receive)
	step("cool", func(ctx context.Context) (string, error) { return "cooled", fermata.Sleep(ctx, 200*time.Millisecond) })
	step("ship", func(ctx context.Context) (string, error) {
		if _, err := fermata.Spawn(ctx, shipping, nil, fermata.SpawnOptions{Topic: shipped}); err != nil {
			return "", err
		}
		end, err := shipped.Receive(ctx)
		return string(end.Status), err
	})
	if isNew {
		b.Migrate(1, nil)
	}
	orders, err := b.Compile()
	return []fermata.AnyGraph{orders, shipping}, err
}

// beReplica prints its address and then its effects. SIGTERM drains it.
func beReplica(url string, isNew bool) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it closes if the test dies
		os.Exit(1)
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	threads, badStore := storeurl.Open(ctx, url, storeurl.Config{})
	served, badGraphs := graphs(isNew)
	if err := errors.Join(badStore, badGraphs); err != nil {
		return err
	}
	s, err := server.New(ctx, server.Config{Store: threads, Graphs: served, Logger: slog.New(slog.DiscardHandler), Options: fermata.Options{LeaseTTL: leaseTTL}})
	if err != nil {
		return err
	}
	listener, err := s.Listen("0")
	if err != nil {
		return err
	}
	fmt.Println("http://" + listener.Addr().String())
	return s.Serve(ctx, listener)
}

// replica is a running process.
type replica struct {
	url     string
	process *os.Process
	// wait returns once it has ended and its effects have been passed on.
	wait func()
}

func startReplica(t *testing.T, url string, isNew bool, saw func(by *replica, effect, key string)) *replica {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	if cmd.Env, cmd.Stderr = append(os.Environ(), storeVariable+"="+url), os.Stderr; isNew {
		cmd.Env = append(cmd.Env, versionVariable+"=1")
	}
	_, badInput := cmd.StdinPipe()
	stdout, badOutput := cmd.StdoutPipe()
	must(t, errors.Join(badInput, badOutput, cmd.Start()))
	var reading sync.WaitGroup
	r := &replica{process: cmd.Process, wait: sync.OnceFunc(func() {
		reading.Wait()
		_ = cmd.Wait() // being stopped is how it ends
	})}
	t.Cleanup(func() { r.end(syscall.SIGKILL) })
	lines := bufio.NewScanner(stdout)
	if !lines.Scan() {
		t.Fatal("the replica did not start")
	}
	r.url = lines.Text()
	reading.Go(func() {
		for lines.Scan() {
			if words := strings.Fields(lines.Text()); len(words) == 3 {
				saw(r, words[1], words[2])
			}
		}
	})
	return r
}

func (r *replica) end(signal os.Signal) {
	_ = r.process.Signal(signal) // it fails only if the process has gone
	r.wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
