package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	clients = 50
	jsDir   = ".cache/js"
	// jsWorkers gives the dev server a worker for each client. With its default of
	// 10, runs would wait in its queue.
	jsWorkers = "50"
)

var client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: clients}}

func (l *lab) serverRuns(ctx context.Context) ([]samples, error) {
	ours, err := l.serveFermata(ctx, memory)
	if err != nil {
		return nil, err
	}
	servers := []string{ours}
	if !l.alone {
		theirs, err := l.serveLangGraph(ctx)
		if err != nil {
			return nil, err
		}
		servers = append(servers, theirs)
	}
	var samplers []sampler
	for _, server := range servers {
		sample := func() (float64, error) { return load(ctx, l.loadTime(), dropThread, server) }
		if _, err := sample(); err != nil { // to warm up
			return nil, err
		}
		samplers = append(samplers, sample)
	}
	if l.quick && !l.alone {
		samplers[1] = onceIfSlow(samplers[1])
	}
	return interleave(l.rounds, samplers...)
}

func (l *lab) loadTime() time.Duration {
	if l.quick {
		return 700 * time.Millisecond
	}
	return 2 * time.Second
}

// load has the clients share the servers, and returns the seconds for each run.
// It adds up the clients' own rates, each to the end of its last run, so that
// neither a run cut off nor a wait for the slowest counts against a slow server.
func load(ctx context.Context, length time.Duration, end threadEnd, servers ...string) (float64, error) {
	var rates [clients]float64
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for i := range clients {
		group.Go(func() (err error) {
			runs := 0
			for ; err == nil && (runs == 0 || time.Since(began) < length); runs++ {
				err = runOnce(ctx, servers[i%len(servers)], end, runs*clients+i)
			}
			rates[i] = float64(runs) / time.Since(began).Seconds()
			return err
		})
	}
	err := group.Wait()
	var total float64
	for _, rate := range rates {
		total += rate
	}
	return 1 / total, err
}

// threadEnd is what becomes of a run's new thread.
type threadEnd string

const (
	dropThread threadEnd = "delete"
	keepThread threadEnd = "keep"
)

// runOnce has the server take one step from count, and checks the reply.
func runOnce(ctx context.Context, server string, end threadEnd, count int) error {
	body := fmt.Sprintf(`{"assistant_id":"loop","input":{"count":%d,"limit":1},"on_completion":%q}`, count, end)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server+"/runs/wait", strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var final struct{ Count int }
	if json.Unmarshal(reply, &final) != nil || final.Count != count+1 {
		return fmt.Errorf("the results do not agree: %s answered %s with %s %q", server, body, response.Status, reply)
	}
	return nil
}

func (l *lab) serveFermata(ctx context.Context, store string) (string, error) {
	return l.serve(ctx, fermata.name, func(port string) *exec.Cmd {
		return exec.Command(os.Args[0], childFlag, "serve", store, port)
	})
}

func (l *lab) serveLangGraph(ctx context.Context) (string, error) {
	// It would otherwise load the threads and runs of the last time.
	if err := os.RemoveAll(filepath.Join(jsDir, ".langgraph_api")); err != nil {
		return "", err
	}
	const name = "LangGraph.js"
	l.versions[name] = fmt.Sprintf("dev server %s with LangGraph.js %s on Node.js %s",
		jsVersion("langgraph-api"), jsVersion("langgraph"), strings.TrimPrefix(output("node", "--version"), "v"))
	return l.serve(ctx, name, func(port string) *exec.Cmd {
		cmd := exec.Command("node_modules/.bin/langgraphjs", "dev", "--no-browser", "--no-reload",
			"--host", "127.0.0.1", "--port", port, "--n-jobs-per-worker", jsWorkers)
		cmd.Dir, cmd.Env = jsDir, []string{"LOG_LEVEL=error"} // it logs several lines a run by default
		return cmd
	})
}

func jsVersion(name string) string {
	var manifest struct{ Version string }
	data, err := os.ReadFile(filepath.Join(jsDir, "node_modules/@langchain", name, "package.json"))
	if err != nil || json.Unmarshal(data, &manifest) != nil {
		return "unknown"
	}
	return manifest.Version
}

// serve starts a server on a free port of loopback, and waits until it has done a run.
func (l *lab) serve(ctx context.Context, name string, command func(port string) *exec.Cmd) (string, error) {
	port, err := freePort()
	if err != nil {
		return "", err
	}
	var log bytes.Buffer
	cmd := command(port)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(l.environment(name), cmd.Env...), &log, &log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // the dev server has children
	if err := cmd.Start(); err != nil {
		return "", fmt.Errorf("start %s: %w", name, err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // being stopped is how a server ends
	}()
	l.running = append(l.running, func() error { return stopGroup(cmd.Process.Pid, exited) })
	url := "http://127.0.0.1:" + port

	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		if err = runOnce(ctx, url, dropThread, 0); !errors.Is(err, syscall.ECONNREFUSED) {
			return url, err
		}
		select {
		case <-exited:
			return "", fmt.Errorf("%s did not start:\n%s", name, &log)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func stopGroup(leader int, exited <-chan struct{}) error {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		_ = syscall.Kill(-leader, signal) // fails only if it has gone
		select {
		case <-exited:
			return nil
		case <-time.After(5 * time.Second):
		}
	}
	return fmt.Errorf("process %d did not stop", leader)
}

func freePort() (string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}
