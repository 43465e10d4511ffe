package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/wire"
)

func (p program) erase() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "erase CALLER",
		Short: "Delete all that belongs to one caller of a server",
		Long: `Delete a caller's threads, runs, webhooks, assistants, crons and memory. Its runs in progress
are cancelled. Stop letting the caller in first. After a failure, run it again.`,
		Example: p.examples("erase ann@example.com --yes"),
		Args:    takes(1, 1),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask first")
	return p.connected(cmd, access{records: true}, func(ctx context.Context, s *session, args []string) error {
		if args[0] == "" {
			return usagef("the caller's ID is empty")
		}
		if !yes {
			if err := s.confirm(ctx, fmt.Sprintf("erase all that belongs to %q", args[0]), ""); err != nil {
				return err
			}
		}
		var erased wire.Erased
		reply, err := s.send(ctx, http.MethodDelete, "callers/"+segment(args[0]), nil, nil)
		if err == nil {
			err = json.Unmarshal(reply, &erased)
		}
		switch {
		case err != nil:
			return err
		case s.json:
			return s.printJSON(erased)
		}
		s.log.Printf("Erased %s, %s, %s and %s of memory.\n",
			plural(erased.Threads, "thread"), plural(erased.Assistants, "assistant"), plural(erased.Crons, "cron"), plural(erased.Items, "item"))
		return nil
	})
}
