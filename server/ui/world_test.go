package ui_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

// world is what the graphs of one test act on.
type world struct {
	// gate holds up the slow nodes until it is closed.
	gate chan struct{}
	// fee is what a refund costs, which its approval shows.
	fee atomic.Int64

	mu   sync.Mutex
	done []string
}

func newWorld() *world { return &world{gate: make(chan struct{})} }

// release lets the nodes that wait at the gate go on.
func (w *world) release() { close(w.gate) }

func (w *world) pass(ctx context.Context) error {
	select {
	case <-w.gate:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *world) act(effect string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.done = append(w.done, effect)
}

func (w *world) effects() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.done)
}

type refund struct {
	Euros int    `json:"euros"`
	Note  string `json:"note,omitempty"`
}

// Refunds of these amounts do not simply go through.
const (
	slowRefund     = 5
	declinedRefund = 7
	fatalRefund    = 13
)

// refunds is an agent that asks to refund each number after "refund", fails on "fail",
// waits at the gate on "wait", and repeats anything else.
func refunds(w *world) *fermata.Graph[agent.State] {
	pay := llm.NewTool("refund", "Pay a customer back.", func(ctx context.Context, r refund) (string, error) {
		switch r.Euros {
		case slowRefund:
			return "Paid late.", w.pass(ctx)
		case declinedRefund:
			return "", errors.New("the card has expired")
		case fatalRefund:
			return "", agent.Fatal(errors.New("the bank is down"))
		}
		w.act(fmt.Sprint("refund ", r.Euros))
		return "Paid.", nil
	})
	describe := func(_ context.Context, r refund) (string, error) {
		return fmt.Sprintf("Pay €%d, for a fee of €%d.", r.Euros, w.fee.Load()), nil
	}
	model := llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
		last := req.Messages[len(req.Messages)-1]
		switch verb, amounts, _ := strings.Cut(last.Text, " "); verb {
		case "refund":
			var calls []llm.ToolCall
			for amount := range strings.FieldsSeq(amounts) {
				calls = append(calls, llmtest.Call("refund", refund{Euros: must(strconv.Atoi(amount))}))
			}
			return llm.Assistant("", calls...), nil
		case "fail":
			return llm.Message{}, errors.New("the model is overloaded")
		case "wait":
			return llm.Assistant("Ready."), w.pass(ctx)
		}
		return llm.Assistant(last.Text), nil
	})
	gated := agent.GateWith(pay, agent.Policy[refund]{Describe: describe})
	return must(agent.New(agent.Config{Name: "refunds", System: "You handle refunds.", Model: model, Tools: []llm.Tool{gated}}))
}

type line struct {
	ID string `json:"id"`
}

func (l line) Key() string { return l.ID }

type order struct {
	Item  string              `json:"item"`
	Stock fermata.Map[int64]  `json:"stock"`
	Lines fermata.Keyed[line] `json:"lines"`
}

// shop charges a card while a subgraph packs the item, which fails for glass.
func shop(w *world) *fermata.Graph[order] {
	packing := must(fermata.Workflow("wrap", func(_ context.Context, s *order) error {
		if s.Item == "glass" {
			return errors.New("it broke")
		}
		return nil
	}))
	b := fermata.NewBuilder[order]("shop")
	b.Subgraph("pack", packing)
	b.Node("charge", func(context.Context, *order) error {
		w.act("charge")
		return nil
	})
	b.Edge(fermata.Start, "pack")
	b.Edge(fermata.Start, "charge")
	return must(b.Compile())
}

type batch struct {
	Files []string `json:"files"`
}

// batches calls a subgraph for each file, side by side. It panics on an empty name.
func batches() *fermata.Graph[batch] {
	parse := must(fermata.Workflow("parse", func(_ context.Context, s *batch) error {
		_ = s.Files[0][0]
		return nil
	}))
	b := fermata.NewBuilder[batch]("batches")
	load := fermata.NewWorker(b, "load", func(ctx context.Context, _ *batch, file string) error {
		_, err := fermata.Call(ctx, parse, func(s *batch) { s.Files = []string{file} })
		return err
	})
	load.FanOut(fermata.Start, func(s *batch) []string { return s.Files })
	return must(b.Compile())
}

type seats struct {
	Name  string `json:"name"`
	Seats int    `json:"seats"`
}

func booking() *fermata.Graph[seats] {
	return must(fermata.Workflow("booking", func(ctx context.Context, s *seats) (err error) {
		*s, err = fermata.Ask[seats](ctx, "Who is coming?")
		return err
	}))
}

// payouts asks finance, and tells them nothing of its state.
func payouts() *fermata.Graph[claim] {
	return must(fermata.Workflow("payouts", func(ctx context.Context, s *claim) (err error) {
		s.Verdict.Approved, err = fermata.AskWith(ctx, "Pay out?", fermata.AskOptions[bool]{Audience: []string{"finance"}})
		return err
	}))
}
