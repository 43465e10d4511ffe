package cli

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/wire"
)

func (p program) decisions() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "decisions THREAD",
		Short:             "List who ran, answered, edited, signalled or cancelled a thread, and when",
		Long:              "List who ran, answered, edited, signalled or cancelled a thread, and when: oldest first,\non all branches, and also from before it was pruned.",
		Args:              takes(1, 1),
		ValidArgsFunction: p.completeThreads(1),
	}
	addLimit(cmd)
	return p.connected(cmd, reads, func(ctx context.Context, s *session, args []string) error {
		query := url.Values{}
		_, err := listing[wire.Decision]{
			header: []string{"TIME", "BY", "WHAT", "DETAIL"},
			row: func(e wire.Decision) []string {
				what := strings.TrimSpace(e.Kind + " " + e.Name)
				if e.Unused {
					what += " (too late)"
				}
				return []string{e.Time.UTC().Format(time.RFC3339), cmp.Or(e.By, "-"), what, decided(e)}
			},
			none: "No decisions yet.",
		}.show(s, pages(ctx, s.api, threadRoute(args[0], "/decisions"), query, func(page wire.DecisionPage) ([]wire.Decision, bool) {
			return page.Decisions, advance(query, len(page.Decisions), page.Total)
		}))
		return err
	})
}

func decided(e wire.Decision) string {
	what := brief(detail(wire.Action{Value: e.Value, Writes: e.Writes}))
	if e.Question != nil {
		what += " to " + questionLine(wire.Question{Question: e.Question})
	}
	return what
}
