package runner_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/runner"
	"github.com/fermata/fermata/store/memory"
)

type Order struct {
	Item    string `json:"item"`
	Shipped bool   `json:"shipped"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, db := context.Background(), memory.New()
	graph, err := fermata.Workflow("order", func(_ context.Context, s *Order) error {
		s.Shipped = true
		return nil
	})
	check(err)

	r, err := runner.New(ctx, runner.Config{Store: db, Graphs: []fermata.AnyGraph{graph}})
	check(err)
	check(r.Start())
	defer r.Shutdown(ctx) //nolint:errcheck // it fails only if ctx ends

	run, err := r.Submit(ctx, runner.Request{
		Graph: "order", Thread: "order-7", Key: "checkout-1234",
		Command: runner.Input(map[string]any{"item": "tea"}),
	})
	check(err)
	run, err = r.Wait(ctx, run.ID)
	check(err)

	order, err := graph.Thread(db, run.Thread).State(ctx)
	check(err)
	fmt.Printf("%s %+v\n", run.Status, order.State)
	// Output: succeeded {Item:tea Shipped:true}
}

func ExampleKeyLimit() {
	ctx := context.Background()
	graph, err := fermata.Workflow("order", func(context.Context, *Order) error { return nil })
	check(err)
	r, err := runner.New(ctx, runner.Config{Store: memory.New(), Graphs: []fermata.AnyGraph{graph}})
	check(err)
	defer r.Shutdown(ctx) //nolint:errcheck // it fails only if ctx ends

	run, err := r.Submit(ctx, runner.Request{
		Graph: "order", Thread: "order-8", Delay: time.Minute,
		Caller: "acme", KeyLimit: runner.KeyLimit{Key: "warehouse-oslo", Running: 5},
	})
	check(err)
	fmt.Println(run.Status)
	// Output: pending
}
