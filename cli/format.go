package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/typed"
	"github.com/fermata/fermata/internal/wire"
)

// short is enough of a random ID to tell it by.
func short(id string) string { return strings.ToValidUTF8(id[:min(len(id), 8)], "") }

// brief keeps one long value from swamping a table that goes to a file.
func brief(text string) string { return term.Cut(term.Line(text), 160) }

func unlessZero[N int | int64](n N) string {
	if n == 0 {
		return "-"
	}
	return fmt.Sprint(n)
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func relative(t time.Time) string {
	const day = 24 * time.Hour
	since, form := time.Since(t), "%d%s ago"
	if since < -time.Second {
		since, form = -since, "in %d%s"
	}
	switch {
	case t.IsZero():
		return "-"
	case since < 2*time.Minute:
		return fmt.Sprintf(form, since/time.Second, "s")
	case since < 2*time.Hour:
		return fmt.Sprintf(form, since/time.Minute, "m")
	case since < 2*day:
		return fmt.Sprintf(form, since/time.Hour, "h")
	default:
		return fmt.Sprintf(form, since/day, "d")
	}
}

func took(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return "<1ms"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	default:
		return d.Round(100 * time.Millisecond).String()
	}
}

func nodesOf(path []wire.Hop) string {
	nodes := make([]string, len(path))
	for i, hop := range path {
		nodes[i] = hop.Node
	}
	return strings.Join(nodes, "/")
}

// plain shows a string as its text, and any other value as JSON, indented if it is long.
func plain(value json.RawMessage) string {
	var text string
	if !wire.IsNull(value) && json.Unmarshal(value, &text) == nil {
		return text
	}
	var indented bytes.Buffer
	if len(value) <= 72 || json.Indent(&indented, value, "", "  ") != nil {
		return readable.Replace(string(value))
	}
	return readable.Replace(indented.String())
}

// readable undoes the escapes that JSON gets for the sake of web pages.
var readable = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

func questionText(q wire.Question) string {
	if call, gated := typed.Approval(q); gated {
		return strings.TrimSpace(fmt.Sprintf("Call %s with %s?\n%s", call.Tool, readable.Replace(string(call.Args)), call.Description))
	}
	return plain(q.Question)
}

func questionLine(q wire.Question) string {
	if _, gated := typed.Approval(q); !gated && !bytes.HasPrefix(q.Question, []byte(`"`)) {
		return brief(readable.Replace(string(q.Question)))
	}
	first, _, more := strings.Cut(strings.TrimSpace(questionText(q)), "\n")
	if more {
		first = strings.TrimSpace(first) + " …"
	}
	return brief(first)
}

// blank reports whether a value is null, or holds nothing but empty text.
func blank(value json.RawMessage) bool {
	var members wire.Object
	if json.Unmarshal(value, &members) != nil {
		return string(value) == `""` || string(value) == "[]"
	}
	for _, member := range members {
		if string(member) != `""` {
			return false
		}
	}
	return true
}
