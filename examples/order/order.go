package main

import (
	"context"
	"fmt"
	"time"

	"github.com/fermata/fermata"
)

// Order is the state of one order's thread.
type Order struct {
	ID      string `json:"id"`
	Cents   int    `json:"cents"`
	Receipt string `json:"receipt"`
	Outcome string `json:"outcome"`
}

// Payment is what the payment provider's webhook reports.
type Payment struct {
	Receipt string `json:"receipt"`
}

// Paid carries payments to an order, whether or not it is waiting yet.
var Paid = fermata.NewTopic[Payment]("paid")

// reviewAbove is the price, in cents, above which finance must agree.
const reviewAbove = 100_000

func (s *shop) graph() (*fermata.Graph[Order], error) {
	b := fermata.NewBuilder[Order]("order")
	b.Node("reserve", s.reserve)
	b.Node("collect", s.collect)
	b.Node("review", review)
	b.Node("ship", s.ship)
	b.Node("release", s.release)

	b.Edge(fermata.Start, "reserve")
	b.Edge("reserve", "collect")
	b.Route("collect", func(o *Order) string {
		switch {
		case o.Receipt == "":
			return "release"
		case o.Cents > reviewAbove:
			return "review"
		}
		return "ship"
	}, "release", "review", "ship")
	b.Targets("review", "ship", "release")
	b.Edge("ship", fermata.End)
	b.Edge("release", fermata.End)

	b.Topics(Paid)
	b.OnCancel("release")
	return b.Compile()
}

func (s *shop) reserve(ctx context.Context, o *Order) error {
	_, err := fermata.Do(ctx, "reserve", func(ctx context.Context, key string) (bool, error) {
		return true, s.once(ctx, key, `INSERT INTO stock (order_id, change) VALUES (?, -1)`, o.ID)
	})
	return err
}

// collect waits three days for the payment, with a reminder after two.
func (s *shop) collect(ctx context.Context, o *Order) error {
	var payment Payment
	won, err := fermata.First(ctx, Paid.Into(&payment), fermata.After(48*time.Hour))
	if err != nil {
		return err // paused
	}
	if won == 1 {
		if err := s.tell(ctx, o, "please pay by tomorrow"); err != nil {
			return err
		}
		if _, err := fermata.First(ctx, Paid.Into(&payment), fermata.After(24*time.Hour)); err != nil {
			return err
		}
	}
	o.Receipt = payment.Receipt
	return nil
}

func review(ctx context.Context, o *Order) error {
	question := fmt.Sprintf("Ship %s for %d cents?", o.ID, o.Cents)
	approved, err := fermata.AskWith(ctx, question, fermata.AskOptions[bool]{Audience: []string{"finance"}})
	switch {
	case err != nil:
		return err
	case approved:
		return fermata.Goto(ctx, "ship")
	}
	return fermata.Goto(ctx, "release")
}

func (s *shop) ship(ctx context.Context, o *Order) error {
	o.Outcome = "shipped"
	return s.tell(ctx, o, "your parcel is on its way")
}

// release gives back what the table says the order holds, and not what the state says:
// a cancellation can come after the reservation was made and before it was recorded.
func (s *shop) release(ctx context.Context, o *Order) error {
	_, err := fermata.Do(ctx, "release", func(ctx context.Context, key string) (bool, error) {
		return true, s.once(ctx, key, `INSERT INTO stock SELECT ?1, -coalesce(sum(change), 0) FROM stock WHERE order_id = ?1`, o.ID)
	})
	if err != nil {
		return err
	}
	o.Outcome = "released"
	return s.tell(ctx, o, "your order is closed")
}
