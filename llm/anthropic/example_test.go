package anthropic_test

import (
	"context"
	"fmt"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/anthropic"
)

func ExampleNew() {
	model := anthropic.New(anthropic.Config{Model: "claude-sonnet-5-5", Thinking: true}) // reads ANTHROPIC_API_KEY

	_, err := llm.Generate(context.Background(), model, llm.Request{
		Messages: []llm.Message{llm.User("Why is the sky blue?")},
		OnChunk:  func(c llm.Chunk) { fmt.Print(c.Text) },
	})
	fmt.Println(err)
}
