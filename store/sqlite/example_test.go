package sqlite_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/fermata/fermata/store/sqlite"
)

func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	threads, err := sqlite.Open(ctx, filepath.Join(dir, "fermata.db"), sqlite.Config{})
	if err != nil {
		panic(err)
	}
	defer threads.Close()

	_, err = threads.Get(ctx, "rollout-42")
	fmt.Println(err)
	// Output: thread "rollout-42": not found
}
