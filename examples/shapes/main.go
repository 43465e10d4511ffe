// Shapes has three tool calls of one reply wait for a person at once. Each run is
// a new process, and the answers can come in any order:
//
//	go run ./examples/shapes
//	go run ./examples/shapes ID red
//
// The agent, with its scripted model, is in internal/demo/shapes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/internal/demo/shapes"
	"github.com/fermata/fermata/internal/storeurl"
)

func main() {
	log.SetFlags(0)
	address := flag.String("store", "sqlite:shapes.db", storeurl.Usage)
	flag.Parse()
	if flag.NArg() != 0 && flag.NArg() != 2 {
		log.Fatal("usage: shapes [-store URL] [ID COLOUR]")
	}
	if err := run(context.Background(), *address, flag.Arg(0), flag.Arg(1)); err != nil {
		log.Fatal("shapes: ", err)
	}
}

func run(ctx context.Context, address, id, colour string) error {
	graph, err := shapes.New(func(event string) { fmt.Println("·", event) })
	if err != nil {
		return err
	}
	store, err := storeurl.Open(ctx, address, storeurl.Config{MustExist: id != ""})
	if err != nil {
		return err
	}
	defer store.Close()
	thread := graph.Thread(store, "shapes")

	fmt.Println("Model: scripted.")
	var res fermata.Snapshot[agent.State]
	if id != "" {
		res, err = thread.Resume(ctx, fermata.Answers{id: colour})
	} else if res, err = thread.Run(ctx, agent.Say("Create three shapes.")); errors.Is(err, fermata.ErrUnfinished) {
		res, err = thread.Continue(ctx)
	}
	if err != nil {
		return err
	}
	for _, open := range res.Interrupts {
		fmt.Printf("%s %s\n", open.ID, open.Question)
	}
	if res.Status == fermata.StatusDone {
		fmt.Printf("%q\n", res.State.Messages.Last().Text)
	} else {
		fmt.Println("To answer one, run this again with its ID and a colour.")
	}
	return nil
}
