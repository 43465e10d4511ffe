package fermatatest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
)

type Order struct {
	Amount  int    `json:"amount"`
	Receipt string `json:"receipt"`
}

// checkout asks, then charges a bank that honours idempotency keys.
func checkout(charges map[string]int) *fermata.Graph[Order] {
	b := fermata.NewBuilder[Order]("checkout")
	b.Node("price", func(_ context.Context, o *Order) error {
		o.Amount += 5
		return nil
	})
	b.Node("pay", func(ctx context.Context, o *Order) error {
		ok, err := fermata.Ask[bool](ctx, "Pay?")
		if err != nil || !ok {
			return err
		}
		o.Receipt, err = fermata.Do(ctx, "charge", func(_ context.Context, key string) (string, error) {
			charges[key] = o.Amount
			return "paid", nil
		})
		return err
	})
	b.Edge(fermata.Start, "price")
	b.Edge("price", "pay")
	graph, err := b.Compile()
	if err != nil {
		log.Fatal(err)
	}
	return graph
}

func Example() {
	ctx, charges := context.Background(), map[string]int{}
	h := fermatatest.New(checkout(charges))
	h.CrashAt(fermatatest.Point{Name: "pay.charge", After: true})

	if _, err := h.Run(ctx, func(o *Order) { o.Amount = 20 }); err != nil {
		log.Fatal(err)
	}
	_, err := h.Answer(ctx, true)
	fmt.Println("crashed:", errors.Is(err, fermatatest.ErrCrashed))

	result, _ := h.Continue(ctx)
	fmt.Println(result.State.Receipt, "after", h.Entries("pay.charge"), "tries with", len(charges), "key")
	// Output:
	// crashed: true
	// paid after 2 tries with 1 key
}

func ExampleHarness_RunNode() {
	h := fermatatest.New(checkout(nil))
	result, _ := h.RunNode(context.Background(), "price", func(o *Order) { o.Amount = 20 })
	fmt.Println(result.State.Amount, result.Next, h.Entries("pay"))
	// Output: 25 [pay] 0
}

func ExampleHarness_FailAt() {
	ctx := context.Background()
	h := fermatatest.New(checkout(map[string]int{}))
	h.FailAt(fermatatest.Point{Name: "pay.charge"}, errors.New("the bank is down"))

	if _, err := h.Run(ctx, nil); err != nil {
		log.Fatal(err)
	}
	_, err := h.Answer(ctx, true)
	fmt.Println(err)
	result, _ := h.Continue(ctx)
	fmt.Println(result.State.Receipt)
	// Output:
	// thread "test": node "pay": the bank is down
	// paid
}
