package native_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// nested runs a node three graphs down.
func nested(node func(context.Context, *counter) error) *fermata.Graph[counter] {
	graph := must(fermata.Workflow("inner", node))
	for _, name := range []string{"middle", "outer"} {
		b := fermata.NewBuilder[counter](name)
		b.Subgraph("down", graph)
		b.Edge(fermata.Start, "down")
		graph = must(b.Compile())
	}
	return graph
}

func TestAFailureIsCountedOnceWhereItBegan(t *testing.T) {
	s := memory.New()
	_, _ = nested(func(ctx context.Context, _ *counter) error {
		_, _ = fermata.Do(ctx, "lookup", func(context.Context, string) (int, error) { return 0, errors.New("no such row") })
		return errors.New("out of stock")
	}).Thread(s, "t").Run(t.Context(), nil)

	page := must(native.Trace(t.Context(), fermata.Inspect(s, "t"), native.TraceQuery{}))
	var began []string
	for _, action := range page.Actions {
		if !action.PassedOn {
			began = append(began, action.Name)
		}
	}
	if fmt.Sprint(began) != "[lookup inner]" || page.Runs[0].Failed != 2 {
		t.Errorf("failures began in %v, and %d are counted", began, page.Runs[0].Failed)
	}
}

func dereference(_ context.Context, c *counter) error {
	var missing map[int]*counter
	c.N = missing[0].N
	return nil
}

func TestAPanicHasItsPlaceOnlyOnRequest(t *testing.T) {
	s := memory.New()
	_, _ = nested(dereference).Thread(s, "t").Run(t.Context(), nil)
	first := func(q native.TraceQuery) *wire.Source {
		return must(native.Trace(t.Context(), fermata.Inspect(s, "t"), q)).Actions[0].Panic
	}
	if at := first(native.TraceQuery{Sources: true}); at == nil || at.File != "native_test.go" || at.Function != "native_test.dereference" {
		t.Errorf("the panic was at %+v", at)
	}
	if at := first(native.TraceQuery{}); at != nil {
		t.Errorf("the place %+v was given unasked", at)
	}
}

func TestAnAnswerToAQuestionThatHasChangedIsVoid(t *testing.T) {
	s, price := memory.New(), 10
	thread := nested(func(ctx context.Context, _ *counter) error {
		if _, err := fermata.AskWith(ctx, price, fermata.AskOptions[bool]{Bind: true}); err != nil {
			return err
		}
		_, err := fermata.Ask[bool](ctx, "Send a receipt?")
		return err
	}).Thread(s, "t")
	ids := []string{must(thread.Run(t.Context(), nil)).Interrupts[0].ID}
	price = 900
	for i := range 2 {
		ids = append(ids, must(thread.Resume(t.Context(), fermata.Answers{ids[i]: true})).Interrupts[0].ID)
	}

	got := must(native.Answers(t.Context(), fermata.Inspect(s, "t"), native.AnswerQuery{})).Answers
	if len(got) != 2 || got[1].ID != ids[0] || string(got[1].Question) != "10" || got[1].Next != ids[1] || !got[1].Void {
		t.Fatalf("decisions: %s", wire.Raw(got))
	}
	if got[0].Next != ids[2] || got[0].Void {
		t.Errorf("the decision that counted: %s", wire.Raw(got[0]))
	}
}

func TestThreadsAreFoundByNameWithinTheFilter(t *testing.T) {
	s := memory.New()
	label := func(id, labels string) {
		var metadata store.Metadata
		must(0, json.Unmarshal([]byte(labels), &metadata))
		must(0, s.Annotate(t.Context(), id, metadata))
	}
	label("old", `{"owner":"ann","title":"Refund"}`)
	label("theirs", `{"owner":"bo","title":"Refund"}`)
	for i := range 5100 {
		label(fmt.Sprint("n", i), `{"owner":"ann"}`)
	}
	label("new", `{"owner":"ann","name":"A late REFUND"}`)

	own := store.Filter{Metadata: store.Metadata{"owner": wire.Raw("ann")}}
	page := must(native.ThreadsNamed(t.Context(), s, own, "Refund"))
	if page.Total != 2 || page.Threads[0].ThreadID != "new" || page.Threads[1].ThreadID != "old" {
		t.Errorf("found %s", wire.Raw(page))
	}
}
