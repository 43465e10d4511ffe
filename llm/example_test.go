package llm_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

func ExampleGenerate() {
	type Chat struct {
		Messages llm.History `json:"messages"`
	}
	model := llmtest.Script(llm.Assistant("Hello there."))

	graph, err := fermata.Workflow("chat", func(ctx context.Context, s *Chat) error {
		reply, err := llm.Generate(ctx, model, llm.Request{System: "Be brief.", Messages: s.Messages.Slice()})
		if err != nil {
			return err
		}
		s.Messages.Append(reply)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	final, err := graph.Invoke(context.Background(), func(s *Chat) { s.Messages.Append(llm.User("Hi.")) })
	fmt.Println(final.Messages.Last().Text, err)
	// Output: Hello there. <nil>
}

func ExampleExtract() {
	ctx, model := context.Background(), llmtest.Script(llm.Assistant(`{"team":"billing","urgent":true}`))

	type Triage struct {
		Team   string `json:"team" jsonschema:"billing or tech"`
		Urgent bool   `json:"urgent"`
	}
	triage, usage, err := llm.Extract[Triage](ctx, model, llm.Request{Messages: []llm.Message{llm.User("I was charged twice!")}})
	fmt.Println(triage, usage.Calls, err)
	// Output: {billing true} 1 <nil>
}

func ExampleFallback() {
	primary, spare := breaksOff, llmtest.Script(llm.Message{Text: "Hi.", Usage: llm.Usage{Input: 1000, Output: 100}})

	model := llm.Fallback(
		llm.Priced(primary, llm.Price{Input: 3, Output: 15, CacheRead: 0.3}),
		llm.Priced(spare, llm.Price{Input: 1, Output: 5}),
	)
	reply, err := llm.Generate(context.Background(), model, llm.Request{})
	fmt.Println(reply.Text, reply.Usage.Cost, err)
	// Output: Hi. 0.0015 <nil>
}

func ExampleFile() {
	pdf := []byte("%PDF-1.4")

	question := llm.User("What is the total?")
	question.Files = []llm.File{{Name: "invoice.pdf", MediaType: "application/pdf", Data: pdf}}

	fmt.Println(question.Files[0].Source())
	// Output: data:application/pdf;base64,JVBERi0xLjQ=
}

func ExampleRetryAfter() {
	type Chat struct{ Messages llm.History }
	limited := true
	model := llmtest.Func(func(llm.Request) (llm.Message, error) {
		if limited {
			limited = false
			return llm.Message{}, &llm.Error{Provider: "openai", Status: 429, RetryAfter: time.Hour}
		}
		return llm.Assistant("Hello."), nil
	})
	b := fermata.NewBuilder[Chat]("chat")
	b.Node("reply", func(ctx context.Context, s *Chat) error {
		reply, err := llm.Generate(ctx, model, llm.Request{Messages: s.Messages.Slice()})
		s.Messages.Append(reply)
		return err
	})
	b.Edge(fermata.Start, "reply")
	b.Edge("reply", fermata.End)

	retry := fermata.Retry{Attempts: 5, If: llm.Temporary, After: llm.RetryAfter, Durable: true}
	b.Configure("reply", fermata.NodeConfig[Chat]{Retry: retry})

	graph, err := b.Compile()
	if err != nil {
		log.Fatal(err)
	}
	clock := fermatatest.NewClock(time.Now())
	thread := graph.Thread(memory.New(), "t").With(fermata.Options{Clock: clock})
	res, err := thread.Run(context.Background(), func(s *Chat) { s.Messages.Append(llm.User("Hi.")) })
	fmt.Println(res.Status, err)
	for range 2 {
		clock.Advance(40 * time.Minute)
		res, err = thread.Wake(context.Background())
		fmt.Println(res.Status, err)
	}
	// Output:
	// paused <nil>
	// paused <nil>
	// done <nil>
}
