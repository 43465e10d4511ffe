package fermata_test

import (
	"context"
	"errors"
	"iter"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func TestMain(m *testing.M) {
	runChildIfAsked()
	goleak.VerifyTestMain(m)
}

// job is the state of most graphs in these tests.
type job struct {
	Name  string               `json:"name"`
	Level int                  `json:"level"`
	Log   fermata.List[string] `json:"log"`
	Total fermata.Sum[int]     `json:"total"`
}

type (
	nodeFunc = func(context.Context, *job) error
	snapshot = fermata.Snapshot[job]
)

var errBoom = errors.New("boom")

// counter counts entries into nodes and calls.
type counter struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *counter) hit(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[name]++
	return c.counts[name]
}

func (c *counter) want(t *testing.T, counts map[string]int) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	equal(t, c.counts, counts)
}

// logs returns a node that counts its entry and logs its name.
func (c *counter) logs(name string) nodeFunc {
	return func(_ context.Context, s *job) error {
		c.hit(name)
		s.Log.Append(name)
		return nil
	}
}

// asks returns a node that counts its entry, asks its name, and logs the answer.
func (c *counter) asks(name string) nodeFunc {
	return func(ctx context.Context, s *job) error {
		c.hit(name)
		answer, err := fermata.Ask[string](ctx, name)
		s.Log.Append(name + "=" + answer)
		return err
	}
}

// effect returns a function for Do that counts its entry and returns its name.
func (c *counter) effect(name string) func(context.Context, string) (string, error) {
	return func(context.Context, string) (string, error) {
		c.hit(name)
		return name, nil
	}
}

func logs(name string) nodeFunc { return new(counter).logs(name) }
func asks(name string) nodeFunc { return new(counter).asks(name) }

func note(text string) func(*job) { return func(s *job) { s.Log.Append(text) } }

// chain wires the named nodes one after another, from Start.
func chain[S any](b *fermata.Builder[S], names ...string) {
	from := fermata.Start
	for _, name := range names {
		b.Edge(from, name)
		from = name
	}
}

// line builds a graph whose nodes run one after another, in the order given.
func line(t testing.TB, name string, nodes map[string]nodeFunc, order string) *fermata.Graph[job] {
	t.Helper()
	b := fermata.NewBuilder[job](name)
	for name, run := range nodes {
		b.Node(name, run)
	}
	chain(b, strings.Fields(order)...)
	return compile(t, b)
}

// abreast builds a graph whose nodes all run in its first step.
func abreast[S any](t testing.TB, nodes map[string]func(context.Context, *S) error) *fermata.Graph[S] {
	t.Helper()
	b := fermata.NewBuilder[S]("abreast")
	for name, run := range nodes {
		b.Node(name, run)
		b.Edge(fermata.Start, name)
	}
	return compile(t, b)
}

func compile[S any](t testing.TB, b *fermata.Builder[S]) *fermata.Graph[S] {
	t.Helper()
	return ok(b.Compile())(t)
}

func workflow[S any](t testing.TB, name string, run func(context.Context, *S) error) *fermata.Graph[S] {
	t.Helper()
	return ok(fermata.Workflow(name, run))(t)
}

func inMemory[S any](g *fermata.Graph[S]) *fermata.Thread[S] { return g.Thread(memory.New(), "t") }

// onEachStore runs a test on every store. Each call of open gives a new handle,
// so a graph built anew on it is as good as a new process.
func onEachStore(t *testing.T, test func(t *testing.T, open func() store.Store)) {
	t.Helper()
	stores.Each(t, func(t *testing.T, f stores.Fixture) { test(t, func() store.Store { return f.Open(t) }) })
}

// ok takes the results of a call, and returns a function that checks the error.
func ok[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func errOf[T any](_ T, err error) error { return err }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(fermata.Checkpoint{})); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func wantLog(t testing.TB, s snapshot, entries ...string) {
	t.Helper()
	equal(t, s.State.Log.Slice(), entries)
}

func wantIs(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("the error is %v, want %v", err, target)
		}
	}
}

func wantAs[E error](t testing.TB, err error) E {
	t.Helper()
	typed, found := errors.AsType[E](err)
	if !found {
		t.Fatalf("the error is %v, want a %T", err, typed)
	}
	return typed
}

func wantText(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error is %v, want it to say %q", err, part)
		}
	}
}

func collect[T any](t testing.TB, seq iter.Seq2[T, error]) (items []T) {
	t.Helper()
	for item, err := range seq {
		must(t, err)
		items = append(items, item)
	}
	return items
}

func each[T, U any](items []T, part func(T) U) (parts []U) {
	for _, item := range items {
		parts = append(parts, part(item))
	}
	return parts
}

// only returns the one open question.
func only[S any](t testing.TB, s fermata.Snapshot[S]) fermata.Interrupt {
	t.Helper()
	if len(s.Interrupts) != 1 {
		t.Fatalf("%d questions are open, want 1", len(s.Interrupts))
	}
	return s.Interrupts[0]
}

func answer[S any](t testing.TB, s fermata.Snapshot[S], value any) fermata.Answers {
	t.Helper()
	return fermata.Answers{only(t, s).ID: value}
}

func history[S any](t testing.TB, thread *fermata.Thread[S], options fermata.HistoryOptions) []fermata.Checkpoint {
	t.Helper()
	return collect(t, thread.History(t.Context(), options))
}

// before returns the newest checkpoint, at any depth, whose step holds a node.
func before[S any](t testing.TB, thread *fermata.Thread[S], node string) fermata.CheckpointID {
	t.Helper()
	for _, c := range history(t, thread, fermata.HistoryOptions{Subgraphs: true}) {
		if len(c.Next) > 0 && c.Next[0] == node {
			return c.ID
		}
	}
	t.Fatalf("no checkpoint comes before %q", node)
	return 0
}

// stored returns a thread's records, to show that nothing has changed or how much has.
func stored(t testing.TB, s store.Store, thread string) string {
	t.Helper()
	var out strings.Builder
	must(t, fermata.Export(t.Context(), s, thread, &out))
	return out.String()
}
