package runner_test

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/runner"
)

// workerStore, in the environment, makes the test binary a worker on that store.
const workerStore = "FERMATA_TEST_WORKER"

// deadly kills its process if its name says so, always before a healthy run beside it has ended.
func deadly(ctx context.Context, s *job) error {
	if s.Name == "poison" {
		time.Sleep(100 * time.Millisecond)
		os.Exit(3)
	}
	time.Sleep(400 * time.Millisecond)
	return logName(ctx, s)
}

// beWorker lives until its input is closed.
func beWorker(url string) error {
	ctx := context.Background()
	threads, err := storeurl.Open(ctx, url, storeurl.Config{})
	if err != nil {
		return err
	}
	r, err := runner.New(ctx, runner.Config{
		Store: threads, Graphs: []fermata.AnyGraph{graphOf(deadly)}, Options: quick.Options, Logger: slog.New(slog.DiscardHandler),
	})
	if err == nil {
		err = r.Start()
	}
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
	return nil
}

func TestARunThatKillsItsProcessTakesNoOthersWithIt(t *testing.T) {
	t.Parallel()
	f := stores.Postgres(t)
	r := open(t, f, graphOf(deadly), quick)
	poison, healthy := r.submit(runner.Request{Thread: "poison", Command: named("poison")}), make([]runner.Run, 6)
	for i := range healthy {
		healthy[i] = r.submit(runner.Request{Thread: strconv.Itoa(i), Command: named("healthy")})
	}

	ctx, stop := context.WithCancel(t.Context())
	deaths := make(chan int, 1)
	go func() { // a supervisor
		n := 0
		for ; ctx.Err() == nil; n++ {
			worker := exec.CommandContext(ctx, os.Args[0])
			worker.Env, worker.Stderr = append(os.Environ(), workerStore+"="+f.URL), os.Stderr
			_, _ = worker.StdinPipe() // it closes if the test dies
			_ = worker.Run()
		}
		deaths <- n - 1
	}()
	defer func() {
		stop()
		if n := <-deaths; n > 10 {
			t.Errorf("the process died %d times", n)
		}
	}()
	if ended := r.ends(poison, runner.StatusFailed); !strings.Contains(ended.Error, "the process died") {
		t.Errorf("the error is %q", ended.Error)
	}
	for _, run := range healthy {
		r.ends(run, runner.StatusSucceeded)
		equal(t, "log", r.log(run.Thread), "healthy")
	}
	time.Sleep(2 * quick.Options.LeaseTTL) // in which a thread that had died outside any run would be carried on
	runs, err := r.Runs(t.Context(), "poison", 0)
	must(t, err)
	equal(t, "runs of the deadly thread", len(runs), 1)
}
