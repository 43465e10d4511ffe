package fermata_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

type ticket struct {
	Stage string `json:"stage"`
}

func ExampleBuilder_Label() {
	ctx, threads := context.Background(), memory.New()
	b := fermata.NewBuilder[ticket]("support")
	b.Node("triage", func(_ context.Context, t *ticket) error {
		t.Stage = "urgent"
		return nil
	})
	b.Edge(fermata.Start, "triage")
	b.Label("stage", func(t *ticket) any { return t.Stage })
	graph, err := b.Compile()
	if err != nil {
		panic(err)
	}
	if _, err := graph.Thread(threads, "ticket-7").Run(ctx, nil); err != nil {
		panic(err)
	}

	page, err := threads.List(ctx, store.Filter{Metadata: store.Metadata{"stage": []byte(`"urgent"`)}})
	fmt.Println(page.Threads[0].ID, err)
	// Output: ticket-7 <nil>
}

func lastEntry(s *job) any {
	if s.Log.Len() == 0 {
		return nil
	}
	return s.Log.At(s.Log.Len() - 1)
}

func TestALabelFollowsTheState(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		ctx, threads := t.Context(), open()
		labelled := func(entry string) bool {
			page, err := threads.List(ctx, store.Filter{Metadata: store.Metadata{"last": fmt.Appendf(nil, "%q", entry), "team": []byte("1")}})
			return err == nil && len(page.Threads) == 1
		}
		b := fermata.NewBuilder[job]("labelled")
		for node, before := range map[string]string{"a": "input", "b": "a"} {
			b.Node(node, func(_ context.Context, s *job) error {
				s.Log.Append(node)
				if !labelled(before) {
					return fmt.Errorf("the thread is not labelled %q while it runs", before)
				}
				return nil
			})
		}
		b.Node("ask", asks("ask"))
		b.Node("beside", logs("beside"))
		chain(b, "a", "b", "ask")
		b.Edge("b", "beside")
		b.Label("last", lastEntry)
		options := fermata.Options{Durability: fermata.Sync, Metadata: store.Metadata{"team": []byte("1")}}
		thread := compile(t, b).Thread(threads, "t").With(options)

		paused := ok(thread.Run(ctx, note("input")))(t)
		equal(t, labelled("beside"), true) // a finished task's write counts while its sibling waits
		edited := ok(thread.Edit(ctx, func(s *job) { s.Log.Reset() }))(t)
		equal(t, string(ok(threads.Get(ctx, "t"))(t).Metadata["last"]), "")
		ok(thread.Rollback(ctx, edited.RunID))(t)
		equal(t, labelled("beside"), true)
		ok(thread.Rollback(ctx, paused.RunID))(t)
		equal(t, string(ok(threads.Get(ctx, "t"))(t).Metadata["last"]), "")
	})
}

func TestALabelThatFailsLosesNoWork(t *testing.T) {
	for problem, value := range map[string]func(*job) any{
		"oops":     func(*job) any { panic("oops") },
		"not JSON": func(*job) any { return make(chan int) },
		"the most": func(*job) any { return strings.Repeat("x", 2000) },
	} {
		b, threads := fermata.NewBuilder[job]("labelled"), memory.New()
		b.Node("a", logs("a"))
		chain(b, "a")
		b.Label("bad", value)
		b.Label("last", lastEntry)
		_, err := compile(t, b).Thread(threads, "t").Run(t.Context(), nil)
		wantText(t, err, `label "bad"`, problem)
		thread := ok(threads.Get(t.Context(), "t"))(t)
		equal(t, thread.Status, fermata.StatusDone)
		equal(t, thread.Metadata, store.Metadata{"last": []byte(`"a"`)})
	}
}

func TestALabelNeedsANameOfItsOwn(t *testing.T) {
	b := fermata.NewBuilder[job]("labelled")
	b.Node("a", logs("a"))
	chain(b, "a")
	for _, name := range []string{"", "fermata:owner", "graph_id", "twice", "twice"} {
		b.Label(name, lastEntry)
	}
	wantText(t, errOf(b.Compile()), "empty", "fermata:owner", "graph_id", `two labels called "twice"`)
}
