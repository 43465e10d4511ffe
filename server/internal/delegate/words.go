package delegate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/typed"
	"github.com/fermata/fermata/internal/wire"
)

// Ask puts a question into words.
func Ask(q wire.Question) string {
	var text string
	if approval, ok := typed.Approval(q); ok {
		text = strings.TrimSpace(fmt.Sprintf("Approve the call %s %s?\n\n%s", approval.Tool, approval.Args, approval.Description))
	} else if json.Unmarshal(q.Question, &text) != nil || text == "" {
		text = string(q.Question)
	}
	if q.Rejected != "" {
		text += "\n\nThe last answer could not be used: " + q.Rejected
	}
	return text
}

// Text puts a report into words.
func (r Report) Text() string {
	switch {
	case r.Status == Waiting:
		return r.waitsFor()
	case r.Status == Failed:
		return fmt.Sprintf("Thread %s failed: %s", r.Thread, r.Error)
	case r.Status != Done:
		return fmt.Sprintf("Thread %s is %s.", r.Thread, r.Status)
	case r.Reply != "":
		return r.Reply
	default:
		return string(wire.Raw(r.Values))
	}
}

func (r Report) waitsFor() string {
	questions := slices.Concat(r.Questions, r.ForOthers)
	what := "an answer"
	switch {
	case len(questions) > 1:
		what = fmt.Sprintf("%d answers", len(questions))
	case len(questions) == 1:
	case r.Due.IsZero():
		what = "a signal, or to be continued"
	default:
		what = "a timer that ends at " + r.Due.Format(time.RFC3339)
	}
	parts := []string{fmt.Sprintf("Thread %s has not finished. It waits for %s.", r.Thread, what)}
	for _, q := range r.Questions {
		parts = append(parts, fmt.Sprintf("Question %s (answer with %s):\n%s", q.ID, typed.Expected(q), Ask(q)))
	}
	for _, q := range r.ForOthers {
		parts = append(parts, fmt.Sprintf("Question %s, which someone else must answer:\n%s", q.ID, Ask(q)))
	}
	return strings.Join(parts, "\n\n")
}
