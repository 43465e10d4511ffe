package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/store/memory"
)

func TestInvoiceDoesWhatItDid(t *testing.T) {
	graph, err := fermata.Workflow("invoice", bill)
	if err != nil {
		t.Fatal(err)
	}
	fermatatest.Playback(t, graph, "testdata/inv-1.jsonl")
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// This is what that test would say of a change that adds a fee.
func Example_fee() {
	ctx, recorded := context.Background(), memory.New()
	export := must(os.Open("testdata/inv-1.jsonl"))
	defer export.Close()
	must(fermata.Import(ctx, recorded, export))
	withFee := must(fermata.Workflow("invoice", func(ctx context.Context, s *Invoice) error {
		s.Cents += 50
		return bill(ctx, s)
	}))
	fmt.Println(must(withFee.Thread(recorded, "inv-1").Playback(ctx, fermata.PlaybackOptions{})).Difference)
	// Output:
	// node "invoice": do "charge": its input has changed
	//   at "cents"
	//   - 4200
	//   + 4250
}
