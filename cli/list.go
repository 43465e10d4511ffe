package cli

import (
	"context"
	"iter"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/wire"
)

// listing is how a command shows a list.
type listing[T any] struct {
	header []string
	row    func(T) []string
	// none is what people are told of an empty one.
	none string
}

const (
	flagLimit    = "limit"
	defaultLimit = 50
)

func addLimit(cmd *cobra.Command) {
	cmd.Flags().UintP(flagLimit, "n", 0, "show at most this `many`, or 0 for all (default 50 in a table, all with --json)")
}

// show reports whether it showed anything.
func (l listing[T]) show(s *session, items iter.Seq2[T, error]) (bool, error) {
	limit, err := s.cmd.Flags().GetUint(flagLimit)
	if err == nil && !s.json && !s.cmd.Flag(flagLimit).Changed {
		limit = defaultLimit
	}
	rows, count, cut := [][]string{l.header}, uint(0), false
	for item, err := range items {
		if cut = limit > 0 && count == limit; cut {
			break
		}
		if count++; err == nil && s.json {
			err = s.printJSON(item)
		} else if err == nil {
			rows = append(rows, l.row(item))
		}
		if err != nil {
			return false, err
		}
	}
	switch {
	case s.json:
	case count == 0:
		s.log.Printf("%s\n", l.none)
	default:
		if s.out.Table(rows); cut {
			s.log.Printf("There are more. Add --limit 0 to see all.\n")
		}
	}
	return count > 0, nil
}

func (p program) threads() *cobra.Command {
	var f filter
	cmd := &cobra.Command{
		Use:     "threads",
		Aliases: []string{"ls"},
		Short:   "List threads, the last to change first",
		Example: p.examples("threads --store sqlite:threads.db", "threads --server http://localhost:2024 --status paused,failed --json"),
		Args:    takes(0, 0),
	}
	f.addFlags(cmd)
	addLimit(cmd)
	return p.connected(cmd, reads, func(ctx context.Context, s *session, _ []string) error {
		_, err := listing[wire.ThreadEntry]{
			header: []string{"THREAD", "GRAPH", "STATUS", "QUESTIONS", "UPDATED"},
			row: func(t wire.ThreadEntry) []string {
				if t.Error != "" {
					t.Status = "damaged"
				}
				return []string{t.ThreadID, t.Graph, t.Status, strconv.Itoa(t.Questions), relative(t.UpdatedAt)}
			},
			none: "No threads.",
		}.show(s, f.list(ctx, s.api))
		return err
	})
}

// openQuestion is a line of the inbox.
type openQuestion struct {
	ThreadID string `json:"thread_id"`
	Graph    string `json:"graph"`
	wire.Question
}

func (p program) inbox() *cobra.Command {
	var graph string
	cmd := &cobra.Command{
		Use:               "inbox [THREAD...]",
		Short:             "List the open questions of all threads",
		ValidArgsFunction: p.completeThreads(-1),
	}
	cmd.Flags().StringVar(&graph, "graph", "", "only threads of the graph with this `name`")
	addLimit(cmd)
	return p.connected(cmd, reads, func(ctx context.Context, s *session, threads []string) error {
		for _, thread := range threads { // a mistyped one would look as if it had no questions
			if _, err := s.entry(ctx, thread); err != nil {
				return err
			}
		}
		shown, err := listing[openQuestion]{
			header: []string{"THREAD", "ID", "FROM", "DEADLINE", "QUESTION"},
			row: func(q openQuestion) []string {
				return []string{q.ThreadID, short(q.ID), nodesOf(q.Path), relative(q.Deadline), questionLine(q.Question)}
			},
			none: "No open questions.",
		}.show(s, s.questions(ctx, url.Values{"graph": {graph}, "thread_id": threads}))
		if shown && !s.json {
			s.log.Printf("\nTo read one in full and answer it: %s\n", s.command("resume", "THREAD"))
		}
		return err
	})
}

func (a *api) questions(ctx context.Context, query url.Values) iter.Seq2[openQuestion, error] {
	return pages(ctx, a, "inbox", query, func(page wire.InboxPage) (open []openQuestion, more bool) {
		for _, entry := range page.Entries {
			for _, q := range entry.Questions {
				open = append(open, openQuestion{entry.Thread.ThreadID, entry.Thread.Graph, q})
			}
		}
		return open, advance(query, len(page.Entries), page.Total)
	})
}
