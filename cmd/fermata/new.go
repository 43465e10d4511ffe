package main

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/fermata/fermata/internal/term"
)

//go:embed _starter/*
var starter embed.FS

func newCommand() *cobra.Command {
	var modulePath, checkout string
	cmd := &cobra.Command{
		Use:   "new DIRECTORY",
		Short: "Write a small agent project that runs with no key",
		Long: `Write a small agent project that runs with no key. No file is overwritten.

The project uses the release of Fermata that this command is or, if it was built from a
checkout, that checkout.`,
		Example: "  " + name + " new my-agent",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := filepath.Clean(args[0])
			from, err := findSource(checkout)
			if err != nil {
				return err
			}
			files, err := projectFiles(cmp.Or(modulePath, moduleFor(dir)), from)
			if err != nil {
				return err
			}
			if err := writeAll(dir, files); err != nil {
				return err
			}
			if strings.HasPrefix(dir, "-") {
				dir = "./" + dir
			}
			out := term.NewWriter(cmd.OutOrStdout())
			out.Printf("Wrote a support agent, which uses %s. Start it with:\n\n", term.Line(from.String()))
			out.Printf("  cd %s && go mod tidy && go run . serve\n", term.Quote(filepath.ToSlash(dir)))
			return out.Err()
		},
	}
	cmd.Flags().StringVar(&modulePath, "module", "", "the project's module `path` (default: example.com/DIRECTORY)")
	cmd.Flags().StringVar(&checkout, "checkout", "", "use the checkout of Fermata in this `directory`")
	return cmd
}

var notInPaths = regexp.MustCompile(`[^a-z0-9]+`)

func moduleFor(dir string) string {
	if whole, err := filepath.Abs(dir); err == nil {
		dir = whole
	}
	path := "example.com/" + strings.Trim(notInPaths.ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-"), "-")
	if module.CheckPath(path) != nil {
		return "example.com/agent"
	}
	return path
}

func projectFiles(modulePath string, from source) (map[string][]byte, error) {
	if err := module.CheckImportPath(modulePath); err != nil {
		return nil, fmt.Errorf("--module: %w", err)
	}
	goMod := fmt.Appendf(nil, "module %s\n\ngo 1.26.0\n\nrequire %s %s\n", modulePath, fermataModule, cmp.Or(from.version, "v0.0.0"))
	if from.version == "" {
		goMod = fmt.Appendf(goMod, "\nreplace %s => %s\n", fermataModule, modfile.AutoQuote(filepath.ToSlash(from.dir)))
	}
	files := map[string][]byte{"go.mod": goMod, "go.sum": from.sums(), ".gitignore": []byte("threads.db*\n")}
	err := fs.WalkDir(starter, "_starter", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[entry.Name()], err = starter.ReadFile(path)
		}
		return err
	})
	return files, err
}

// writeAll writes nothing if any of the files is there already.
func writeAll(dir string, files map[string][]byte) error {
	names := slices.Sorted(maps.Keys(files))
	for _, file := range names {
		if _, err := os.Lstat(filepath.Join(dir, file)); err == nil {
			return fmt.Errorf("%s exists already; choose a new directory", filepath.Join(dir, file))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, file := range names {
		if err := os.WriteFile(filepath.Join(dir, file), files[file], 0o666); err != nil {
			return err
		}
	}
	return nil
}
