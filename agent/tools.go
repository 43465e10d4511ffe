package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fermata/fermata/llm"
)

// currentTools returns, in a new slice, the tools that the agent has now.
func (l *loop) currentTools(ctx context.Context) ([]llm.Tool, error) {
	if l.MoreTools == nil {
		return slices.Clone(l.Tools), nil
	}
	more, err := l.MoreTools(ctx)
	tools := slices.Concat(l.Tools, more)
	if i := slices.IndexFunc(more, func(t llm.Tool) bool { return t.Sequential }); i >= 0 {
		err = fmt.Errorf("tool %q is sequential; list it in Config.Tools, and choose it with Options.Offer", more[i].Name)
	}
	if err = errors.Join(err, validateTools(tools, len(l.Tools))); err != nil {
		return nil, fmt.Errorf("agent %q: MoreTools: %w", l.graphName(), err)
	}
	return tools, nil
}

// tool finds one of the agent's own tools, or else the one that is built in.
func (l *loop) tool(ctx context.Context, s *State, name string) (llm.Tool, error) {
	if tool, found := findTool(l.Tools, name); found {
		return tool, nil
	}
	tools, err := l.currentTools(ctx)
	switch tool, found := findTool(tools, name); {
	case err != nil:
		return tool, Fatal(err)
	case found:
		return tool, nil
	case name == readMore:
		return l.reader(s), nil
	default:
		return tool, errNoTool(name, toolNames(tools))
	}
}

func errNoTool(name string, tools []string) error {
	return fmt.Errorf("there is no tool %q; the tools are %q", name, tools)
}

// validateTools checks tools[from:].
func validateTools(tools []llm.Tool, from int) error {
	var problems []error
	for i, tool := range tools[from:] {
		problems = append(problems, tool.Validate())
		if tool.Run == nil {
			problems = append(problems, fmt.Errorf("tool %q has no Run", tool.Name))
		}
		if hasTool(tools[:from+i], tool.Name) {
			problems = append(problems, fmt.Errorf("two tools are named %q", tool.Name))
		}
	}
	return errors.Join(problems...)
}

func findTool(tools []llm.Tool, name string) (llm.Tool, bool) {
	i := slices.IndexFunc(tools, func(t llm.Tool) bool { return t.Name == name })
	if i < 0 {
		return llm.Tool{}, false
	}
	return tools[i], true
}

func hasTool(tools []llm.Tool, name string) bool {
	_, found := findTool(tools, name)
	return found
}

func toolNames(tools []llm.Tool) []string {
	names := make([]string, len(tools))
	for i, t := range tools {
		names[i] = t.Name
	}
	return names
}
