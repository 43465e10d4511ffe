package typed

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/internal/wire"
)

// Approval returns the tool call that a question is about, if it comes from a gate.
func Approval(q wire.Question) (agent.Approval, bool) {
	approvals := agent.Approvals([]fermata.Interrupt{{ID: q.ID, Question: q.Question}})
	if len(approvals) == 0 || parseSchema(q.Schema).Properties["decisions"] == nil {
		return agent.Approval{}, false
	}
	return approvals[0], true
}

// Expected says in a few words how to answer a question.
func Expected(q wire.Question) string {
	_, gated := Approval(q)
	switch {
	case gated && strings.Contains(string(q.Schema), `"edited_action"`):
		return `approve, reject, "reject: REASON" or "edit: JSON"`
	case gated:
		return `approve, reject or "reject: REASON"`
	default:
		return describe(parseSchema(q.Schema))
	}
}

var verdict = regexp.MustCompile(`(?s)^(\w*)[\s:,]*(.*)$`)

// Answer reads text as the answer to a question.
func Answer(q wire.Question, text string) (json.RawMessage, error) {
	trimmed := strings.TrimSpace(text)
	if _, gated := Approval(q); !gated || strings.HasPrefix(trimmed, "{") || !utf8.ValidString(text) {
		return value(text, parseSchema(q.Schema))
	}
	parts := verdict.FindStringSubmatch(trimmed)
	switch word, rest := parts[1], parts[2]; {
	case yes(trimmed): // "yes, but not today" approves nothing
		return json.Marshal(agent.Approve())
	case no(word):
		return json.Marshal(agent.Reject(rest))
	case strings.EqualFold(word, "edit"):
		args, err := JSON(rest)
		if err != nil {
			return nil, fmt.Errorf("the arguments after edit: %w", err)
		}
		return json.Marshal(agent.Edit(args))
	default:
		return nil, fmt.Errorf("%q is not %s", text, Expected(q))
	}
}

// Answers reads words such as ID=TEXT and ID:=JSON, where ID is enough of an open
// question's to tell it from the others.
func Answers(open []wire.Question, words []string) (fermata.Answers, error) {
	answers := fermata.Answers{}
	for _, word := range words {
		given, ok := cutAssignment(word)
		if !ok {
			return nil, fmt.Errorf("%q is not ID=ANSWER", word)
		}
		q, err := find(open, given.name)
		if err != nil {
			return nil, err
		}
		if _, twice := answers[q.ID]; twice {
			return nil, fmt.Errorf("question %s is answered twice", given.name)
		}
		if given.exact {
			answers[q.ID], err = JSON(given.text)
		} else {
			answers[q.ID], err = Answer(q, given.text)
		}
		if err != nil {
			return nil, &fermata.AnswerError{ID: q.ID, Err: fmt.Errorf("%w: %w", fermata.ErrInvalidAnswer, err)}
		}
	}
	return answers, nil
}

// leastPrefix makes it unlikely that the ID of a question that has gone fits a new one.
const leastPrefix = 6

func find(open []wire.Question, prefix string) (wire.Question, error) {
	matches := slices.DeleteFunc(slices.Clone(open), func(q wire.Question) bool {
		return !strings.HasPrefix(q.ID, strings.ToLower(prefix))
	})
	switch {
	case len(prefix) < leastPrefix:
		return wire.Question{}, fmt.Errorf("%q is too short; give at least %d digits of the question's ID", prefix, leastPrefix)
	case len(matches) == 0:
		return wire.Question{}, &fermata.AnswerError{ID: prefix, Err: fermata.ErrNotOpen}
	case len(matches) > 1:
		return wire.Question{}, fmt.Errorf("the IDs of %d questions start with %s; give more digits", len(matches), prefix)
	default:
		return matches[0], nil
	}
}

// Labels reads words such as KEY=TEXT and KEY:=JSON.
func Labels(words []string) (wire.Object, error) {
	labels := wire.Object{}
	for _, word := range words {
		key, text, ok := strings.Cut(word, "=")
		key, exact := strings.CutSuffix(key, ":")
		var err error
		switch {
		case !ok || key == "":
			err = errors.New("it is not KEY=TEXT or KEY:=JSON")
		case !utf8.ValidString(word):
			err = errNotUTF8
		case labels[key] != nil:
			err = errors.New("the key is given twice")
		case exact:
			labels[key], err = JSON(text)
		default:
			labels[key] = wire.Raw(text)
		}
		if err != nil {
			return nil, fmt.Errorf("%q: %w", word, err)
		}
	}
	return labels, nil
}

func sortedKeys(object wire.Object) []string { return slices.Sorted(maps.Keys(object)) }
