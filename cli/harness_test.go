package cli_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/cli"
	"github.com/fermata/fermata/internal/demo/chat"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

func TestMain(m *testing.M) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "FERMATA_") && !strings.HasPrefix(name, "FERMATA_TEST_") {
			os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

type rollout struct {
	Version string               `json:"version"`
	Count   uint64               `json:"count"`
	Notes   fermata.List[string] `json:"notes"`
}

// world is a program, and what its nodes share with a test.
type world struct {
	graphs []fermata.AnyGraph
	// flaky fails until it is mended. Slow says when it has begun, and waits to be let go.
	mended       atomic.Bool
	begun, letGo chan struct{}
}

func newWorld(t *testing.T) *world {
	w := &world{begun: make(chan struct{}, 8), letGo: make(chan struct{})}
	chain := func(name string, second func(context.Context, *rollout) error) *fermata.Graph[rollout] {
		b := fermata.NewBuilder[rollout](name)
		b.Node("plan", func(_ context.Context, s *rollout) error {
			s.Notes.Append("planned " + s.Version)
			return nil
		})
		b.Node("act", second)
		b.Edge(fermata.Start, "plan")
		b.Edge("plan", "act")
		graph := must(b.Compile())(t)
		w.graphs = append(w.graphs, graph)
		return graph
	}
	gate := chain("gate", func(ctx context.Context, s *rollout) error {
		ok, err := fermata.Ask[bool](ctx, "Ship "+s.Version+"?")
		s.Notes.Append(map[bool]string{true: "shipped ", false: "held "}[ok] + s.Version)
		return err
	})
	chain("pair", func(ctx context.Context, s *rollout) error {
		colour := fermata.Go(ctx, "colour", func(ctx context.Context, _ string) (string, error) { return fermata.Ask[string](ctx, "Colour?") })
		count := fermata.Go(ctx, "count", func(ctx context.Context, _ string) (uint64, error) { return fermata.Ask[uint64](ctx, "How many?") })
		var first, second error
		s.Version, first = colour.Wait()
		s.Count, second = count.Wait()
		return errors.Join(first, second)
	})
	chain("flaky", func(_ context.Context, s *rollout) error {
		if s.Version == "panic" {
			panic("on purpose")
		} else if !w.mended.Load() {
			return errors.New("cannot ship " + s.Version)
		}
		return nil
	})
	chain("slow", func(ctx context.Context, _ *rollout) error {
		w.begun <- struct{}{}
		select {
		case <-w.letGo:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	outer := fermata.NewBuilder[rollout]("outer")
	outer.Subgraph("inner", gate)
	outer.Edge(fermata.Start, "inner")
	w.graphs = append(w.graphs, must(outer.Compile())(t), must(chat.New())(t))
	return w
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// shell runs one program against one target.
type shell struct {
	*world
	t      *testing.T
	config cli.Config
	target []string
	stdin  string
}

func inProcess(t *testing.T, url string) shell {
	opened := must(storeurl.Open(t.Context(), url, storeurl.Config{}))(t)
	must(0, opened.Close())(t)
	w := newWorld(t)
	return shell{world: w, t: t, config: cli.Config{Name: "app", Graphs: w.graphs}, target: []string{"--store", url}}
}

func onSQLite(t *testing.T) shell {
	return inProcess(t, "sqlite:"+filepath.Join(t.TempDir(), "threads.db"))
}

func onPostgres(t *testing.T) shell { return inProcess(t, testenv.Database(t)) }

// onServer has no graphs of its own, like the fermata command.
func onServer(t *testing.T) shell { return onLimitedServer(t, 0) }

func onLimitedServer(t *testing.T, bodyBytes int) shell {
	w := newWorld(t)
	config := server.Config{Store: memory.New(), Graphs: w.graphs, APIKeys: []string{"sesame"}, Logger: slog.New(slog.DiscardHandler)}
	config.Limits.BodyBytes = bodyBytes
	srv := must(server.New(t.Context(), config))(t)
	web := httptest.NewServer(srv)
	t.Cleanup(func() {
		_ = srv.Shutdown(t.Context())
		web.Close()
	})
	return shell{world: w, t: t, config: cli.Config{Name: "app"}, target: []string{"--server", web.URL, "--api-key", "sesame"}}
}

func everywhere(t *testing.T, test func(t *testing.T, sh shell)) {
	for name, open := range map[string]func(*testing.T) shell{"store": onSQLite, "server": onServer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

// output can be waited on while a command writes to it.
type output struct {
	mu      sync.Mutex
	text    strings.Builder
	written chan struct{}
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case o.written <- struct{}{}:
	default:
	}
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	t         *testing.T
	args      []string
	out, log  *output
	interrupt context.CancelFunc
	ended     chan struct{}
	code      int
}

func (sh shell) start(args ...string) *process {
	ctx, cancel := context.WithCancel(sh.t.Context())
	written := make(chan struct{}, 1)
	p := &process{t: sh.t, args: args, out: &output{written: written}, log: &output{written: written}, interrupt: cancel, ended: make(chan struct{})}
	root := cli.New(sh.config)
	root.SetArgs(slices.Concat(sh.target, args))
	root.SetIn(strings.NewReader(sh.stdin))
	root.SetOut(p.out)
	root.SetErr(p.log)
	go func() {
		defer close(p.ended)
		p.code = cli.Execute(ctx, root)
	}()
	sh.t.Cleanup(func() { <-p.ended })
	return p
}

// run runs a command that must end with a code.
func (sh shell) run(code int, args ...string) *process {
	sh.t.Helper()
	return sh.start(args...).wait(code)
}

func (p *process) all() string { return p.out.String() + p.log.String() }

func (p *process) wait(code int) *process {
	p.t.Helper()
	if <-p.ended; p.code != code {
		p.t.Fatalf("%q ended with %d, want %d:\n%s", p.args, p.code, code, p.all())
	}
	return p
}

// await returns the last group of a pattern, once the command has printed it.
func (p *process) await(pattern string) string {
	p.t.Helper()
	for ended := false; ; {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(p.all()); match != nil {
			return match[len(match)-1]
		} else if ended {
			p.t.Fatalf("%q printed nothing like %q:\n%s", p.args, pattern, p.all())
		}
		select {
		case <-p.out.written:
		case <-p.ended:
			ended = true
		}
	}
}

func (p *process) prints(patterns ...string) *process {
	p.t.Helper()
	for _, pattern := range patterns {
		p.await(pattern)
	}
	return p
}

func lines[T any](p *process) (values []T) {
	p.t.Helper()
	for line := range strings.Lines(p.out.String()) {
		var value T
		must(0, json.Unmarshal([]byte(line), &value))(p.t)
		values = append(values, value)
	}
	return values
}

func (sh shell) field(thread, name string) string {
	sh.t.Helper()
	return strings.TrimSpace(sh.run(0, "state", "--json", "--field", name, "--", thread).out.String())
}

func (sh shell) ids(args ...string) string {
	sh.t.Helper()
	var ids []string
	for _, entry := range lines[wire.ThreadEntry](sh.run(0, append([]string{"threads", "--json"}, args...)...)) {
		ids = append(ids, entry.ThreadID)
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
