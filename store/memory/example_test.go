package memory_test

import (
	"context"
	"fmt"

	"github.com/fermata/fermata/store/memory"
)

func ExampleNew() {
	threads := memory.New()

	_, err := threads.Get(context.Background(), "rollout-42")
	fmt.Println(err)
	// Output: thread "rollout-42": not found
}
