package main

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
)

func Example() {
	main()
	// Output:
	// Day 1: four orders. The payment for the first came before it, and twice.
	//   to early: your parcel is on its way
	// Day 2: a customer cancels, and the others are reminded.
	//   to cancelled: your order is closed
	//   to large: please pay by tomorrow
	//   to unpaid: please pay by tomorrow
	// Day 3: the large order is paid, and time runs out for the other.
	//   to unpaid: your order is closed
	// Day 4: finance goes through its inbox.
	//   "Ship large for 900000 cents?" yes
	//   to large: your parcel is on its way
	// 8 of 10 are left in stock.
}

// newOrder returns a harness for an order, and a check of how many items the shop has left.
func newOrder(t *testing.T) (*fermatatest.Harness[Order], func(want int)) {
	shop, err := openShop(t.Context(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = shop.db.Close() })
	graph, err := shop.graph()
	if err != nil {
		t.Fatal(err)
	}
	return fermatatest.New(graph), func(want int) {
		t.Helper()
		if got, err := shop.inStock(t.Context()); err != nil || got != want {
			t.Errorf("%d are in stock, want %d (%v)", got, want, err)
		}
	}
}

func costing(cents int) func(*Order) { return func(o *Order) { o.ID, o.Cents = "a", cents } }

func TestAnUnpaidOrderIsReleasedAfterThreeDays(t *testing.T) {
	h, wantStock := newOrder(t)
	ctx := t.Context()
	res, err := h.Run(ctx, costing(2500))
	if err != nil || len(res.Waits) != 1 || len(res.Interrupts) > 0 {
		t.Fatalf("got %+v, %v", res, err)
	}
	wantStock(9)
	for range 3 {
		res, err = h.Advance(ctx, 24*time.Hour) // moves the clock, and wakes the thread
	}
	if err != nil || res.State.Outcome != "released" {
		t.Errorf("got %+v, %v", res.State, err)
	}
	wantStock(10)
}

func TestAnOrderThatFinanceRefusesIsReleased(t *testing.T) {
	h, wantStock := newOrder(t)
	_, err := h.Run(t.Context(), costing(reviewAbove+1))
	err = errors.Join(err, Paid.Send(t.Context(), h, Payment{Receipt: "r"}, fermata.SendOptions{}))
	if _, woken := h.Wake(t.Context()); err != nil || woken != nil {
		t.Fatal(err, woken)
	}
	if res, err := h.Answer(t.Context(), false); err != nil || res.State.Outcome != "released" {
		t.Errorf("got %+v, %v", res.State, err)
	}
	wantStock(10)
}

// crashedAfterReserving dies when the shop's table has the reservation and the thread does not.
func crashedAfterReserving(t *testing.T) (*fermatatest.Harness[Order], func(want int)) {
	h, wantStock := newOrder(t)
	h.CrashAt(fermatatest.Point{Name: "reserve.reserve", After: true})
	if _, err := h.Run(t.Context(), costing(2500)); !errors.Is(err, fermatatest.ErrCrashed) {
		t.Fatal(err)
	}
	wantStock(9)
	return h, wantStock
}

func TestAWriteThatRunsTwiceHappensOnce(t *testing.T) {
	h, wantStock := crashedAfterReserving(t)
	if _, err := h.Continue(t.Context()); err != nil || h.Entries("reserve.reserve") != 2 {
		t.Fatalf("%v after %d entries", err, h.Entries("reserve.reserve"))
	}
	wantStock(9)
}

func TestCancellingReleasesAReservationThatWasNeverRecorded(t *testing.T) {
	h, wantStock := crashedAfterReserving(t)
	if err := h.Cancel(t.Context(), "changed my mind"); err != nil {
		t.Fatal(err)
	}
	if res, err := h.Wake(t.Context()); err != nil || res.Status != fermata.StatusCancelled {
		t.Errorf("got %s, %v", res.Status, err)
	}
	wantStock(10)
}
