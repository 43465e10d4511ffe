package llmtest_test

import (
	"context"
	"fmt"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

func ExampleScript() {
	model := llmtest.Script(
		llm.Assistant("", llmtest.Call("weather", map[string]string{"city": "Oslo"})),
		llm.Assistant("It is snowing."),
	)
	messages := []llm.Message{llm.User("Weather in Oslo?")}
	first, _ := model.Reply(context.Background(), llm.Request{Messages: messages})
	messages = append(messages, first, first.ToolCalls[0].Result("snow"))
	second, _ := model.Reply(context.Background(), llm.Request{Messages: messages})
	fmt.Println(first.ToolCalls[0].Args, second.Text, second.Model)
	// Output: {"city":"Oslo"} It is snowing. scripted
}
