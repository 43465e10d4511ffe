package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/store"
)

// exitCode is also an error, of a command that has said all that it has to.
type exitCode int

const (
	exitOK exitCode = iota
	exitError
	exitUsage
	exitUnfinished
	exitNotFound
	exitRefused
	exitRunFailed
	exitNoAccess
	exitAtRisk
	exitInterrupted exitCode = 130
)

const exitHelp = `Exit codes:
  0 done          3 the thread is paused or stopped   6 the run failed
  1 an error      4 no such store, thread or graph    7 no access to the server
  2 wrong usage   5 refused, and nothing changed      8 check found threads at risk
  130 interrupted`

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// codedError is an error whose exit code is known where it is made.
type codedError struct {
	error
	code exitCode
}

func (e codedError) Unwrap() error { return e.error }

func (c exitCode) errorf(format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), c}
}

func is[E error](err error) bool {
	var target E
	return errors.As(err, &target)
}

func codeOf(err error) exitCode {
	if code, ok := errors.AsType[exitCode](err); ok {
		return code
	}
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	if reply, ok := errors.AsType[*remote.Error](err); ok {
		return codeOfReply(reply)
	}
	switch {
	case is[*fermata.AnswerError](err):
		return exitRefused
	case is[usageError](err):
		return exitUsage
	case errors.Is(err, store.ErrNotFound):
		return exitNotFound
	case is[*url.Error](err):
		return exitNoAccess
	default:
		return exitError
	}
}

func codeOfReply(reply *remote.Error) exitCode {
	switch status := reply.Status; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status > http.StatusInternalServerError:
		return exitNoAccess
	case reply.Code == string(wire.CodeNotFound):
		return exitNotFound
	case status/100 == 4:
		return exitRefused
	case status == 0:
		return exitRunFailed
	default:
		return exitError
	}
}

// report writes an error for people, and returns its exit code.
func report(ctx context.Context, cmd *cobra.Command, err error) int {
	if err == nil {
		return int(exitOK)
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		return int(exitInterrupted)
	}
	log, code := term.NewWriter(cmd.ErrOrStderr()), codeOf(err)
	log.Printf("%s: %s\n", cmd.Root().Name(), term.Indent(strings.TrimSpace(explain(err)), "  "))
	if code == exitUsage {
		log.Printf("See '%s --help'.\n", cmd.CommandPath())
	}
	return int(code)
}

func explain(err error) string {
	if errors.Is(err, remote.ErrUnauthorized) {
		return "the server wants an API key, or another one; set " + envName(flagAPIKey)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return "cannot reach the server: " + failure.Err.Error()
	}
	return err.Error()
}

// takes checks the number of a command's arguments against its Use, in which
// they are named. A negative most means any number.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch names := strings.Fields(cmd.Use)[1:]; {
		case len(args) < least:
			return fmt.Errorf("%s is missing: %s %s", names[len(args)], cmd.Root().Name(), cmd.Use)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("%q is one argument too many: %s %s", args[most], cmd.Root().Name(), cmd.Use)
		default:
			return nil
		}
	}
}
