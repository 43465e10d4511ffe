package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/rekey"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/store"
)

// reencryptLogEvery is the pause between lines of progress where there is no terminal.
const reencryptLogEvery = 5 * time.Second

func (p program) reencrypt() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reencrypt",
		Aliases: []string{"re-encrypt", "rekey"},
		Short:   "Encrypt all of a store with its newest key",
		Long: "Encrypt all that a store holds, plain or under older keys, with the first key in $" + storeurl.KeysVariable + ".\n" +
			"First restart every process on the store with the same keys. They can then keep running.\n" +
			"It is safe to stop, and running it again does what is left.",
		Example: p.examples("reencrypt --store sqlite:threads.db"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			t, err := p.targetOf(cmd, reads)
			if err != nil {
				return err
			}
			if t.server != "" {
				return usagef("%s works on the store itself; give it --store URL", cmd.Name())
			}
			opened, err := openStore(cmd.Context(), t, false)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, opened.Close()) }()
			return reencrypt(cmd, opened)
		},
	}
	addTargetFlags(cmd, reads)
	cmd.Flag(flagServer).Hidden, cmd.Flag(flagAPIKey).Hidden = true, true
	return cmd
}

func reencrypt(cmd *cobra.Command, s store.Store) error {
	out, log := term.NewWriter(cmd.OutOrStdout()), term.NewWriter(cmd.ErrOrStderr())
	var (
		shown   rekey.Progress
		shownAt time.Time
	)
	result, err := rekey.Run(cmd.Context(), s, func(at rekey.Progress) {
		line := fmt.Sprintf("pass %d, %s: %d of %d", at.Pass, at.What, at.Seen, max(at.Seen, at.Total))
		if log.Width() > 0 {
			log.Status(line)
		} else if at.What != shown.What || at.Pass != shown.Pass || time.Since(shownAt) >= reencryptLogEvery {
			log.Printf("%s\n", line)
			shown, shownAt = at, time.Now()
		}
	})
	log.Status("")
	if errors.Is(err, store.ErrInvalid) {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	if asJSON, _ := cmd.Flags().GetBool(flagJSON); asJSON {
		return printJSON(out, result)
	}
	out.Printf("Rewrote %s. All is encrypted with key %s.\n", plural(result.Rewritten, "value"), result.Key)
	if len(result.Retired) > 0 {
		out.Printf("The store no longer needs %s, but its earlier backups do.\n", strings.Join(result.Retired, ", "))
	}
	return out.Err()
}
