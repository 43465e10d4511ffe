package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/term"
)

// session is one command's connection to a server. For a store that is a server
// inside this process, so every command is written once.
type session struct {
	*api
	cmd    *cobra.Command
	target target
	// out is for results, and log for progress, hints and prompts.
	out, log *term.Writer
	in       *bufio.Reader
	json     bool
}

// connected gives a command the flags that say where to work, and runs it there.
func (p program) connected(cmd *cobra.Command, need access, run func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	addTargetFlags(cmd, need)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return p.inSession(cmd, need, func(s *session) error { return run(cmd.Context(), s, args) })
	}
	return cmd
}

func (p program) inSession(cmd *cobra.Command, need access, run func(*session) error) (err error) {
	s := &session{cmd: cmd, out: term.NewWriter(cmd.OutOrStdout()), log: term.NewWriter(cmd.ErrOrStderr()), in: bufio.NewReader(cmd.InOrStdin())}
	s.json, _ = cmd.Flags().GetBool(flagJSON) // every connected command has it
	if s.target, err = p.targetOf(cmd, need); err != nil {
		return err
	}
	if s.target.server != "" {
		s.api, err = dial(s.target.server, s.target.apiKey)
	} else {
		s.api, err = p.host(cmd.Context(), s.target, need, s.log)
	}
	if err != nil {
		return err
	}
	defer func() {
		if closing := errors.Join(s.close(), s.out.Err()); closing != nil && (err == nil || is[exitCode](err)) {
			err = closing
		}
	}()
	return run(s)
}

func (s *session) printJSON(value any) error { return printJSON(s.out, value) }

// printJSON writes one value on one line.
func printJSON(out *term.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// command returns another command on the same target, ready to be pasted.
func (s *session) command(name string, args ...string) string {
	words := []string{invocation(s.cmd.Root().Name()), name}
	for _, flag := range []string{flagStore, flagServer} {
		if given := s.cmd.Flag(flag); given.Changed {
			words = append(words, "--"+flag, withoutSecret(given.Value.String()))
		}
	}
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		words = append(words, "--")
	}
	for _, arg := range args {
		words = append(words, term.Quote(arg))
	}
	return strings.Join(words, " ")
}

// invocation returns the words that started the program, as far as they can be known.
func invocation(name string) string {
	path := os.Args[0]
	switch info, known := debug.ReadBuildInfo(); {
	case strings.TrimSuffix(filepath.Base(path), ".exe") != name:
		return name
	case strings.Contains(path, "go-build") && known && info.Path != "command-line-arguments":
		return "go run " + info.Path
	default:
		return term.Quote(filepath.ToSlash(path))
	}
}

func withoutSecret(address string) string {
	parsed, err := url.Parse(address)
	if strings.Contains(strings.ToLower(address), "password") || strings.Contains(address, "@") && (err != nil || hasPassword(parsed)) {
		return "URL"
	}
	return term.Quote(address)
}

func hasPassword(address *url.URL) bool {
	_, has := address.User.Password()
	return has
}

func (s *session) interactive() bool { return term.Interactive(s.cmd.InOrStdin()) }

// ask reads a line. The end of the input counts as an interruption.
func (s *session) ask(ctx context.Context, prompt string) (string, error) {
	s.log.Printf("%s", prompt)
	line, err := unlessCancelled(ctx, func() (string, error) { return s.in.ReadString('\n') })
	if errors.Is(err, io.EOF) || ctx.Err() != nil {
		s.log.Printf("\n")
		return "", exitInterrupted
	}
	return strings.TrimRight(line, "\r\n"), err
}

// unlessCancelled is for work that reads the standard input. Such a read cannot be
// stopped, so when ctx ends it is left behind for the process's exit.
func unlessCancelled[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var (
		value T
		done  = make(chan error, 1)
	)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

// readFile gives a file to read, or the standard input for "-".
func readFile[T any](ctx context.Context, s *session, name string, read func(io.Reader) (T, error)) (value T, err error) {
	var in io.Reader = s.in
	if name == "-" {
		name = "the standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return value, err
		}
		defer file.Close()
		in = file
	}
	if value, err = unlessCancelled(ctx, func() (T, error) { return read(in) }); err != nil {
		return value, fmt.Errorf("%s: %w", name, err)
	}
	return value, nil
}
