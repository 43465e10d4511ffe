// Invoice charges a card and asks about a receipt. It is here to be changed: its test
// plays a recorded thread back, and its subcommand check tries a build on stored threads.
//
//	go run ./examples/invoice run invoice --thread inv-1 customer=acme cents:=4200
//	go run ./examples/invoice check
//	go run ./examples/invoice resume inv-1 yes
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/cli"
)

// Invoice is the state of one bill.
type Invoice struct {
	Customer string `json:"customer"`
	Cents    int    `json:"cents"`
	Payment  string `json:"payment"`
	Receipt  bool   `json:"receipt"`
}

// Charge is what the payment provider is asked for.
type Charge struct {
	Customer string `json:"customer"`
	Cents    int    `json:"cents"`
}

// pay stands in for the provider, which takes the key so that it charges once.
func (c Charge) pay(_ context.Context, key string) (string, error) {
	log.Printf("charging %q %d cents", c.Customer, c.Cents)
	return fmt.Sprintf("pay_%.8s", key), nil
}

func bill(ctx context.Context, s *Invoice) (err error) {
	charge := Charge{s.Customer, s.Cents}
	s.Payment, err = fermata.DoWith(ctx, "charge", charge.pay, fermata.DoOptions{Input: charge})
	if err != nil {
		return err
	}
	s.Receipt, err = fermata.AskWith(ctx, "Send a receipt?", fermata.AskOptions[bool]{Name: "receipt"})
	return err
}

func main() {
	graph, err := fermata.Workflow("invoice", bill)
	if err != nil {
		log.Fatal(err)
	}
	cli.Main(cli.Config{Name: "invoice", Graphs: []fermata.AnyGraph{graph}, Store: "sqlite:invoices.db"})
}
