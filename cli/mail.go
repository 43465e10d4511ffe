package cli

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/wire"
)

const keyHelp = "do nothing if the thread has been sent this `key` before"

func (p program) signal() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "signal THREAD TOPIC JSON",
		Short:             "Send a thread a signal, which it keeps until it receives it",
		Example:           p.examples(`signal order-7 paid '{"receipt": "r-91"}' --key payment-91`, `signal order-8 note '"call first"' --graph order`),
		Args:              takes(3, 3),
		ValidArgsFunction: p.completeThreads(1),
	}
	key := cmd.Flags().String("key", "", keyHelp)
	graph := cmd.Flags().String("graph", "", "make the thread, for this `graph`, if it does not exist yet")
	return p.connected(cmd, steers, func(ctx context.Context, s *session, args []string) error {
		thread, topic, value := args[0], args[1], []byte(args[2])
		if topic == "" || !json.Valid(value) {
			return usagef(`a signal needs a topic and a JSON value; write a text as '"text"'`)
		}
		route := threadRoute(thread, "/signals/"+strings.ReplaceAll(url.PathEscape(topic), ".", "%2E"))
		return s.post(ctx, thread, *key, route, url.Values{"graph": {*graph}}, value)
	})
}

func (p program) cancel() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel THREAD",
		Short: "Stop a thread's runs on a server, or with --undo cancel its work for good",
		Long: `Stop a thread's runs on a server, keeping what they have finished for continue.

With --undo, cancel the thread's work itself, whether it is running or paused. Its questions close,
and the nodes that its graph has for undoing run.`,
		Example:           p.examples("cancel rollout-42", "cancel order-7 --undo --reason 'the customer withdrew'"),
		Args:              takes(1, 1),
		ValidArgsFunction: p.completeThreads(1),
	}
	undo := cmd.Flags().Bool("undo", false, "cancel the thread's work, and have it undone")
	reason := cmd.Flags().String("reason", "", "with --undo, record this `text`")
	key := cmd.Flags().String("key", "", "with --undo, "+keyHelp)
	addTargetFlags(cmd, reads)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, thread := cmd.Context(), args[0]
		switch {
		case *undo:
			return p.inSession(cmd, steers, func(s *session) error {
				return s.post(ctx, thread, *key, threadRoute(thread, "/cancel"), nil, wire.Raw(wire.CancelRequest{Reason: *reason}))
			})
		case *reason != "" || *key != "":
			return usagef("--reason and --key go with --undo")
		}
		return p.inSession(cmd, reads, func(s *session) error { return s.cancelRuns(ctx, thread) })
	}
	return cmd
}

// post puts something in a thread's mailbox.
func (s *session) post(ctx context.Context, thread, key, route string, query url.Values, body []byte) error {
	if _, err := s.sendOnce(ctx, key, http.MethodPost, route, query, body); err != nil {
		return err
	}
	s.log.Printf("It is in the mailbox of thread %s.\n", term.Quote(thread))
	if s.target.server == "" {
		s.log.Printf("If no server or runner is at work on this store, deliver it with: %s\n", s.command("continue", thread))
	}
	return nil
}
