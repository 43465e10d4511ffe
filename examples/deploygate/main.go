// Deploygate rolls out a release, and stops for a person before it touches prod.
// A supervisor sends the request to a retriever, which searches the runbooks, to
// a coder, which drafts a change to manifest.yaml, and to you, the reviewer.
//
//	go run ./examples/deploygate "ship v2.3"
//	go run ./examples/deploygate -approve
//
// The process can exit, or be killed, while the question is open. The team is in
// internal/demo/deploygate, and its command line in ./internal/command.
// ./scripted is the same program without the providers, and builds much sooner.
package main

import (
	"cmp"
	"os"

	"github.com/fermata/fermata/examples/deploygate/internal/command"
	"github.com/fermata/fermata/internal/demo/deploygate"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/anthropic"
	"github.com/fermata/fermata/llm/openai"
)

func main() {
	model, about := chooseModel()
	command.Main("./examples/deploygate", model, about)
}

// chooseModel goes by the providers' usual environment variables.
func chooseModel() (model llm.Model, about string) {
	switch {
	case os.Getenv("ANTHROPIC_API_KEY") != "":
		name := cmp.Or(os.Getenv("ANTHROPIC_MODEL"), "claude-sonnet-5-5")
		return anthropic.New(anthropic.Config{Model: name}), name + ", through the Anthropic API"
	case os.Getenv("OPENAI_API_KEY") != "" || os.Getenv("OPENAI_BASE_URL") != "":
		name := cmp.Or(os.Getenv("OPENAI_MODEL"), "gpt-5.5")
		config := openai.Config{Model: name}
		if os.Getenv("OPENAI_BASE_URL") != "" {
			config.API = openai.ChatCompletions // the one that every compatible server has
		}
		return openai.New(config), name + ", through the OpenAI API"
	default:
		return deploygate.Scripted(), "scripted. Set ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENAI_BASE_URL for a real one."
	}
}
