package server_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

var crashRuns = flag.Int("runs", 40, "how many runs TestReplicasAreKilledAsTheyGo makes")

// replicaStore, in the environment, makes the test binary a server on that store.
const replicaStore = "FERMATA_TEST_REPLICA"

func TestMain(m *testing.M) {
	if url := os.Getenv(replicaStore); url != "" {
		fmt.Fprintln(os.Stderr, beReplica(url))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

// beReplica prints its address, and then a line for each node that it enters.
func beReplica(url string) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it closes if the test dies
		os.Exit(1)
	}()
	ctx := context.Background()
	threads, err := storeurl.Open(ctx, url, storeurl.Config{})
	if err != nil {
		return err
	}
	report := func(ctx context.Context, span *fermata.Span, next func(context.Context) error) error {
		if span.Kind == fermata.KindTask {
			fmt.Println(time.Now().UnixNano(), span.RunID, span.Step, span.Name)
		}
		return next(ctx)
	}
	w := newWorld()
	work := func(ctx context.Context, _ *flow) error {
		if info, _ := fermata.Info(ctx); info.Thread == "t1" && os.Getenv("HANG") != "" {
			fmt.Println(0, info.RunID, 0, "hanging")
			<-ctx.Done()
		}
		time.Sleep(50 * time.Millisecond)
		return ctx.Err()
	}
	s, err := server.New(ctx, server.Config{
		Store: threads, Logger: slog.New(slog.DiscardHandler),
		Options: fermata.Options{Durability: fermata.Sync, LeaseTTL: 2 * time.Second, Interceptors: []fermata.Interceptor{report}},
		Graphs: []fermata.AnyGraph{
			w.line("work", "middle", work),
			w.beside("pay", nil, func(ctx context.Context, _ *flow) error {
				if os.Getenv("HANG") != "" {
					<-ctx.Done()
				}
				return ctx.Err()
			}),
		},
	})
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

type nodeEntry struct {
	time      int64
	run, node string
	step      int
	by        *process
}

type process struct {
	api
	// kill returns once the process is dead and its entries have been passed on.
	kill func()
}

func startProcess(t *testing.T, f stores.Fixture, entered func(nodeEntry), env ...string) *process {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = slices.Concat(os.Environ(), env, []string{replicaStore + "=" + f.URL}), os.Stderr
	_, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	var reading sync.WaitGroup
	p := &process{kill: sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		reading.Wait()
		_ = cmd.Wait()
	})}
	t.Cleanup(p.kill)
	if !lines.Scan() {
		t.Fatal("the replica did not start")
	}
	p.api = api{t: t, url: lines.Text(), header: http.Header{}}
	reading.Go(func() {
		for lines.Scan() {
			e := nodeEntry{by: p}
			if _, err := fmt.Sscan(lines.Text(), &e.time, &e.run, &e.step, &e.node); err != nil {
				t.Error(err)
			}
			entered(e)
		}
	})
	return p
}

func TestARunCarriesOnAfterACrashInMidStep(t *testing.T) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		entries := make(chan string, 10)
		entered := func(e nodeEntry) { entries <- e.node }
		first := startProcess(t, f, entered, "HANG=1")
		thread := first.thread()
		stream := first.stream("POST "+thread+"/runs/stream", `{'assistant_id':'pay','input':{'log':'in'},'stream_mode':'updates'}`)
		before := stream.until("updates") // in Sync mode, left has been recorded by now
		queued := first.start(thread, `{'assistant_id':'pay','input':{'log':'next'}}`)
		equal(t, "entries before the crash", slices.Sorted(slices.Values([]string{<-entries, <-entries})), []string{"left", "right"})
		first.kill()

		second := startProcess(t, f, entered)
		run := stream.response.Header.Get("Content-Location")
		after := second.with(wire.HeaderLastEventID, before[1].id).stream("GET "+run+"/stream", "").until("end")
		after.named("metadata").has("*.attempt", `[2]`)
		after.named("updates").has("", `[{'right':{'log':['right']}}]`)
		if id, _ := strconv.Atoi(after[0].id); id <= 1 {
			t.Errorf("event %q follows event 1", after[0].id)
		}
		second.do("GET "+run+"/join", "").has("log", `['in','left','right']`)
		second.do("GET "+queued+"/join", "").has("log", `['in','left','right','next','left','right']`)
		second.do("GET "+thread, "").has("status", `'idle'`)
		second.kill()
		equal(t, "entries after it", []any{<-entries, len(entries)}, []any{"right", 2})
	})
}

// cluster is three replicas, any of which may be replaced at any time.
type cluster [3]atomic.Pointer[process]

// insist sends a request to one replica after another until one answers it whole.
func (c *cluster) insist(ctx context.Context, key, request, body string) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		response, err := c[rand.N(len(c))].Load().with(wire.HeaderIdempotencyKey, key).send(ctx, request, body)
		if err != nil {
			continue
		}
		_, err = io.Copy(io.Discard, response.Body)
		if _ = response.Body.Close(); err == nil && response.StatusCode == http.StatusOK {
			return
		}
	}
}

// Run it at full size with: go test ./server -run KilledAsTheyGo -runs 1000 -v
func TestReplicasAreKilledAsTheyGo(t *testing.T) {
	t.Parallel()
	f, threads := stores.Postgres(t), *crashRuns/2
	var (
		replicas cluster
		mu       sync.Mutex
		entries  []nodeEntry
		// Every so often, the replica that has just entered a slow node is the next to die.
		// The first three also hang in one run, so that some kill is sure to strike a task.
		victims = make(chan *process, 100)
		since   int
	)
	entered := func(e nodeEntry) {
		mu.Lock()
		defer mu.Unlock()
		if e.node == "hanging" {
			victims <- e.by
			return
		}
		if entries = append(entries, e); e.node == "middle" {
			if since++; since >= max(15, threads/20) && len(victims) == 0 {
				victims <- e.by
				since = 0
			}
		}
	}
	for i := range replicas {
		replicas[i].Store(startProcess(t, f, entered, "HANG=1"))
	}

	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	next, finished := atomic.Int32{}, make(chan struct{}, threads)
	for range max(4, threads/20) {
		clients.Go(func() {
			for i := next.Add(1); int(i) <= threads; i = next.Add(1) {
				runs := fmt.Sprint("POST /threads/t", i, "/runs")
				replicas.insist(ctx, "one", runs, `{'assistant_id':'work','if_not_exists':'create','input':{'log':'one'}}`)
				replicas.insist(ctx, "two", runs+"/wait", `{'assistant_id':'work','input':{'log':'two'}}`)
				finished <- struct{}{}
			}
		})
	}
	kills := 0
	for done := 0; done < threads; {
		select {
		case <-finished:
			done++
		case victim := <-victims:
			for i := range replicas {
				if replicas[i].Load() == victim {
					victim.kill()
					kills++
					replicas[i].Store(startProcess(t, f, entered))
				}
			}
		}
	}

	a := replicas[0].Load()
	for i := range threads {
		thread := fmt.Sprint("/threads/t", i+1)
		a.do("GET "+thread, "").has("status", `'idle'`).has("values.log", `['one','first','middle','last','two','first','middle','last']`)
		a.do("GET "+thread+"/runs", "").has("*.status", `['success','success']`)
	}
	for i := range replicas {
		replicas[i].Load().kill()
	}
	repeats := checkNoRecordedTaskRanAgain(t, entries)
	t.Logf("%d runs, %d replicas killed, %d tasks in flight ran again", 2*threads, kills, repeats)
	if repeats == 0 {
		t.Error("no kill struck a running task, so nothing was tested")
	}
}

// checkNoRecordedTaskRanAgain relies on Sync: a step starts only once the one
// before is recorded, so a run must never go back to an earlier step.
func checkNoRecordedTaskRanAgain(t *testing.T, entries []nodeEntry) (repeats int) {
	slices.SortFunc(entries, func(a, b nodeEntry) int { return int(a.time - b.time) })
	reached := map[string]int{}
	for _, e := range entries {
		if e.step < reached[e.run] {
			t.Errorf("run %s entered %s after it was recorded", e.run, e.node)
		} else if e.step == reached[e.run] {
			repeats++
		}
		reached[e.run] = e.step
	}
	return repeats
}
