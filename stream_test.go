package fermata_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

func eventsOf[E fermata.Event](events []fermata.Event) (matching []E) {
	for _, event := range events {
		if e, is := event.(E); is {
			matching = append(matching, e)
		}
	}
	return matching
}

func describe(event fermata.Event) string {
	switch e := event.(type) {
	case fermata.TaskStartEvent:
		return fmt.Sprint("start ", e.Task.Path)
	case fermata.CustomEvent:
		return fmt.Sprint("custom ", e.Task.Path, " ", e.Value)
	case fermata.UpdateEvent:
		return fmt.Sprintf("update %s %s", e.Task.Path, e.Writes[0].Value)
	case fermata.TaskEndEvent:
		return fmt.Sprint("end ", e.Task.Path, " ", e.Outcome)
	case fermata.CheckpointEvent:
		return fmt.Sprintf("checkpoint %s%s", e.Checkpoint.Path, e.Checkpoint.Next)
	case fermata.StateEvent[job]:
		return fmt.Sprint("state ", e.State.Log)
	case fermata.ResultEvent[job]:
		return fmt.Sprint("result ", e.Status)
	default:
		return fmt.Sprintf("%T", e)
	}
}

func TestEventsComeInOrderFromEveryDepth(t *testing.T) {
	graph := around(t, "outer", logs("first"), workflow(t, "inner", func(ctx context.Context, s *job) error {
		fermata.Emit(ctx, 42)
		return logs("inner")(ctx, s)
	}))
	want := []string{
		"checkpoint [first]", "state [in]",
		"start first", `update first ["first"]`, "end first done", "checkpoint [inner]", "state [in first]",
		"start inner", "checkpoint inner[inner]",
		"start inner/inner", "custom inner/inner 42", `update inner/inner ["inner"]`, "end inner/inner done", "checkpoint inner[]",
		`update inner ["inner"]`, "end inner done", "checkpoint []", "state [in first inner]", "result done",
	}
	equal(t, each(collect(t, inMemory(graph).Stream().Run(t.Context(), note("in"))), describe), want)
	equal(t, each(collect(t, graph.Stream(t.Context(), note("in"))), describe), want)
}

func TestAStreamEndsWithItsResultAndThenItsError(t *testing.T) {
	thread := inMemory(workflow(t, "g", func(context.Context, *job) error { return errBoom }))
	last := func() (lines []string) {
		for event, err := range thread.Stream().Run(t.Context(), nil) {
			lines = append(lines, fmt.Sprint(describe(event), ": ", err != nil))
		}
		return lines[max(len(lines)-2, 0):]
	}
	equal(t, last(), []string{"result failed: false", "<nil>: true"})
	equal(t, last(), []string{"<nil>: true"}) // refused
}

func TestLeavingTheLoopCancelsTheRunAndFreesTheThread(t *testing.T) {
	thread := inMemory(loop(t, 5000, nothing))
	for event := range thread.Stream().Run(t.Context(), nil) {
		if e, is := event.(fermata.StateEvent[job]); is && e.State.Level == 3 {
			break
		}
	}
	res := ok(thread.State(t.Context()))(t)
	if res.Status != fermata.StatusStopped || res.State.Level < 3 || res.State.Level > 4 {
		t.Fatalf("the thread is %s at %d", res.Status, res.State.Level)
	}
	equal(t, ok(thread.Continue(t.Context()))(t).State.Level, 5000)
}

func TestInSyncModeAnUpdateIsDurableBeforeItsEvent(t *testing.T) {
	thread := fanOut(t, 20, func(_ context.Context, s *job, _ int) error { s.Total.Add(1); return nil }).
		Thread(memory.New(), "t").With(fermata.Options{Durability: fermata.Sync})
	updates := 0
	for event, err := range thread.Stream().Run(t.Context(), nil) {
		must(t, err)
		if _, is := event.(fermata.UpdateEvent); is {
			updates++
			if durable := ok(thread.State(t.Context()))(t).State.Total.Value(); durable < updates {
				t.Fatalf("update %d came with %d durable", updates, durable)
			}
		}
	}
	equal(t, updates, 20)
}
