package remote_test

import (
	"context"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(callerServerEnv); url != "" {
		beTheCaller(url, os.Getenv(callerStoreEnv))
	}
	goleak.VerifyTestMain(m)
}

type order struct {
	Item string               `json:"item"`
	Log  fermata.List[string] `json:"log"`
	N    fermata.Sum[int]     `json:"n"`
}

type (
	node   = func(context.Context, *order) error
	graphs = []fermata.AnyGraph
)

func ordering(item string) func(*order) { return func(o *order) { o.Item = item } }

// must turns a failed step of a test's set-up into a panic, which says where it was.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func collect[T any](seq iter.Seq2[T, error]) (all []T, err error) {
	for item, err := range seq {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

// shop has the graphs that tests serve, and counts the entries into their nodes.
type shop struct {
	mu      sync.Mutex
	entries map[string]int
}

func (s *shop) enter(node string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries == nil {
		s.entries = map[string]int{}
	}
	s.entries[node]++
	return s.entries[node]
}

func (s *shop) count(node string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.entries[node]
}

// selling returns a graph that does "quote", and then the given node as "confirm".
func (s *shop) selling(confirm node) *fermata.Graph[order] {
	b := fermata.NewBuilder[order]("shop")
	b.Node("quote", func(ctx context.Context, o *order) error {
		s.enter("quote")
		fermata.Emit(ctx, "quoting "+o.Item)
		o.Log.Append("quoted " + o.Item)
		o.N.Add(1)
		return nil
	})
	b.Node("confirm", func(ctx context.Context, o *order) error {
		s.enter("confirm")
		return confirm(ctx, o)
	})
	b.Edge(fermata.Start, "quote")
	b.Edge("quote", "confirm")
	return must(b.Compile())
}

func asking(questions ...string) node {
	return func(ctx context.Context, o *order) error {
		for _, question := range questions {
			answer, err := fermata.Ask[string](ctx, question)
			if err != nil {
				return err
			}
			o.Log.Append(question + " " + answer)
		}
		return nil
	}
}

// gate is a node that says when it has been entered, and waits to be let through.
type gate struct {
	entered, cancelled, open chan struct{}
}

func newGate() gate {
	return gate{make(chan struct{}, 8), make(chan struct{}, 8), make(chan struct{})}
}

func (g gate) pass(ctx context.Context, o *order) error {
	g.entered <- struct{}{}
	select {
	case <-g.open:
		o.Log.Append("passed")
		return nil
	case <-ctx.Done():
		g.cancelled <- struct{}{}
		return ctx.Err()
	}
}

type middleware func(w http.ResponseWriter, r *http.Request, next http.Handler)

// served is a server on loopback.
type served struct {
	*remote.Client
	url  string
	stop func()
}

func serve(t *testing.T, config server.Config, around ...middleware) served {
	t.Helper()
	if config.Logger = slog.New(slog.DiscardHandler); config.Store == nil {
		config.Store = memory.New()
	}
	s := must(server.New(t.Context(), config))
	var handler http.Handler = s
	for _, m := range around {
		next := handler
		handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m(w, r, next) })
	}
	web := httptest.NewServer(handler)
	stop := sync.OnceFunc(func() {
		check(t, s.Shutdown(context.Background()))
		web.Close()
	})
	t.Cleanup(stop)
	return served{must(remote.NewClient(remote.Config{URL: web.URL, HTTPClient: web.Client()})), web.URL, stop}
}

func serveShop(t *testing.T, graph fermata.AnyGraph, around ...middleware) served {
	t.Helper()
	return serve(t, server.Config{Graphs: graphs{graph}}, around...)
}

// parentOf returns a graph whose nodes all call a remote one side by side, on its own state.
func parentOf(client *remote.Client, assistant string, nodes ...string) *fermata.Graph[order] {
	child := must(remote.NewGraph[order](client, remote.GraphConfig{Assistant: assistant}))
	b := fermata.NewBuilder[order]("parent")
	for _, name := range nodes {
		b.Subgraph(name, child)
		b.Edge(fermata.Start, name)
	}
	return must(b.Compile())
}

// open lists a thread's questions, each after its path.
func open[S any](s fermata.Snapshot[S]) (questions []string) {
	for _, interrupt := range s.Interrupts {
		questions = append(questions, interrupt.Path.String()+" "+must(fermata.QuestionOf[string](interrupt)))
	}
	return questions
}

// answer resumes a thread with the answer to one of the questions that open lists.
func answer[S any](t *testing.T, thread *fermata.Thread[S], question string, value any) (fermata.Snapshot[S], error) {
	t.Helper()
	state := must(thread.State(t.Context()))
	i := slices.Index(open(state), question)
	if i < 0 {
		t.Fatalf("%q is not among the open questions, %q", question, open(state))
	}
	return thread.Resume(t.Context(), fermata.Answers{state.Interrupts[i].ID: value})
}

// onlyThread returns the one thread that a server has, and its runs.
func onlyThread(t *testing.T, client *remote.Client) (remote.Thread, []remote.Run) {
	t.Helper()
	threads := must(collect(client.Threads(t.Context(), remote.ThreadFilter{})))
	equal(t, "remote threads", len(threads), 1)
	return threads[0], must(collect(client.Runs(t.Context(), threads[0].ID)))
}
