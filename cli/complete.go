package cli

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/wire"
)

// offer completes from the command's target. A shell has nowhere to show an error.
func (p program) offer(cmd *cobra.Command, list func(context.Context, *session) []cobra.Completion) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	cmd.SetContext(ctx)
	var offers []cobra.Completion
	_ = p.inSession(cmd, reads, func(s *session) error {
		offers = list(ctx, s)
		return nil
	})
	return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// completeThreads completes a command's first few arguments, or all if that is negative.
func (p program) completeThreads(count int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if count >= 0 && len(args) >= count {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return p.offer(cmd, func(ctx context.Context, s *session) (offers []cobra.Completion) {
			page, _ := get[wire.ThreadPage](ctx, s.api, "threads", url.Values{"prefix": {prefix}})
			for _, t := range page.Threads {
				// Bash expands what it is offered, so only words that need no quoting are.
				if about := t.Graph + ", " + t.Status; term.Quote(t.ThreadID) == t.ThreadID {
					offers = append(offers, describe(t.ThreadID, about))
				}
			}
			return offers
		})
	}
}

func describe(word, about string) cobra.Completion {
	return cobra.CompletionWithDesc(word, unsafeInShell.ReplaceAllString(about, "?"))
}

func (p program) completeCheckpoints(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return p.completeThreads(1)(cmd, args, prefix)
	}
	return p.offer(cmd, func(ctx context.Context, s *session) (offers []cobra.Completion) {
		page, _ := get[wire.HistoryPage](ctx, s.api, threadRoute(args[0], "/history"), nil)
		for _, m := range page.Checkpoints {
			offers = append(offers, describe(fmt.Sprint(m.ID), "next "+nextOf(m)))
		}
		return offers
	})
}

func (p program) completeGraphs(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if cmd.Flag(flagServer) == nil || !cmd.Flag(flagServer).Changed && env(flagServer) == "" {
		graphs, _ := p.ownGraphs(cmd.Context())
		return slices.Sorted(maps.Keys(graphs)), cobra.ShellCompDirectiveNoFileComp
	}
	return p.offer(cmd, func(ctx context.Context, s *session) (offers []cobra.Completion) {
		graphs, _ := s.graphs(ctx)
		for _, graph := range graphs {
			if term.Quote(graph.GraphID) == graph.GraphID {
				offers = append(offers, graph.GraphID)
			}
		}
		return offers
	})
}

var unsafeInShell = regexp.MustCompile(`[^\pL\pN ,./_()-]`)
