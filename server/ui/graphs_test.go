package ui_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/internal/demo/chat"
	"github.com/fermata/fermata/internal/demo/deploygate"
	"github.com/fermata/fermata/internal/demo/shapes"
	"github.com/fermata/fermata/llm"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// claim is the state of a graph with a little of everything that the inspector shows.
type claim struct {
	Purpose string               `json:"purpose"`
	Cents   uint64               `json:"cents"`
	Serial  *big.Int             `json:"serial"`
	Verdict verdict              `json:"verdict"`
	Log     fermata.List[string] `json:"log"`
}

type verdict struct {
	Approved bool     `json:"approved"`
	Limit    uint64   `json:"limit" jsonschema:"The most to pay, in cents."`
	Note     string   `json:"note"`
	Tags     []string `json:"tags,omitempty"`
}

func logging(line string) func(context.Context, *claim) error {
	return func(_ context.Context, s *claim) error {
		s.Log.Append(line + " " + s.Purpose)
		return nil
	}
}

// expenses waits in its subgraph until the gate is closed, fails once, and asks for a verdict.
func expenses(gate <-chan struct{}) *fermata.Graph[claim] {
	audit := fermata.NewBuilder[claim]("audit")
	audit.Node("scan", func(ctx context.Context, _ *claim) error {
		select {
		case <-gate:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	audit.Node("match", logging("matched"))
	audit.Edge(fermata.Start, "scan")
	audit.Edge("scan", "match")

	b := fermata.NewBuilder[claim]("expenses")
	b.Subgraph("audit", must(audit.Compile()))
	b.Node("rates", func(ctx context.Context, _ *claim) error {
		if _, err := fermata.Do(ctx, "quote", func(context.Context, string) (float64, error) { return 1.25, nil }); err != nil {
			return err
		}
		if task, _ := fermata.Info(ctx); task.Attempt == 1 {
			return errors.New("the bank is closed")
		}
		return nil
	})
	b.Configure("rates", fermata.NodeConfig[claim]{Retry: fermata.Retry{Attempts: 2, Delay: time.Millisecond}})
	b.Node("review", func(ctx context.Context, s *claim) (err error) {
		question := map[string]any{"question": "Pay for " + s.Purpose + "?", "amount_in_cents": s.Cents}
		s.Verdict, err = fermata.AskWith(ctx, question, fermata.AskOptions[verdict]{Deadline: time.Now().Add(48 * time.Hour)})
		return err
	})
	b.Node("pay", logging("paid"))
	b.Edge(fermata.Start, "audit")
	b.Edge(fermata.Start, "rates")
	b.Join([]string{"audit", "rates"}, "review")
	b.Route("review", func(s *claim) string {
		if s.Verdict.Approved {
			return "pay"
		}
		return fermata.End
	}, "pay", fermata.End)
	return must(b.Compile())
}

// halfway pauses in a step whose other task has finished.
func halfway() *fermata.Graph[claim] {
	b := fermata.NewBuilder[claim]("halfway")
	b.Node("note", logging("noted"))
	b.Node("ask", func(ctx context.Context, _ *claim) error {
		_, err := fermata.Ask[bool](ctx, "Go on?")
		return err
	})
	b.Edge(fermata.Start, "note")
	b.Edge(fermata.Start, "ask")
	return must(b.Compile())
}

// survey is the state of a graph that asks whatever its input says.
type survey struct {
	Question json.RawMessage `json:"question"`
	Schema   json.RawMessage `json:"schema"`
	// Wait, unless zero, is how long it is until the answer is "none".
	Wait   time.Duration   `json:"wait"`
	Answer json.RawMessage `json:"answer"`
}

func surveys() *fermata.Graph[survey] {
	return must(fermata.Workflow("survey", func(ctx context.Context, s *survey) (err error) {
		options := fermata.AskOptions[json.RawMessage]{Schema: s.Schema}
		if s.Wait != 0 {
			options.Deadline, options.Default = time.Now().Add(s.Wait), json.RawMessage(`"none"`)
		}
		s.Answer, err = fermata.AskWith(ctx, s.Question, options)
		return err
	}))
}

// hesitant streams half a reply, and the rest once the gate is closed.
func hesitant(gate <-chan struct{}) *fermata.Graph[agent.State] {
	model := llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
		req.Send(llm.Chunk{Text: "Let me "})
		req.Send(llm.Chunk{Text: "think"})
		select {
		case <-gate:
		case <-ctx.Done():
			return llm.Message{}, ctx.Err()
		}
		req.Send(llm.Chunk{Text: " it over."})
		reply := llm.Assistant("Let me think it over.")
		reply.Usage = llm.Usage{Input: 1200, Output: 34}
		return reply, nil
	})
	return must(agent.New(agent.Config{Name: "hesitant", Model: llm.Priced(model, llm.Price{Input: 5, Output: 25})}))
}

type counter struct {
	Until int              `json:"until"`
	N     fermata.Sum[int] `json:"n"`
}

func counting() *fermata.Graph[counter] {
	b := fermata.NewBuilder[counter]("counting")
	b.Node("count", func(_ context.Context, s *counter) error {
		s.N.Add(1)
		return nil
	})
	b.Edge(fermata.Start, "count")
	b.Route("count", func(s *counter) string {
		if s.N.Value() < s.Until {
			return "count"
		}
		return fermata.End
	}, "count", fermata.End)
	return must(b.Compile())
}

func graphs(t *testing.T, w *world) []fermata.AnyGraph {
	reminder := reminders()
	return []fermata.AnyGraph{
		must(deploygate.New(must(deploygate.Open(t.TempDir())), deploygate.Scripted())),
		must(shapes.New(nil)),
		must(chat.New()),
		expenses(w.gate),
		halfway(),
		surveys(),
		hesitant(w.gate),
		counting(),
		refunds(w),
		shop(w),
		batches(),
		booking(),
		payouts(),
		reminder,
		invoices(w, reminder),
	}
}
