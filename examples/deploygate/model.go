package main

import (
	"cmp"
	"os"

	"github.com/fermata/fermata/internal/demo/deploygate"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/anthropic"
	"github.com/fermata/fermata/llm/openai"
)

// chooseModel goes by the providers' usual environment variables.
func chooseModel() (model llm.Model, about string) {
	switch {
	case os.Getenv("ANTHROPIC_API_KEY") != "":
		name := cmp.Or(os.Getenv("ANTHROPIC_MODEL"), "claude-sonnet-5-5")
		return anthropic.New(anthropic.Config{Model: name}), name + ", through the Anthropic API"
	case os.Getenv("OPENAI_API_KEY") != "" || os.Getenv("OPENAI_BASE_URL") != "":
		name := cmp.Or(os.Getenv("OPENAI_MODEL"), "gpt-5.5")
		return openai.New(openai.Config{Model: name}), name + ", through the OpenAI API"
	default:
		return deploygate.Scripted(), "scripted. Set ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENAI_BASE_URL for a real one."
	}
}
