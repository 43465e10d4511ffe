package cli

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/typed"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote"
)

func (p program) resume() *cobra.Command {
	var byID []string
	cmd := &cobra.Command{
		Use:     "resume THREAD [ANSWER...]",
		Aliases: []string{"answer"},
		Short:   "Answer a thread's questions, and carry on",
		Long: `Answer a thread's questions, and carry on. In a terminal, leave the answer out to be asked.

An answer is read as its question's type: text as it is, yes or no, a number, JSON. A tool's
approval takes approve, reject, "reject: REASON" or "edit: JSON".

ANSWER is for the one question that is open at that moment. With several open, and in scripts,
name the question with --answer and at least 6 digits of its ID. The others stay open.`,
		Example:           p.examples("resume rollout-42 yes", "resume rollout-42 -a 2759a14f=blue -a 9c01d7e2:='{\"size\": 3}'"),
		Args:              takes(1, -1),
		ValidArgsFunction: p.completeThreads(1),
	}
	cmd.Flags().StringArrayVarP(&byID, "answer", "a", nil, "answer one question, as `ID=TEXT` or ID:=JSON")
	edits := addEdits(cmd)
	return p.verb(cmd, steers, func(ctx context.Context, s *session, args []string) (remote.RunRequest, error) {
		request, snapshot, err := s.existing(ctx, args[0], "", *edits)
		if errors.Is(err, fermata.ErrNotFound) && len(*edits) == 0 {
			return request, cmp.Or(s.answerAsAudience(ctx, args[0], args[1:], byID), err)
		}
		if err == nil {
			request.Answers, err = s.answers(ctx, standing{args[0], snapshot}, args[1:], byID)
		}
		return request, err
	})
}

// answerAsAudience answers the questions that another caller's thread has for this one.
// It returns nil if there are none, and errNoRun once they are answered.
func (s *session) answerAsAudience(ctx context.Context, thread string, words, byID []string) error {
	inbox, err := get[wire.InboxPage](ctx, s.api, "inbox", url.Values{"thread_id": {thread}})
	if err != nil || len(inbox.Entries) == 0 || !inbox.Entries[0].AnswerOnly {
		return nil //nolint:nilerr // the thread stays not found
	}
	asking := standing{thread, wire.Snapshot{Status: inbox.Entries[0].Thread.Status, Questions: inbox.Entries[0].Questions}}
	answers, err := s.answers(ctx, asking, words, byID)
	if err == nil {
		_, err = s.send(ctx, http.MethodPost, threadRoute(thread, "/answers"), nil, wire.Raw(map[string]any{"answers": answers}))
	}
	if err == nil {
		s.log.Printf("Accepted. The thread is another caller's, so what follows is not shown.\n")
	}
	return cmp.Or(err, errNoRun)
}

func (s *session) answers(ctx context.Context, t standing, words, byID []string) (fermata.Answers, error) {
	switch open := t.Questions; {
	case len(words) > 0 && len(byID) > 0:
		return nil, usagef("give ANSWER or --answer, but not both")
	case len(open) == 0:
		return nil, exitRefused.errorf("thread %q is %s, with no open question; it may have been answered already", t.ThreadID, t.Status)
	case len(words) > 0 && len(open) == 1:
		// It would be taken for text, which is hardly what was meant.
		if id, _, assigns := strings.Cut(words[0], "="); assigns && len(id) >= 6 && strings.HasPrefix(open[0].ID, strings.TrimSuffix(id, ":")) {
			return nil, usagef("to name the question, write --answer %s", term.Quote(words[0]))
		}
		byID = []string{open[0].ID + "=" + strings.Join(words, " ")}
	case len(byID) > 0:
	case len(words) == 0 && s.interactive():
		return s.interview(ctx, open)
	default:
		for _, q := range open {
			showQuestion(s.log, q)
		}
		s.log.Printf("\n")
		return nil, usagef("the thread has %s; answer with --answer ID=ANSWER", plural(len(open), "open question"))
	}
	answers, err := typed.Answers(t.Questions, byID)
	if err != nil {
		return nil, usageError{err}
	}
	return answers, nil
}

// interview asks each question until it gets an answer that fits, or an empty line.
func (s *session) interview(ctx context.Context, open []wire.Question) (fermata.Answers, error) {
	answers := fermata.Answers{}
	for _, q := range open {
		for showQuestion(s.log, q); answers[q.ID] == nil; {
			line, err := s.ask(ctx, "  Answer (or nothing, to leave it open): ")
			if err != nil {
				return nil, err
			} else if strings.TrimSpace(line) == "" {
				break
			}
			answer, err := typed.Answer(q, line)
			if err == nil && len(q.Schema) > 0 {
				err = schema.Validate(q.Schema, answer)
			}
			if err != nil {
				s.log.Printf("  %s\n", term.Line(err.Error()))
			} else {
				answers[q.ID] = answer
			}
		}
	}
	if s.log.Printf("\n"); len(answers) == 0 {
		s.log.Printf("Nothing was answered.\n")
		return nil, exitUnfinished
	}
	return answers, nil
}
