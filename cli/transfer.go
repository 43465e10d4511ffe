package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/store/memory"
)

func (p program) export() *cobra.Command {
	var (
		which selection
		file  string
	)
	cmd := &cobra.Command{
		Use:               "export [THREAD...]",
		Short:             "Write threads, with all their history, as JSON lines",
		Example:           p.examples("export rollout-42 > rollout.jsonl", "export --all --output backup.jsonl"),
		ValidArgsFunction: p.completeThreads(-1),
	}
	which.addFlags(cmd)
	cmd.Flags().StringVarP(&file, "output", "o", "-", "write to this `file`, which is replaced only if all goes well")
	return p.connected(cmd, reads, func(ctx context.Context, s *session, named []string) error {
		threads, err := which.threads(ctx, s, named)
		if err != nil {
			return err
		}
		write := func(out io.Writer) error {
			return s.each(ctx, "exported", threads, func(thread string) error {
				lines, err := s.send(ctx, http.MethodGet, threadRoute(thread, "/export"), nil, nil)
				if err == nil {
					_, err = out.Write(lines)
				} else if len(named) == 0 && errors.Is(err, fermata.ErrNotFound) {
					err = errSkipped
				}
				return err
			})
		}
		if file != "-" && len(threads) == 0 {
			return exitNotFound.errorf("no thread matches, so %s was not written", file)
		} else if file != "-" {
			return replaceFile(file, write)
		}
		if s.json = false; s.out.Width() > 0 { // the export is the JSON
			return write(s.out)
		}
		return write(cmd.OutOrStdout())
	})
}

// replaceFile leaves what the file held unless write succeeds.
func replaceFile(name string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return usagef("%s is not a plain file; leave out --output and redirect", name)
	}
	draft, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".*.tmp")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", name, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := write(draft); is[exitCode](err) {
		return codeOf(err).errorf("%s was not written", name)
	} else if err != nil {
		return err
	}
	if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), name)
}

func (p program) importThreads() *cobra.Command {
	var skipExisting bool
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Add the threads that export wrote",
		Long: `Add the threads that export wrote, from files or from - for the standard input.

All files are read into memory and checked before any thread is added. No thread is overwritten.`,
		Example: p.examples("import backup.jsonl --store sqlite:copy.db --create"),
		Args:    takes(1, -1),
	}
	cmd.Flags().BoolVar(&skipExisting, "skip-existing", false, "pass over threads whose IDs are taken")
	return p.connected(cmd, access{creates: true}, func(ctx context.Context, s *session, files []string) error {
		staged := memory.New()
		var threads []string
		for _, file := range files {
			s.log.Status("Reading " + file)
			more, err := readFile(ctx, s, file, func(r io.Reader) ([]string, error) { return fermata.Import(ctx, staged, r) })
			if s.log.Status(""); errors.Is(err, fermata.ErrExists) {
				err = fmt.Errorf("%w earlier in the input", err)
			} else if err == nil && len(more) == 0 { // as a failed export leaves it
				err = fmt.Errorf("%s holds no threads", file)
			}
			if err != nil {
				return exitRefused.errorf("%w; nothing was imported", err)
			}
			threads = append(threads, more...)
		}
		return s.each(ctx, "imported", threads, func(thread string) error {
			var lines bytes.Buffer
			if err := fermata.Export(ctx, staged, thread, &lines); err != nil {
				return err
			}
			_, err := s.send(ctx, http.MethodPost, "import", nil, lines.Bytes())
			if reply, ok := errors.AsType[*remote.Error](err); ok && reply.Status == http.StatusRequestEntityTooLarge {
				return fmt.Errorf("thread %q: %w; import it with --store", thread, err)
			} else if skipExisting && errors.Is(err, fermata.ErrExists) {
				return errSkipped
			}
			return err
		})
	})
}
