package fermata_test

import (
	"context"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func TestErrorsNameTheThreadOnce(t *testing.T) {
	s := memory.New()
	thread := workflow(t, "w", logs("a")).Thread(s, "t")
	equal(t, errOf(thread.State(t.Context())).Error(), `thread "t": not found`)

	ok(s.Acquire(t.Context(), store.Lease{Thread: "t", Token: "other", TTL: time.Hour}))(t)
	err := errOf(thread.Run(t.Context(), nil))
	wantIs(t, err, fermata.ErrBusy, fermata.ErrRefused)
	equal(t, err.Error(), `thread "t": thread is busy with another run; `+
		"Options.Wait waits for that to end or, if its process has died, for its lease to expire")
}

func TestLeaseTTLWithNoUnitIsRefused(t *testing.T) {
	err := errOf(inMemory(workflow(t, "w", logs("a"))).With(fermata.Options{LeaseTTL: 15}).Run(t.Context(), nil))
	wantIs(t, err, fermata.ErrMisuse, fermata.ErrRefused)
}

func TestEndsWrittenAsTextPointToTheConstants(t *testing.T) {
	b := fermata.NewBuilder[job]("g")
	b.Node("a", logs("a"))
	b.Edge("START", "a")
	wantText(t, errOf(b.Compile()), `no node "START"`, "fermata.Start")
}

func TestInvalidAnswerNamesThePlace(t *testing.T) {
	type basket struct {
		Items []struct {
			Count int `json:"count"`
		} `json:"items"`
	}
	thread := inMemory(workflow(t, "w", func(ctx context.Context, _ *job) error {
		return errOf(fermata.Ask[basket](ctx, "What?"))
	}))
	paused := ok(thread.Run(t.Context(), nil))(t)
	err := errOf(thread.Resume(t.Context(), answer(t, paused, map[string]any{"items": []any{map[string]any{"count": "x"}}})))
	wantText(t, err, `the question: at .items[].count: x has type "string", want "integer"`)
	wantText(t, errOf(thread.Resume(t.Context(), answer(t, paused, true))), `the question: true has type "boolean"`)
}
