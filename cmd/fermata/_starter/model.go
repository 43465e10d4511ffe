package main

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

// newModel returns a script in place of a language model, so that no key is needed.
// README.md shows how to put in a real one.
func newModel() llm.Model { return llmtest.Func(script) }

var number = regexp.MustCompile(`\d+`)

func script(req llm.Request) (llm.Message, error) {
	var wish string
	var last llm.Message
	for _, last = range req.Messages {
		if last.Role == llm.RoleUser {
			wish = strings.ToLower(last.Text)
		}
	}
	n, err := strconv.Atoi(number.FindString(wish))
	switch {
	case err != nil:
		return llm.Assistant(`I am a scripted model. Try "where is order 41?" or "refund order 42".`), nil
	case last.Role == llm.RoleUser:
		return llm.Assistant("", llmtest.Call("look_up", order{n})), nil
	case last.Name == "look_up" && !last.IsError && strings.Contains(wish, "refund"):
		return llm.Assistant(last.Text, llmtest.Call("refund", order{n})), nil
	default:
		return llm.Assistant(last.Text), nil
	}
}
