package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/fermata/fermata"
)

func Example() {
	dir, err := os.MkdirTemp("", "quickstart")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	for _, args := range [][]string{nil, {"yes"}, {"yes"}} {
		if err := run(context.Background(), filepath.Join(dir, "rollout.db"), args); err != nil {
			fmt.Println("nothing is open:", errors.Is(err, fermata.ErrNotOpen))
		}
	}
	// Output:
	// paused: "Ship v2.3?"
	// done: [built v2.3 shipped v2.3]
	// nothing is open: true
}
