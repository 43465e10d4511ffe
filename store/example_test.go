package store_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func Example() {
	ctx, threads := context.Background(), memory.New()

	if err := threads.Annotate(ctx, "rollout-42", store.Metadata{"team": []byte(`"ops"`)}); err != nil {
		log.Fatal(err)
	}
	page, err := threads.List(ctx, store.Filter{
		Metadata: store.Metadata{"team": []byte(`"ops"`)},
		Order:    store.ByUpdated,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(page.Threads[0].ID)
	// Output: rollout-42
}
