package main

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

// scripted stands in for a model. It understands nothing, and goes by the request
// alone, so it behaves the same in whichever process carries the work on.
func scripted(req llm.Request) (llm.Message, error) {
	c := conversation(req.Messages)
	switch req.Name {
	case "advocate":
		return c.research(req.Name, "+ ")
	case "sceptic":
		return c.research(req.Name, "- ")
	default:
		return c.lead(), nil
	}
}

type conversation []llm.Message

// from returns the messages of a role and a name, such as a tool's results.
func (c conversation) from(role llm.Role, name string) conversation {
	return slices.DeleteFunc(slices.Clone(c), func(m llm.Message) bool { return m.Role != role || m.Name != name })
}

func (c conversation) called(tool string) bool { return len(c.from(llm.RoleTool, tool)) > 0 }

// lines returns what follows a prefix, on each line that has it.
func (c conversation) lines(prefix string) []string {
	found := []string{}
	for _, m := range c {
		for line := range strings.Lines(m.Text) {
			if rest, ok := strings.CutPrefix(line, prefix); ok {
				found = append(found, strings.TrimSpace(rest))
			}
		}
	}
	return found
}

func bullets(mark string, items []string) string {
	var text strings.Builder
	for _, item := range items {
		text.WriteString(mark + item + "\n")
	}
	return text.String()
}

// research collects the lines of the sources that start with a mark.
func (c conversation) research(name, mark string) (llm.Message, error) {
	if !c.called("list_sources") {
		return llm.Assistant("", llmtest.Call("list_sources", nil)), nil
	}
	var paths []string
	if err := json.Unmarshal([]byte(c.from(llm.RoleTool, "list_sources")[0].Text), &paths); err != nil {
		return llm.Message{}, err
	}
	findings := bullets("* ", c.from(llm.RoleTool, "read_file").lines(mark))
	switch {
	case !c.called("read_file") && len(paths) > 0:
		reply := llm.Assistant("")
		for _, path := range paths {
			reply.ToolCalls = append(reply.ToolCalls, llmtest.Call("read_file", file{path}))
		}
		return reply, nil
	case !c.called("write_note"):
		return llm.Assistant("", llmtest.Call("write_note", note{name + ".md", findings})), nil
	default:
		return llm.Assistant(findings), nil
	}
}

func (c conversation) lead() llm.Message {
	said, pros, cons := c.from(llm.RoleUser, ""), c.from(llm.RoleUser, "advocate"), c.from(llm.RoleUser, "sceptic")
	report := Report{For: pros.lines("* "), Against: cons.lines("* "), Sources: []string{"notes/advocate.md", "notes/sceptic.md"}}
	switch task := map[string]string{"task": said[0].Text}; {
	case !c.called("plan"):
		return llm.Assistant("", llmtest.Call("plan", plan{[]string{"Hear the case for", "Hear the case against", "Offer a memo"}}))
	case !c.called("advocate"):
		return llm.Assistant("", llmtest.Call("advocate", task), llmtest.Call("sceptic", task))
	case len(pros) == 0 || len(cons) == 0:
		return llm.Assistant("I am waiting for the researchers.")
	case !c.called("tick"):
		return llm.Assistant("", llmtest.Call("tick", step{1}), llmtest.Call("tick", step{2}))
	case !c.called("publish"):
		text := "# " + said[0].Text + "\n\n" + bullets("+ ", report.For) + bullets("- ", report.Against)
		return llm.Assistant("", llmtest.Call("publish", memo{text}))
	}
	for _, m := range said[1:] {
		report.Requests = append(report.Requests, m.Text)
	}
	report.Published = !c.from(llm.RoleTool, "publish")[0].IsError
	return llm.Assistant("", llmtest.Call("tick", step{3}), llmtest.Call("submit", report))
}
