package main

import (
	"context"
	"fmt"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/store/memory"
)

// Packing and sending need not wait for the invoice, which takes a day.
func Example_branchThatDoesNotWait() {
	says := func(text string) func(context.Context, *Order) error {
		return func(context.Context, *Order) error {
			fmt.Println(text)
			return nil
		}
	}
	pack, send, archive := says("packed"), says("sent"), says("archived")
	invoice := func(ctx context.Context, _ *Order) error { return fermata.Sleep(ctx, 24*time.Hour) }

	inner := fermata.NewBuilder[Order]("delivery")
	inner.Node("pack", pack)
	inner.Node("send", send)
	inner.Edge(fermata.Start, "pack")
	inner.Edge("pack", "send")
	inner.Edge("send", fermata.End)
	delivery, err := inner.Compile()
	check(err)

	b := fermata.NewBuilder[Order]("order")
	b.Subgraph("delivery", delivery)
	b.Node("invoice", invoice)
	b.Node("archive", archive)
	b.Edge(fermata.Start, "delivery")
	b.Edge(fermata.Start, "invoice")
	b.Join([]string{"delivery", "invoice"}, "archive")

	b.Edge("archive", fermata.End)
	graph, err := b.Compile()
	check(err)
	ctx, h := context.Background(), fermatatest.New(graph)
	_, err = h.Run(ctx, nil)
	check(err)
	fmt.Println("a day passes")
	_, err = h.Advance(ctx, 24*time.Hour)
	check(err)
	// Output:
	// packed
	// sent
	// a day passes
	// archived
}

// An order starts a survey on a thread of its own, and hears how that ended.
func Example_child() {
	survey, err := fermata.Workflow("survey", func(ctx context.Context, _ *Order) error {
		if err := fermata.Sleep(ctx, 7*24*time.Hour); err != nil {
			return err // paused
		}
		fmt.Println("How was it?")
		return nil
	})
	check(err)
	ended := fermata.NewTopic[fermata.ChildEnd]("ended")
	order, err := fermata.Workflow("order", func(ctx context.Context, o *Order) error {
		_, err := fermata.Spawn(ctx, survey, func(child *Order) { child.ID = o.ID }, fermata.SpawnOptions{Topic: ended})
		if err != nil {
			return err
		}
		end, err := ended.Receive(ctx)
		o.Outcome = "survey " + string(end.Status)
		return err
	})
	check(err)

	ctx, db, clock := context.Background(), memory.New(), fermatatest.NewClock(time.Now())
	timed := fermata.Options{Clock: clock}
	parent := order.Thread(db, "order-7").With(timed)
	_, err = parent.Run(ctx, nil)
	check(err)
	for range 2 { // the child is the only thread that is due: first to start, and then after its sleep
		check(wakeDue(ctx, survey.With(timed), db, clock.Now()))
		clock.Advance(7 * 24 * time.Hour)
	}
	res, err := parent.Wake(ctx)
	fmt.Println(res.State.Outcome, err)
	// Output:
	// How was it?
	// survey done <nil>
}
