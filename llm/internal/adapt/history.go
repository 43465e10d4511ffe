package adapt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata/llm"
)

// Acceptable mends what models and tools have left in a conversation that a provider
// would refuse. It refuses the whole for one fault, so the thread would be stuck for good.
func Acceptable(history []llm.Message) []llm.Message {
	history = slices.Clone(history)
	for i := range history {
		m := &history[i]
		m.ToolCalls = slices.Clone(m.ToolCalls)
		for j, call := range m.ToolCalls {
			m.ToolCalls[j].Name, m.ToolCalls[j].Args = Name(call.Name), objectOrEmpty(call.Args)
		}
		if m.Role == llm.RoleTool {
			mendResult(m)
		}
	}
	return history
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// Name returns name as 1 to 64 letters, digits, underscores and hyphens.
func Name(name string) string {
	name = notInName.ReplaceAllString(cmp.Or(name, "unnamed"), "_")
	return name[:min(len(name), 64)]
}

// objectOrEmpty drops malformed arguments. The call's result tells the model what was wrong.
func objectOrEmpty(args string) string {
	if args = strings.TrimSpace(args); strings.HasPrefix(args, "{") && json.Valid([]byte(args)) {
		return args
	}
	return "{}"
}

func mendResult(m *llm.Message) {
	m.Images = slices.DeleteFunc(slices.Clone(m.Images), func(image llm.Image) bool {
		kind, known := mediaType(image)
		if !known || slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
			return false
		}
		m.Text = strings.TrimSpace(fmt.Sprintf("%s\n[an image of type %q, which cannot be shown]", m.Text, kind))
		return true
	})
	if m.IsError && strings.TrimSpace(m.Text) == "" {
		m.Text = "The call failed."
	}
}

func mediaType(image llm.Image) (kind string, known bool) {
	if image.URL == "" {
		return image.MediaType, true
	}
	inline, known := strings.CutPrefix(image.URL, "data:")
	kind, _, _ = strings.Cut(inline, ",")
	kind, _, _ = strings.Cut(kind, ";")
	return kind, known
}
