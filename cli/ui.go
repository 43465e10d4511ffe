package cli

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/server"
)

func (p program) ui() *cobra.Command {
	var addr string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show a store's threads in the inspector, or say where a server's is",
		Long: `Serve the inspector for a store, on loopback, until interrupted. It runs no graph, so it is safe
beside a server on the same store. With --server, print the address of that server's inspector.`,
		Args: takes(0, 0),
	}
	addTargetFlags(cmd, reads)
	cmd.Flags().StringVar(&addr, "addr", "0", "listen on this `port`, or 0 for any that is free")
	announce := func(out *term.Writer, address string) {
		if asJSON, _ := cmd.Flags().GetBool(flagJSON); asJSON {
			_ = printJSON(out, map[string]string{"url": address + inspectorPath}) // the inspector works without
		} else {
			out.Printf("Inspector: %s%s\n", address, inspectorPath)
		}
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		t, err := p.targetOf(cmd, reads)
		if err != nil {
			return err
		}
		if t.server != "" {
			return p.inSession(cmd, reads, func(s *session) error {
				_, err := s.graphs(cmd.Context())
				if err == nil {
					announce(s.out, t.server)
				}
				return err
			})
		}
		opened, err := openStore(cmd.Context(), t, false)
		if err != nil {
			return err
		}
		config := server.Config{Store: runs.Guest{Store: opened}, Logger: quietLogger(term.NewWriter(cmd.ErrOrStderr()))}
		return errors.Join(listenAndServe(cmd, config, addr, announce), opened.Close())
	}
	return cmd
}

func quietLogger(w *term.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelError}))
}
