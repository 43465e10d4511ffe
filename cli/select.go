package cli

import (
	"context"
	"iter"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

const (
	statusDone    = string(fermata.StatusDone)
	statusRunning = string(fermata.StatusRunning)
	statusPaused  = string(fermata.StatusPaused)
	statusFailed  = string(fermata.StatusFailed)
	statusStopped = string(fermata.StatusStopped)
)

// filter holds the flags that choose threads.
type filter struct {
	graph, prefix string
	statuses      choice
	olderThan     age
}

func (f *filter) addFlags(cmd *cobra.Command) {
	f.statuses.many = true
	cmd.Flags().StringVar(&f.graph, "graph", "", "only threads of the graph with this `name`")
	cmd.Flags().StringVar(&f.prefix, "prefix", "", "only threads whose IDs start with this `text`")
	cmd.Flags().Var(&f.olderThan, "older-than", "only threads unchanged for so long, such as 12h or 30d")
	addChoice(cmd, &f.statuses, "status", "only threads that are", statusDone, statusRunning, statusPaused, statusFailed, statusStopped)
}

func (f *filter) empty() bool {
	return f.graph == "" && f.prefix == "" && f.statuses.chosen == nil && f.olderThan == 0
}

func (f *filter) query() url.Values {
	statuses := f.statuses.chosen
	if slices.Contains(statuses, statusStopped) { // a thread whose process died was last written as running
		statuses = append(slices.Clip(statuses), statusRunning)
	}
	return url.Values{"graph": {f.graph}, "status": statuses}
}

func (f *filter) matches(entry wire.ThreadEntry) bool {
	return strings.HasPrefix(entry.ThreadID, f.prefix) &&
		(f.statuses.chosen == nil || slices.Contains(f.statuses.chosen, entry.Status)) &&
		(f.olderThan == 0 || time.Since(entry.UpdatedAt) >= time.Duration(f.olderThan))
}

// list yields the last to change first or, with a prefix, in the order of IDs.
func (f *filter) list(ctx context.Context, a *api) iter.Seq2[wire.ThreadEntry, error] {
	query := f.query()
	query.Set("prefix", f.prefix)
	return pages(ctx, a, "threads", query, func(page wire.ThreadPage) ([]wire.ThreadEntry, bool) {
		more := advance(query, len(page.Threads), page.Total)
		return f.keep(page.Threads), more
	})
}

// scan goes by ID, so it skips no thread that changes meanwhile.
func (f *filter) scan(ctx context.Context, a *api) iter.Seq2[wire.ThreadEntry, error] {
	query := f.query()
	query.Set("after_id", "")
	return pages(ctx, a, "threads", query, func(page wire.ThreadPage) ([]wire.ThreadEntry, bool) {
		if len(page.Threads) < pageSize {
			return f.keep(page.Threads), false
		}
		query.Set("after_id", page.Threads[pageSize-1].ThreadID)
		return f.keep(page.Threads), true
	})
}

func (f *filter) keep(entries []wire.ThreadEntry) []wire.ThreadEntry {
	return slices.DeleteFunc(entries, func(entry wire.ThreadEntry) bool { return !f.matches(entry) })
}

// selection is the threads that a command works on: those named, or else those that match.
type selection struct {
	filter
	all bool
}

func (s *selection) addFlags(cmd *cobra.Command) {
	s.filter.addFlags(cmd)
	cmd.Flags().BoolVar(&s.all, "all", false, "every thread")
}

func (s *selection) threads(ctx context.Context, in *session, named []string) (ids []string, err error) {
	for _, name := range []string{"graph", "prefix"} { // a script's empty variable must not mean every thread
		if flag := in.cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return nil, usagef("--%s is empty", name)
		}
	}
	switch filtered := s.all || !s.empty(); {
	case len(named) > 0 && filtered:
		return nil, usagef("name the threads or choose them with flags, but not both")
	case len(named) > 0:
		return slices.Compact(slices.Sorted(slices.Values(named))), nil
	case !filtered:
		return nil, usagef("name some threads, or choose them with --all, --graph, --status, --prefix or --older-than")
	}
	for entry, err := range s.scan(ctx, in.api) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, entry.ThreadID)
	}
	return ids, nil
}
