// Command payment is a workflow written as one function. The function is entered
// three times for one order, and the card is charged once.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

// Customer is the workflow's input and output. Orders is kept from run to run.
type Customer struct {
	Cents    int              `json:"cents"`
	Tracking string           `json:"tracking"`
	Orders   fermata.Sum[int] `json:"orders"`
}

// shop stands for the systems outside the workflow.
type shop struct {
	charges     int
	courierIsUp bool
}

func (s *shop) charge(cents int, idempotencyKey string) (receipt string, err error) {
	s.charges++
	fmt.Printf("charging %d cents with a key of %d digits\n", cents, len(idempotencyKey))
	return "receipt-1", nil
}

func (s *shop) checkout(ctx context.Context, c *Customer) error {
	receipt, err := fermata.Do(ctx, "charge", func(_ context.Context, key string) (string, error) {
		return s.charge(c.Cents, key)
	})
	if err != nil {
		return err
	}
	address, err := fermata.Ask[string](ctx, "Where should it go?")
	if err != nil {
		return err
	}
	parcel := fermata.Go(ctx, "ship", func(context.Context, string) (string, error) {
		if !s.courierIsUp {
			return "", errors.New("the courier is down")
		}
		return "parcel to " + address, nil
	})
	email := fermata.Go(ctx, "email", func(context.Context, string) (string, error) {
		fmt.Println("emailing", receipt)
		return "sent", nil
	})
	results, err := fermata.WaitAll(parcel, email)
	if err != nil {
		return err
	}
	c.Tracking = results[0]
	c.Orders.Add(1)
	return nil
}

func main() {
	var s shop
	graph, err := fermata.Workflow("checkout", s.checkout)
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	thread := graph.Thread(memory.New(), "customer-9")
	res, err := thread.Run(ctx, func(c *Customer) { c.Cents = 4200 })
	if err != nil {
		log.Fatal(err)
	}

	_, err = thread.Resume(ctx, fermata.Answers{res.Interrupts[0].ID: "Oslo"})
	fmt.Println(err)

	s.courierIsUp = true
	if res, err = thread.Continue(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s; %d order, %d charge\n", res.State.Tracking, res.State.Orders.Value(), s.charges)

	for action, err := range thread.Trace(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		if action.Name == "charge" {
			fmt.Println(action.Name, action.Outcome)
		}
	}
}
