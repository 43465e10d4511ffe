// Command order takes four orders through four simulated days. Each reserves stock and
// waits for its payment. One was paid before it began, one is paid after a reminder and
// needs finance to agree, one is never paid, and one is cancelled.
//
// It moves a clock by hand and wakes the threads itself. A service would leave that to
// package runner, or to a server, as this does:
//
//	go run ./examples/order serve
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/cli"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func main() {
	ctx, db, clock := context.Background(), memory.New(), fermatatest.NewClock(time.Now())
	shop, err := openShop(ctx, os.Stdout)
	check(err)
	graph, err := shop.graph()
	check(err)
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		cli.Main(cli.Config{Name: "order", Graphs: []fermata.AnyGraph{graph}})
	}
	graph = graph.With(fermata.Options{Clock: clock})

	pay := func(id, receipt string) {
		err := Paid.Send(ctx, graph.Thread(db, id), Payment{Receipt: receipt}, fermata.SendOptions{Key: receipt})
		check(err)
	}
	endOfDay := func() {
		clock.Advance(24 * time.Hour)
		check(wakeDue(ctx, graph, db, clock.Now()))
	}

	fmt.Println("Day 1: four orders. The payment for the first came before it, and twice.")
	pay("early", "r-1")
	pay("early", "r-1")
	for _, order := range []Order{{ID: "early", Cents: 2500}, {ID: "large", Cents: 900_000}, {ID: "unpaid", Cents: 2500}, {ID: "cancelled", Cents: 2500}} {
		_, err := graph.Thread(db, order.ID).Run(ctx, func(o *Order) { *o = order })
		check(err)
	}
	endOfDay()

	fmt.Println("Day 2: a customer cancels, and the others are reminded.")
	check(graph.Thread(db, "cancelled").Cancel(ctx, "changed my mind"))
	endOfDay()

	fmt.Println("Day 3: the large order is paid, and time runs out for the other.")
	pay("large", "r-2")
	endOfDay()

	fmt.Println("Day 4: finance goes through its inbox.")
	for info, err := range fermata.Threads(ctx, db, store.Filter{Asking: true}) {
		check(err)
		question := info.Interrupts[0]
		fmt.Printf("  %s yes\n", question.Question)
		check(graph.Thread(db, info.ID).With(fermata.Options{By: "finance"}).Accept(ctx, fermata.Answers{question.ID: true}))
	}
	endOfDay()

	left, err := shop.inStock(ctx)
	check(err)
	fmt.Println(left, "of 10 are left in stock.")
}

// wakeDue delivers all that is due: signals, answers, timers and cancellations.
func wakeDue(ctx context.Context, graph *fermata.Graph[Order], db store.Store, now time.Time) error {
	var due []string
	for info, err := range fermata.Threads(ctx, db, store.Filter{DueBy: now}) {
		if err != nil {
			return err
		}
		due = append(due, info.ID)
	}
	for _, id := range slices.Sorted(slices.Values(due)) {
		if _, err := graph.Thread(db, id).Wake(ctx); err != nil {
			return err
		}
	}
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
