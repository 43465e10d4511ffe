package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote"
)

// errSkipped is the result for a thread that turned out to need nothing.
var errSkipped = errors.New("skipped")

// handled is what came of one thread among many.
type handled struct {
	ThreadID string `json:"thread_id"`
	// Result is what was done, such as "deleted", or else "skipped" or "failed".
	Result string `json:"result"`
	Error  string `json:"error,omitempty"`
}

// each does something to threads, and goes on past those that are refused. It
// returns the exit code of the first of them.
func (s *session) each(ctx context.Context, done string, threads []string, do func(thread string) error) (result error) {
	counts := map[string]int{}
	defer func() { s.summarize(done, counts) }()
	for i, thread := range threads {
		s.log.Status(fmt.Sprintf("%d of %d: %s", i+1, len(threads), thread))
		h, err := handled{ThreadID: thread, Result: done}, do(thread)
		switch code := codeOf(err); {
		case err == nil:
		case errors.Is(err, errSkipped):
			h.Result = "skipped"
		case ctx.Err() != nil || code == exitNoAccess || code == exitError && !is[*remote.Error](err):
			return err
		default:
			if h.Result, h.Error = "failed", err.Error(); result == nil {
				result = code
			}
			s.log.Status("")
			s.log.Printf("%s: %s\n", s.cmd.Root().Name(), term.Indent(h.Error, "  "))
		}
		if counts[h.Result]++; s.json {
			if err := s.printJSON(h); err != nil {
				return err
			}
		}
	}
	return result
}

func (s *session) summarize(done string, counts map[string]int) {
	if s.log.Status(""); s.json {
		return
	}
	parts := []string{strings.ToUpper(done[:1]) + done[1:] + " " + plural(counts[done], "thread")}
	for _, other := range []string{"skipped", "failed"} {
		if counts[other] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[other], other))
		}
	}
	s.log.Printf("%s.\n", strings.Join(parts, "; "))
}

// removal holds the flags of a command that cannot be undone.
type removal struct {
	selection
	yes, dryRun bool
}

func (r *removal) addFlags(cmd *cobra.Command) {
	r.selection.addFlags(cmd)
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask before acting on threads that flags chose")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "only list the threads")
}

func (r *removal) run(ctx context.Context, s *session, named []string, done string, do func(thread string) error) error {
	threads, err := r.threads(ctx, s, named)
	if err != nil {
		return err
	}
	chosen := len(named) == 0
	if r.dryRun {
		done, do = "matched", func(thread string) error {
			if !s.json {
				s.log.Status("")
				s.out.Printf("%s\n", term.Line(thread))
			}
			return s.out.Err()
		}
	} else if chosen && len(threads) > 0 && !r.yes {
		if err := s.confirm(ctx, s.cmd.Name()+" "+plural(len(threads), "thread"), ", or --dry-run to list them"); err != nil {
			return err
		}
	}
	return s.each(ctx, done, threads, func(thread string) error {
		// It may have gone, or come back to life, since it was chosen.
		entry, err := s.idle(ctx, thread)
		switch {
		case chosen && (errors.Is(err, fermata.ErrNotFound) || entry.ThreadID != "" && !r.matches(entry)):
			return errSkipped
		case err != nil:
			return err
		default:
			return do(thread)
		}
	})
}

func (s *session) confirm(ctx context.Context, what, alternative string) error {
	if !s.interactive() {
		return usagef("this would %s for good; add --yes to go ahead%s", what, alternative)
	}
	reply, err := s.ask(ctx, "This will "+what+" for good. Go ahead? [y/N] ")
	if reply = strings.ToLower(strings.TrimSpace(reply)); err == nil && reply != "y" && reply != "yes" {
		return exitRefused.errorf("nothing was changed")
	}
	return err
}

func (p program) delete() *cobra.Command {
	var r removal
	cmd := &cobra.Command{
		Use:               "delete [THREAD...]",
		Aliases:           []string{"rm"},
		Short:             "Delete threads, with all their history",
		Example:           p.examples("delete rollout-42", "delete --status done --older-than 30d --yes"),
		ValidArgsFunction: p.completeThreads(-1),
	}
	r.addFlags(cmd)
	return p.connected(cmd, reads, func(ctx context.Context, s *session, args []string) error {
		return r.run(ctx, s, args, "deleted", func(thread string) error {
			// A run that is queued may hold an answer that has been accepted.
			if waiting, err := s.runsOf(ctx, thread, unended); err != nil {
				return err
			} else if len(waiting) > 0 {
				return exitRefused.errorf("thread %q has a run that is waiting; cancel that first:\n%s", thread, s.command("cancel", thread))
			}
			return s.client.DeleteThread(ctx, thread)
		})
	})
}

func (p program) prune() *cobra.Command {
	var (
		r    removal
		keep int
	)
	cmd := &cobra.Command{
		Use:               "prune --keep N [THREAD...]",
		Short:             "Drop the old history of threads",
		Long:              "Drop all but the newest checkpoints of threads. Their state, open questions and recorded work stay.",
		Example:           p.examples("prune --keep 10 rollout-42", "prune --keep 1 --older-than 7d --yes"),
		ValidArgsFunction: p.completeThreads(-1),
	}
	cmd.Flags().IntVar(&keep, "keep", 0, "how `many` checkpoints to keep, at least 1")
	r.addFlags(cmd)
	return p.connected(cmd, reads, func(ctx context.Context, s *session, args []string) error {
		if keep < 1 {
			return usagef("say how many checkpoints to keep, with --keep 1 or more")
		}
		return r.run(ctx, s, args, "pruned", func(thread string) error {
			_, err := s.send(ctx, http.MethodPost, threadRoute(thread, "/prune"), nil, wire.Raw(wire.Prune{Keep: keep}))
			return err
		})
	})
}
