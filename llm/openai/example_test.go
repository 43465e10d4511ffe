package openai_test

import (
	"context"
	"fmt"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/openai"
)

func ExampleNew() {
	hosted := openai.New(openai.Config{Model: "gpt-5.5"}) // reads OPENAI_API_KEY
	local := openai.New(openai.Config{Model: "qwen3", BaseURL: "http://localhost:11434/v1"})

	req := llm.Request{Messages: []llm.Message{llm.User("Hello.")}}
	reply, err := llm.Generate(context.Background(), llm.Fallback(hosted, local), req)
	fmt.Println(reply.Text, err)
}
