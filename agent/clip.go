package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/fermata/fermata/llm"
)

const (
	// bytesPerToken is the rate of [llm.EstimateTokens].
	bytesPerToken = 4
	// minClip is the fewest tokens that a message is cut down to.
	minClip = 128
	// readMore is the name of the tool that reads a message which was shown in part.
	readMore = "read_more"
)

// clipper cuts down messages that are too large for a window. It changes copies, so
// the conversation keeps them whole.
type clipper struct {
	window int
	// strict says that the model has refused more, so any message may be cut, and may
	// lose its attachments. Otherwise only the text of results and reports is.
	strict bool
}

// size returns how many of a message's tokens may be cut.
func (c clipper) size(m llm.Message) int {
	switch {
	case c.strict:
		return llm.EstimateTokens(m)
	case m.Role == llm.RoleTool || isReport(m):
		return len(m.Text) / bytesPerToken
	default:
		return 0
	}
}

// oversized cuts each message that could not fit even alone, to leave room for others.
func (c clipper) oversized(messages []llm.Message) []llm.Message {
	for i, m := range messages {
		if c.size(m) > c.window {
			messages[i] = c.clip(m, c.window/3)
		}
	}
	return messages
}

// squeeze cuts the largest messages down to one size, at which all fit. They get
// half of the window even if what cannot be cut leaves less.
func (c clipper) squeeze(messages []llm.Message) []llm.Message {
	sizes := make([]int, len(messages))
	for i, m := range messages {
		sizes[i] = c.size(m)
	}
	total := func(limit int) (sum int) {
		for _, size := range sizes {
			sum += min(size, limit)
		}
		return sum
	}
	largest := slices.Max(append([]int{0}, sizes...))
	room := max(c.window-llm.EstimateTokens(messages...)+total(largest), c.window/2)
	limit := sort.Search(largest, func(limit int) bool { return total(limit+1) > room })
	for i, m := range messages {
		if sizes[i] > limit {
			messages[i] = c.clip(m, limit)
		}
	}
	return messages
}

// clip cuts a message down to about limit tokens.
func (c clipper) clip(m llm.Message, limit int) llm.Message {
	limit = max(limit, minClip)
	if c.size(m) <= limit {
		return m
	}
	if !c.strict {
		m.Text = excerpt(m, limit*bytesPerToken)
		return m
	}
	if m.Role == llm.RoleAssistant {
		m = withoutArgsOver(m, limit*bytesPerToken/(len(m.ToolCalls)+1))
	}
	rest := m
	rest.Text = ""
	if others := llm.EstimateTokens(rest); others <= limit/2 || !hasAttachments(m) {
		m.Text = excerpt(m, max(limit-others, minClip)*bytesPerToken)
		return m
	}
	m.Text = excerpt(m, limit*bytesPerToken)
	return withoutAttachments(m)
}

// withoutArgsOver returns a reply with no thinking, and no arguments longer than
// size. What its provider attached goes too, as that may hold a copy of them.
func withoutArgsOver(m llm.Message, size int) llm.Message {
	m.Reasoning, m.Extra, m.ToolCalls = nil, nil, slices.Clone(m.ToolCalls)
	for i, call := range m.ToolCalls {
		if len(call.Args) > size {
			m.ToolCalls[i].Args = `{"note":"the arguments are not shown"}`
		}
	}
	return m
}

func hasAttachments(m llm.Message) bool { return len(m.Images)+len(m.Files) > 0 }

// withoutAttachments returns the message with a list of its attachments in their place.
func withoutAttachments(m llm.Message) llm.Message {
	if !hasAttachments(m) {
		return m
	}
	notice := "[Attached, but the model cannot take it: " + shorten(attachments(m), minClip) + "."
	if slices.ContainsFunc(m.Files, isText) {
		notice += " " + readOn(m.ID, 0)
	}
	m.Text, m.Images, m.Files = paragraphs(m.Text, notice+"]"), nil, nil
	return m
}

func attachments(m llm.Message) string {
	var names []string
	if len(m.Images) > 0 {
		names = append(names, fmt.Sprint(len(m.Images), " image(s)"))
	}
	for _, f := range m.Files {
		names = append(names, cmp.Or(f.Name, f.MediaType, "a file"))
	}
	return strings.Join(names, ", ")
}

func isText(f llm.File) bool { return len(f.Data) > 0 && utf8.Valid(f.Data) }

// excerpt returns about size bytes of a message's text: its start, how to read on,
// and its end, which is where a log has its error.
func excerpt(m llm.Message, size int) string {
	const noticeBytes = 120
	if len(m.Text) <= size || m.ID == "" {
		return shorten(m.Text, size)
	}
	head, tail := ends(m.Text, size-noticeBytes)
	return fmt.Sprintf("%s\n[Part of this is left out. %s]\n%s", head, readOn(m.ID, len(head)), tail)
}

// shorten returns about size bytes of a text, from its start and its end.
func shorten(text string, size int) string {
	if len(text) <= size {
		return text
	}
	head, tail := ends(text, size)
	return head + " […] " + tail
}

func ends(text string, size int) (head, tail string) {
	return text[:runeStart(text, size*3/4)], text[runeStart(text, len(text)-size/4):]
}

// runeStart returns the start of the character that has byte i.
func runeStart(text string, i int) int {
	for i > 0 && i < len(text) && !utf8.RuneStart(text[i]) {
		i--
	}
	return i
}

const readOnPrefix = "To read on, call " + readMore + " with "

func readOn(id string, offset int) string {
	return fmt.Sprintf(`%s{"id":%q,"offset":%d}`, readOnPrefix, id, offset)
}

func mentionsReader(m llm.Message) bool {
	return m.Role == llm.RoleTool && m.Name == readMore || strings.Contains(m.Text, readOnPrefix)
}

type page struct {
	ID     string `json:"id" jsonschema:"the ID in the notice of what is left out"`
	Offset int    `json:"offset,omitempty" jsonschema:"the byte at which to start"`
	Find   string `json:"find,omitempty" jsonschema:"text to skip ahead to, if you know what you are looking for"`
}

// reader returns the tool that reads the messages of s a page at a time. A page is
// small enough to be shown whole.
func (l *loop) reader(s *State) llm.Tool {
	const defaultWindow = 12_000
	return llm.NewTool(readMore, "Read further in a message that was too large to be shown whole.",
		func(_ context.Context, p page) (string, error) {
			m, ok := s.Messages.Get(p.ID)
			f := l.fitOf(s)
			if !ok || slices.Contains(f.Withheld, p.ID) {
				return "", fmt.Errorf("there is no message %q to read", p.ID)
			}
			window := cmp.Or(l.windowUnder(f), defaultWindow)
			return p.of(readable(m), max(window/4, minClip/2)*bytesPerToken)
		})
}

// readable returns a message's text, followed by that of its files.
func readable(m llm.Message) string {
	parts := []string{m.Text}
	for _, f := range m.Files {
		if isText(f) {
			parts = append(parts, "[File "+f.Name+"]\n"+string(f.Data))
		}
	}
	return paragraphs(parts...)
}

func (p page) of(text string, size int) (string, error) {
	if p.Offset < 0 || p.Offset >= len(text) {
		return "", fmt.Errorf("the offset must be from 0 to %d", len(text)-1)
	}
	found := strings.Index(text[p.Offset:], p.Find)
	if found < 0 {
		return "", fmt.Errorf("%q is not in the rest of the message", p.Find)
	}
	from := runeStart(text, p.Offset+max(found-size/4, 0))
	to := runeStart(text, min(from+size, len(text)))
	next := "That is the end."
	if to < len(text) {
		next = readOn(p.ID, to)
	}
	return fmt.Sprintf("%s\n[Bytes %d to %d of %d. %s]", text[from:to], from, to, len(text), next), nil
}
