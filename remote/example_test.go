package remote_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

type Invoice struct {
	Amount int    `json:"amount"`
	Status string `json:"status"`
}

// serveBilling starts the server that the examples call.
func serveBilling() (url string, stop func()) {
	billing, err := fermata.Workflow("billing", func(ctx context.Context, s *Invoice) (err error) {
		s.Status, err = fermata.Ask[string](ctx, fmt.Sprintf("Charge %d?", s.Amount))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	s, err := server.New(context.Background(), server.Config{
		Graphs: []fermata.AnyGraph{billing}, Store: memory.New(), APIKeys: []string{"secret"},
	})
	if err != nil {
		log.Fatal(err)
	}
	web := httptest.NewServer(s)
	return web.URL, func() {
		_ = s.Shutdown(context.Background())
		web.Close()
	}
}

func ExampleNewGraph() {
	ctx := context.Background()
	url, stop := serveBilling()
	defer stop()

	client, err := remote.NewClient(remote.Config{URL: url, APIKey: "secret"})
	if err != nil {
		panic(err)
	}
	billing, err := remote.NewGraph[Invoice](client, remote.GraphConfig{Assistant: "billing"})
	if err != nil {
		panic(err)
	}
	b := fermata.NewBuilder[Invoice]("checkout")
	b.Subgraph("pay", billing)
	b.Edge(fermata.Start, "pay")
	checkout, err := b.Compile()
	if err != nil {
		panic(err)
	}

	thread := checkout.Thread(memory.New(), "order-7")
	res, err := thread.Run(ctx, func(s *Invoice) { s.Amount = 40 })
	if err != nil {
		panic(err)
	}
	fmt.Println(res.Interrupts[0].Path, "asks", string(res.Interrupts[0].Question))
	res, err = thread.Resume(ctx, fermata.Answers{res.Interrupts[0].ID: "paid"})
	fmt.Println(res.State.Status, err)
	// Output:
	// pay/billing asks "Charge 40?"
	// paid <nil>
}

func ExampleClient() {
	ctx := context.Background()
	url, stop := serveBilling()
	defer stop()
	client, err := remote.NewClient(remote.Config{URL: url, APIKey: "secret"})
	if err != nil {
		panic(err)
	}

	paused, err := client.Wait(ctx, remote.RunRequest{
		Assistant: "billing", Thread: "order-7", Input: fermata.Values{"amount": []byte("40")},
	})
	if err != nil {
		panic(err)
	}
	for event, err := range client.Stream(ctx, remote.RunRequest{
		Assistant: "billing", Thread: "order-7", Modes: []remote.Mode{remote.ModeUpdates},
		Answers: fermata.Answers{paused.Interrupts[0].ID: "paid"},
	}) {
		if err != nil {
			panic(err)
		}
		if event.Name == "updates" {
			fmt.Println(string(event.Data))
		}
	}
	// Output: {"billing":{"status":"paid"}}
}
