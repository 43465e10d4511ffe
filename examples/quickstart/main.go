// Command quickstart pauses for an approval in one process and finishes in another.
//
//	go run ./examples/quickstart        # asks, and exits
//	go run ./examples/quickstart yes    # answers, and ships
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/sqlite"
)

type Rollout struct {
	Version string               `json:"version"` // a plain field: one writer a step
	Notes   fermata.List[string] `json:"notes"`   // appends merge
}

func build(_ context.Context, s *Rollout) error {
	s.Notes.Append("built " + s.Version)
	return nil
}

func ship(ctx context.Context, s *Rollout) error {
	approved, err := fermata.Ask[bool](ctx, "Ship "+s.Version+"?")
	if err != nil || !approved {
		return err // a pause is returned like any error
	}
	receipt, err := fermata.Do(ctx, "deploy", func(_ context.Context, key string) (string, error) {
		return deploy(s.Version, key) // recorded; key is the same on every attempt
	})
	s.Notes.Append(receipt)
	return err
}

// deploy stands for a call to a system that takes an idempotency key.
func deploy(version, _ string) (receipt string, err error) { return "shipped " + version, nil }

func main() {
	if err := run(context.Background(), "rollout.db", os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path string, args []string) error {
	b := fermata.NewBuilder[Rollout]("rollout")
	b.Node("build", build)
	b.Node("ship", ship)
	b.Edge(fermata.Start, "build")
	b.Edge("build", "ship")
	graph, err := b.Compile()
	if err != nil {
		return err
	}

	db, err := sqlite.Open(ctx, path, sqlite.Config{Keys: os.Getenv("FERMATA_KEYS")})
	if err != nil {
		return err
	}
	defer db.Close()
	thread := graph.Thread(db, "rollout-42")

	if len(args) == 0 {
		res, err := thread.Run(ctx, func(s *Rollout) { s.Version = "v2.3" })
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n", res.Status, res.Interrupts[0].Question)
		return nil
	}

	res, err := thread.State(ctx)
	if err != nil {
		return err
	}
	answers := fermata.Answers{}
	for _, question := range res.Interrupts {
		answers[question.ID] = strings.EqualFold(args[0], "yes")
	}
	if res, err = thread.Resume(ctx, answers); err != nil {
		return err
	}
	fmt.Printf("%s: %v\n", res.Status, res.State.Notes)
	return nil
}
