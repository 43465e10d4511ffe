package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/term"
)

const (
	modulePath = "github.com/fermata/fermata"
	unreleased = "(devel)"
)

type build struct {
	// Version is the program's own, and Fermata the library's.
	Version string `json:"version"`
	Fermata string `json:"fermata"`
	// Format is the newest stored format that it reads.
	Format   int    `json:"format"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func currentBuild() build {
	b := build{Version: unreleased, Fermata: unreleased, Format: journal.Format, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(info.Main.Version, unreleased)
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == modulePath {
				b.Fermata = cmp.Or(cmp.Or(module.Replace, module).Version, unreleased)
			}
		}
	}
	return b
}

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			out, b := term.NewWriter(cmd.OutOrStdout()), currentBuild()
			if asJSON {
				return printJSON(out, b)
			}
			out.Printf("%s %s\n", cmd.Root().Name(), b.Version)
			if b.Fermata != b.Version {
				out.Printf("Fermata %s\n", b.Fermata)
			}
			out.Printf("stored format %d, %s, %s\n", b.Format, b.Go, b.Platform)
			return out.Err()
		},
	}
	cmd.Flags().BoolVar(&asJSON, flagJSON, false, "print JSON")
	return cmd
}
