package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/typed"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/llm"
)

// standing is a thread at one moment.
type standing struct {
	ThreadID string `json:"thread_id"`
	wire.Snapshot
}

func (p program) state() *cobra.Command {
	var at, field string
	cmd := &cobra.Command{
		Use:               "state THREAD",
		Aliases:           []string{"show"},
		Short:             "Show a thread's state and what it waits for",
		Example:           p.examples("state rollout-42", "state rollout-42 --at 7 --field notes"),
		Args:              takes(1, 1),
		ValidArgsFunction: p.completeThreads(1),
	}
	cmd.Flags().StringVar(&at, "at", "", "as it stood at this `checkpoint`")
	cmd.Flags().StringVar(&field, "field", "", "only the value of the field with this `name`")
	return p.connected(cmd, reads, func(ctx context.Context, s *session, args []string) (err error) {
		if cmd.Flag("at").Changed {
			if at, err = checkpointArg(at); err != nil {
				return err
			}
		}
		snapshot, err := s.snapshot(ctx, args[0], at)
		switch thread := (standing{args[0], snapshot}); {
		case err != nil:
			return err
		case field != "":
			return s.showField(snapshot.Values, field)
		case s.json:
			return s.printJSON(thread)
		default:
			if s.showStanding(thread, true); at == "" {
				s.suggest(thread)
			}
			return nil
		}
	})
}

func (s *session) showField(values wire.Object, field string) error {
	value, ok := values[field]
	switch {
	case !ok:
		return exitNotFound.errorf("no field %q has been written; the state has [%s]", field, strings.Join(slices.Sorted(maps.Keys(values)), ", "))
	case s.json:
		return s.printJSON(value)
	default:
		s.out.Printf("%s\n", strings.ReplaceAll(plain(value), "\r\n", "\n"))
		return nil
	}
}

// showStanding shows all of the state, or else a line of each field and the last message.
func (s *session) showStanding(t standing, whole bool) {
	s.out.Printf("Thread %s", term.Quote(t.ThreadID))
	if c := t.Checkpoint; c.ID == 0 {
		s.out.Printf(" has never run.\n")
	} else if len(c.Path) > 0 {
		s.out.Printf(" at checkpoint %d, inside %s.\n", c.ID, term.Line(nodesOf(c.Path)))
	} else {
		s.out.Printf(" of %s is %s, at checkpoint %d.\n", term.Line(c.Graph), t.Status, c.ID)
	}
	if len(t.Next) > 0 {
		s.out.Printf("It waits for: %s\n", term.Line(strings.Join(t.Next, ", ")))
	}
	showMail(s.out, t.Snapshot)
	if t.Error != "" {
		s.out.Printf("Error: %s\n", term.Indent(t.Error, "  "))
	}
	fields := slices.DeleteFunc(slices.Sorted(maps.Keys(t.Values)), func(field string) bool { return !whole && blank(t.Values[field]) })
	if len(fields) > 0 {
		s.out.Printf("\n")
	}
	for _, field := range fields {
		text := fieldText(t.Values[field], whole)
		if !strings.HasPrefix(text, "\n") {
			text = " " + text
		}
		s.out.Printf("  %s:%s\n", term.Line(field), term.Indent(text, "    "))
	}
	for _, q := range t.Questions {
		showQuestion(s.out, q)
	}
}

// showMail says what a thread waits for apart from answers, and what it has been sent.
func showMail(w *term.Writer, t wire.Snapshot) {
	for _, wait := range t.Waits {
		var ends []string
		for _, topic := range wait.Topics {
			ends = append(ends, "a signal on "+term.Quote(topic))
		}
		if !wait.Until.IsZero() {
			ends = append(ends, "its timer ("+relative(wait.Until)+")")
		}
		w.Printf("  %s waits for %s\n", term.Line(nodesOf(wait.Path)), strings.Join(ends, " or "))
		if wait.Error != "" {
			w.Printf("    to try again after: %s\n", term.Line(brief(wait.Error)))
		}
	}
	if t.Unread > 0 {
		w.Printf("It has %s.\n", plural(t.Unread, "unread signal"))
	}
	if c := t.Cancellation; c != nil {
		w.Printf("Cancelled %s: %s\n", relative(c.Time), term.Line(cmp.Or(c.Reason, "no reason was given")))
	}
}

func fieldText(value json.RawMessage, whole bool) string {
	var messages []llm.Message
	switch {
	case chat.LooksLikeHistory(value) && json.Unmarshal(value, &messages) == nil:
		return transcript(messages, whole)
	case string(value) == `""`:
		return `""`
	case whole:
		return plain(value)
	case value[0] == '"':
		return brief(plain(value))
	default:
		return brief(readable.Replace(string(value)))
	}
}

func transcript(messages []llm.Message, whole bool) string {
	var text strings.Builder
	if earlier := len(messages) - 1; !whole && earlier > 0 {
		fmt.Fprintf(&text, "\n(%d earlier)", earlier)
		messages = messages[earlier:]
	}
	for _, m := range messages {
		var parts []string
		if m.Text != "" {
			parts = append(parts, m.Text)
		}
		if len(m.Images) > 0 {
			parts = append(parts, "("+plural(len(m.Images), "image")+")")
		}
		if len(m.Files) > 0 {
			parts = append(parts, "("+plural(len(m.Files), "file")+")")
		}
		for _, call := range m.ToolCalls {
			parts = append(parts, "calls "+call.Name+" "+call.Args)
		}
		speaker := term.Line(strings.TrimSpace(string(m.Role) + " " + m.Name))
		fmt.Fprintf(&text, "\n[%s] %s", speaker, term.Indent(strings.Join(parts, "\n"), "  "))
	}
	return text.String()
}

func showQuestion(w *term.Writer, q wire.Question) {
	w.Printf("\nQuestion %s, from %s:\n    %s\n", short(q.ID), term.Line(nodesOf(q.Path)), term.Indent(questionText(q), "    "))
	if q.Rejected != "" {
		w.Printf("  The last answer was no good: %s\n", term.Line(q.Rejected))
	}
	if !q.Deadline.IsZero() {
		w.Printf("  Deadline: %s, when the answer becomes %s\n", relative(q.Deadline), brief(string(q.Default)))
	}
	w.Printf("  It takes %s.\n", term.Line(typed.Expected(q)))
}

// suggest says how to go on.
func (s *session) suggest(t standing) {
	switch {
	case len(t.Questions) == 1:
		s.log.Printf("\nTo answer: %s\n", s.command("resume", t.ThreadID, "ANSWER"))
	case len(t.Questions) > 1:
		s.log.Printf("\nTo answer any of them: %s\n", strings.Replace(s.command("resume", t.ThreadID), " resume", " resume -a "+short(t.Questions[0].ID)+"=ANSWER", 1))
	case t.Status == statusFailed || t.Status == statusStopped:
		s.log.Printf("\nTo carry on: %s\n", s.command("continue", t.ThreadID))
	}
}
