package fermata_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

type Ticket struct {
	Topic string               `json:"topic"`
	Notes fermata.List[string] `json:"notes"`
	Cost  fermata.Sum[int]     `json:"cost"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// noting returns a node that leaves a note.
func noting(text string) func(context.Context, *Ticket) error {
	return func(_ context.Context, t *Ticket) error {
		t.Notes.Append(text)
		t.Cost.Add(1)
		return nil
	}
}

func Example() {
	b := fermata.NewBuilder[Ticket]("support")
	b.Node("review", func(ctx context.Context, t *Ticket) error {
		approved, err := fermata.Ask[bool](ctx, "Approve the "+t.Topic+"?")
		if err != nil {
			return err // paused
		}
		t.Notes.Append(fmt.Sprint("approved: ", approved))
		return nil
	})
	b.Edge(fermata.Start, "review")
	graph, err := b.Compile()
	check(err)

	ctx := context.Background()
	thread := graph.Thread(memory.New(), "ticket-1")
	res, err := thread.Run(ctx, func(t *Ticket) { t.Topic = "refund" })
	check(err)
	fmt.Println(res.Status, string(res.Interrupts[0].Question))

	res, err = thread.Resume(ctx, fermata.Answers{res.Interrupts[0].ID: true})
	check(err)
	fmt.Println(res.Status, res.State.Notes)
	// Output:
	// paused "Approve the refund?"
	// done [approved: true]
}

func ExampleBuilder() {
	b := fermata.NewBuilder[Ticket]("support")
	for _, name := range []string{"account", "orders", "triage", "billing", "sales"} {
		b.Node(name, noting(name))
	}
	b.Edge(fermata.Start, "account")
	b.Edge(fermata.Start, "orders")
	b.Join([]string{"account", "orders"}, "triage")
	b.Route("triage", func(t *Ticket) string {
		if t.Topic == "refund" {
			return "billing"
		}
		return "sales"
	}, "billing", "sales")
	graph, err := b.Compile()
	check(err)

	final, err := graph.Invoke(context.Background(), func(t *Ticket) { t.Topic = "refund" })
	check(err)
	fmt.Println(final.Notes, final.Cost)
	// Output: [account orders triage billing] 4
}

func ExampleNodeConfig() {
	b := fermata.NewBuilder[Ticket]("support")
	b.Node("lookup", func(context.Context, *Ticket) error { return errors.New("the CRM is down") })
	b.Node("apologise", noting("sorry"))
	b.Edge(fermata.Start, "lookup")
	b.Targets("lookup", "apologise")
	b.Configure("lookup", fermata.NodeConfig[Ticket]{
		Retry:   fermata.Retry{Attempts: 3, Delay: time.Millisecond},
		Timeout: 10 * time.Second,
		OnError: func(ctx context.Context, t *Ticket, err error) error {
			t.Notes.Append(err.Error())
			return fermata.Goto(ctx, "apologise")
		},
	})
	graph, err := b.Compile()
	check(err)

	final, err := graph.Invoke(context.Background(), nil)
	check(err)
	fmt.Println(final.Notes)
	// Output: [the CRM is down sorry]
}

func ExampleStream() {
	graph, err := fermata.Workflow("search", func(ctx context.Context, t *Ticket) error {
		fermata.Emit(ctx, "searching")
		t.Notes.Append("found")
		return nil
	})
	check(err)

	ctx, thread := context.Background(), graph.Thread(memory.New(), "ticket-1")
	for event, err := range thread.Stream().Run(ctx, nil) {
		check(err)
		switch e := event.(type) {
		case fermata.CustomEvent:
			fmt.Println(e.Task.Path, "says", e.Value)
		case fermata.UpdateEvent:
			fmt.Println(e.Task.Path, "wrote", e.Writes[0].Field)
		case fermata.ResultEvent[Ticket]:
			fmt.Println(e.Status, e.State.Notes)
		}
	}
	// Output:
	// search says searching
	// search wrote notes
	// done [found]
}

func ExampleAskWith() {
	graph, err := fermata.Workflow("refund", func(ctx context.Context, t *Ticket) error {
		approved, err := fermata.AskWith(ctx, "Approve the "+t.Topic+"?", fermata.AskOptions[bool]{
			Bind:     true,
			Deadline: time.Now().Add(24 * time.Hour),
			Default:  false,
		})
		t.Notes.Append(fmt.Sprint(t.Topic, ": ", approved))
		return err
	})
	check(err)

	ctx, db := context.Background(), memory.New()
	thread := graph.Thread(db, "ticket-1")
	res, err := thread.Run(ctx, func(t *Ticket) { t.Topic = "refund of 10" })
	check(err)

	// The approval was for 10, so raising the amount asks again.
	_, err = thread.Resume(ctx, fermata.Answers{res.Interrupts[0].ID: true}, func(t *Ticket) { t.Topic = "refund of 900" })
	check(err)
	for info, err := range fermata.Threads(ctx, db, store.Filter{Asking: true}) {
		check(err)
		fmt.Println(info.ID, string(info.Interrupts[0].Question))
	}
	// Output: ticket-1 "Approve the refund of 900?"
}

func ExampleCallWith() {
	expert, err := fermata.Workflow("expert", noting("consulted"))
	check(err)
	graph, err := fermata.Workflow("support", func(ctx context.Context, t *Ticket) error {
		final, err := fermata.CallWith(ctx, expert, func(e *Ticket) { e.Topic = t.Topic }, fermata.CallOptions{Remember: true})
		fmt.Println("the expert has", final.Notes.Len(), "notes")
		return err
	})
	check(err)

	thread := graph.Thread(memory.New(), "ticket-1")
	for range 2 {
		_, err := thread.Run(context.Background(), nil)
		check(err)
	}
	// Output:
	// the expert has 1 notes
	// the expert has 2 notes
}

func ExampleBuilder_Migrate() {
	type Old struct {
		Subject string `json:"subject"`
	}
	ctx, db := context.Background(), memory.New()
	old := fermata.NewBuilder[Old]("support")
	old.Node("review", func(ctx context.Context, _ *Old) error {
		_, err := fermata.Ask[bool](ctx, "Close it?")
		return err
	})
	old.Edge(fermata.Start, "review")
	oldGraph, err := old.Compile()
	check(err)
	res, err := oldGraph.Thread(db, "ticket-1").Run(ctx, func(o *Old) { o.Subject = "refund" })
	check(err)

	b := fermata.NewBuilder[Ticket]("support")
	b.Node("check", noting("checked"))
	b.Edge(fermata.Start, "check")
	b.Renamed("review", "check")
	b.Migrate(1, func(state fermata.Values) error {
		state["topic"] = state["subject"]
		return nil
	})
	graph, err := b.Compile()
	check(err)
	final, err := graph.Thread(db, "ticket-1").Resume(ctx, fermata.Answers{res.Interrupts[0].ID: true})
	check(err)
	fmt.Println(final.State.Topic, final.State.Notes)
	// Output: refund [checked]
}

func ExamplePrune() {
	graph, err := fermata.Workflow("support", noting("handled"))
	check(err)
	ctx, db := context.Background(), memory.New()
	_, err = graph.Thread(db, "ticket-1").Run(ctx, nil)
	check(err)

	cutoff := time.Now().Add(time.Hour)
	idle := store.Filter{Statuses: []fermata.Status{fermata.StatusDone}, UpdatedBefore: cutoff}
	for thread, err := range fermata.Threads(ctx, db, idle) {
		check(err)
		check(fermata.Prune(ctx, db, thread.ID, 1))
	}

	for checkpoint, err := range fermata.Inspect(db, "ticket-1").History(ctx, fermata.HistoryOptions{}) {
		check(err)
		fmt.Println(string(checkpoint.Values()["notes"]))
	}
	// Output: ["handled"]
}
