//go:build unix

package trust

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

const mebibyte = 1 << 20

// excess is input far past a stated limit. Most is cheap to make, and would cost
// terabytes or years to take at face value, so a refusal is a quick one.
type excess struct {
	name string
	try  func(ctx context.Context, s store.Store) error
	// says is what the error must contain.
	says string
	// mebibytes caps the process's memory.
	mebibytes int
}

type vessel struct {
	Plain any                       `json:"plain"`
	List  fermata.List[any]         `json:"list"`
	Map   fermata.Map[any]          `json:"map"`
	Keyed fermata.Keyed[labelled]   `json:"keyed"`
	Last  fermata.Reduced[labelled] `json:"last"`
}

type labelled struct{ Value any }

func (labelled) Key() string                  { return "key" }
func (labelled) Merge(next labelled) labelled { return next }

func inNode(node func(context.Context, *vessel) error) func(context.Context, store.Store) error {
	return func(ctx context.Context, s store.Store) error {
		graph, err := fermata.Workflow("vessel", node)
		if err == nil {
			_, err = graph.Thread(s, "t").Run(ctx, nil)
		}
		return err
	}
}

// ways are all the ways in which a value can enter a thread.
func ways(value func() any) map[string]func(context.Context, store.Store) error {
	write := func(write func(*vessel)) func(context.Context, store.Store) error {
		return inNode(func(_ context.Context, s *vessel) error { write(s); return nil })
	}
	return map[string]func(context.Context, store.Store) error{
		"plain field": write(func(s *vessel) { s.Plain = value() }),
		"List":        write(func(s *vessel) { s.List.Append(value()) }),
		"Map":         write(func(s *vessel) { s.Map.Set("key", value()) }),
		"Keyed":       write(func(s *vessel) { s.Keyed.Put(labelled{value()}) }),
		"Reduced":     write(func(s *vessel) { s.Last.Write(labelled{value()}) }),
		"result": inNode(func(ctx context.Context, _ *vessel) error {
			_, err := fermata.Do(ctx, "effect", func(context.Context, string) (any, error) { return value(), nil })
			return err
		}),
		"question": inNode(func(ctx context.Context, _ *vessel) error {
			_, err := fermata.Ask[bool](ctx, value())
			return err
		}),
		"answer": func(ctx context.Context, s store.Store) error {
			thread := newGate(func() {}).Thread(s, "t")
			paused, err := thread.Run(ctx, nil)
			if err == nil {
				_, err = thread.Resume(ctx, fermata.Answers{paused.Interrupts[0].ID: value()})
			}
			return err
		},
		"send": func(ctx context.Context, s store.Store) error {
			b := fermata.NewBuilder[vessel]("vessel")
			worker := fermata.NewWorker(b, "worker", func(context.Context, *vessel, any) error { return nil })
			worker.FanOut(fermata.Start, func(*vessel) []any { return []any{value()} })
			_, err := compile(b).Thread(s, "t").Run(ctx, nil)
			return err
		},
	}
}

// nest wraps a value again and again in a list that holds it width times.
func nest(value any, width, depth int) any {
	for range depth {
		list := make([]any, width)
		for i := range list {
			list[i] = value
		}
		value = list
	}
	return value
}

func valueExcesses() (all []excess) {
	const tooLarge, tooDeep = "over 64 MiB", "nested over 500 deep"
	for _, kind := range []struct {
		name, says string
		value      func() any
	}{
		{"a terabyte of one text", tooLarge, func() any { return nest(strings.Repeat("x", mebibyte), 1024, 2) }},
		{"a terabyte of one blob", tooLarge, func() any { return nest(make([]byte, mebibyte), 1024, 2) }},
		{"a terabyte of raw JSON", tooLarge, func() any { return nest(json.RawMessage(`"`+strings.Repeat("x", mebibyte)+`"`), 1024, 2) }},
		{"2^100 numbers", tooLarge, func() any { return nest(1e15, 2, 100) }},
		{"lists 100,000 deep", tooDeep, func() any { return nest(1, 1, 100_000) }},
		{"a list that holds itself", tooDeep, func() any {
			list := make([]any, 2)
			list[0], list[1] = list, list
			return list
		}},
	} {
		for way, try := range ways(kind.value) {
			// Counting up to the limit in small numbers takes seconds.
			if kind.name != "2^100 numbers" || full && way == "plain field" {
				all = append(all, excess{kind.name + " as " + way, try, kind.says, 128})
			}
		}
	}
	return all
}

func withOptions(thread string, options fermata.Options) func(context.Context, store.Store) error {
	return func(ctx context.Context, s store.Store) error {
		_, err := newGate(func() {}).Thread(s, thread).With(options).Run(ctx, nil)
		return err
	}
}

func runExcesses() []excess {
	var recurse func(ctx context.Context, key string) (int, error)
	recurse = func(ctx context.Context, _ string) (int, error) { return fermata.Do(ctx, "again", recurse) }
	long := strings.Repeat("x", 8*mebibyte)
	return []excess{
		{"a loop with no end", func(ctx context.Context, s store.Store) error {
			b := fermata.NewBuilder[gate]("loop")
			b.Node("again", func(context.Context, *gate) error { return nil })
			b.Edge(fermata.Start, "again")
			b.Route("again", func(*gate) string { return "again" }, "again", fermata.End)
			_, err := compile(b).Thread(s, "t").Run(ctx, nil)
			return err
		}, fermata.ErrStepLimit.Error(), 128},
		{"Do with no end", inNode(func(ctx context.Context, _ *vessel) error {
			_, err := recurse(ctx, "")
			return err
		}), fermata.ErrTooDeep.Error(), 128},
		{"a graph that calls itself", func(ctx context.Context, s store.Store) (err error) {
			var graph *fermata.Graph[gate]
			graph, err = fermata.Workflow("self", func(ctx context.Context, _ *gate) error { return fermata.CallShared(ctx, graph) })
			if err == nil {
				_, err = graph.Thread(s, "t").Run(ctx, nil)
			}
			return err
		}, fermata.ErrTooDeep.Error(), 128},
		{"JSON input a million deep", func(ctx context.Context, s store.Store) error {
			deep := json.RawMessage(strings.Repeat("[", 1e6) + strings.Repeat("]", 1e6))
			_, err := newGate(func() {}).JSON().Thread(s, "t").Run(ctx, func(v *fermata.Values) { *v = fermata.Values{"by": deep} })
			return err
		}, "nested over 500 deep", 128},
		{"a long name of a call", inNode(func(ctx context.Context, _ *vessel) error {
			_, err := fermata.Do(ctx, long, recurse)
			return err
		}), "over 1024 bytes", 128},
		{"a long thread ID", withOptions(long, fermata.Options{}), "over 255 bytes", 128},
		{"a long run ID", withOptions("t", fermata.Options{RunID: long}), "255 bytes", 128},
		{"a long metadata key", withOptions("t", fermata.Options{Metadata: store.Metadata{long: []byte("1")}}), "over 255 bytes", 128},
		{"a long metadata value", withOptions("t", fermata.Options{Metadata: store.Metadata{"key": []byte(`"` + long + `"`)}}), "over 65536 bytes", 128},
	}
}

// endless repeats a text for ever.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func importExcesses() []excess {
	importing := func(start, repeated string) func(context.Context, store.Store) error {
		return func(ctx context.Context, s store.Store) error {
			const header = `{"fermata":1,"thread":"t","records":4000000}` + "\n"
			_, err := fermata.Import(ctx, s, io.MultiReader(strings.NewReader(header+start), &endless{text: repeated}))
			return err
		}
	}
	const tooLarge = "over 512 MiB"
	all := []excess{
		{"an import with a line that has no end", importing(`{"seq":1,"record":"`, strings.Repeat("x", mebibyte)), tooLarge, 1024},
		{"an import of a trillion records", func(ctx context.Context, s store.Store) error {
			_, err := fermata.Import(ctx, s, strings.NewReader(`{"fermata":1,"thread":"t","records":1000000000000}`))
			return err
		}, "4000000 records", 128},
		{"an import a million deep", importing(`{"seq":1,"record":`+strings.Repeat("[", 1e6), "\n"), "max depth", 128},
	}
	if full {
		all = append(all,
			excess{"an import of large records with no end", importing("", `{"seq":1,"record":"`+strings.Repeat("x", mebibyte)+"\"}\n"), tooLarge, 1024},
			excess{"an import of as many damaged records as may be", importing("", `{"seq":1,"record":1}`+"\n"), "out of sequence", 1024},
			excess{"an import of blank lines with no end", importing("", strings.Repeat(strings.Repeat(" ", 63)+"\n", 64)), tooLarge, 128})
	}
	return all
}

func TestLimitsRefuseUnderAMemoryCap(t *testing.T) {
	if t.Parallel(); !isolated() {
		output, err := again(t).CombinedOutput()
		relay(t, output, err)
		return
	}
	all := append(append(valueExcesses(), runExcesses()...), importExcesses()...)
	var slowest time.Duration
	for _, e := range all {
		s, began := memory.New(), time.Now()
		uncap := capMemory(e.name, e.mebibytes*mebibyte)
		err := e.try(t.Context(), s)
		uncap()
		slowest = max(slowest, time.Since(began))
		if err == nil || !strings.Contains(err.Error(), e.says) || len(err.Error()) > 4096 {
			t.Errorf("%s: got %.300v, want a short error that says %q", e.name, err, e.says)
		}
		if _, err := fermata.Inspect(s, "t").State(t.Context()); err != nil && !errors.Is(err, fermata.ErrNotFound) {
			t.Errorf("%s left the thread unreadable: %v", e.name, err)
		}
	}
	t.Logf("%d excesses refused, the slowest in %v", len(all), slowest.Round(time.Millisecond))
}

// capMemory ends the process if Go holds more than the cap, as a container with
// GOMEMLIMIT set would. A limit on address space would not suit the race detector.
func capMemory(name string, bytes int) (uncap func()) {
	debug.FreeOSMemory()
	debug.SetMemoryLimit(int64(bytes) * 3 / 4)
	check := func() {
		held := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		if metrics.Read(held); held[0].Value.Uint64()-held[1].Value.Uint64() > uint64(bytes) {
			stacks := make([]byte, 6000)
			fmt.Printf("%s took over %d MiB\n%s", name, bytes/mebibyte, stacks[:runtime.Stack(stacks, true)])
			os.Exit(1)
		}
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for !closed(stop) {
			check()
			time.Sleep(2 * time.Millisecond)
		}
		check()
	}()
	return func() {
		close(stop)
		<-stopped
	}
}
