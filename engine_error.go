package fermata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
)

// This file sorts errors, and carries them into the journal and back.

var errGoexit = errors.New("the goroutine exited without returning, as runtime.Goexit and t.Fatal make it")

// protect calls the user's code, turning a panic into an error.
func protect(call func() error) (err error) {
	defer catch(&err)
	return call()
}

func catch(err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{Value: value, Stack: debug.Stack()}
	}
}

// isPause does not look inside err: a failure may wrap a pause, and is still a failure.
func isPause(err error) bool { return err == ErrPaused } //nolint:errorlint // see above

// errStopped explains why a context has ended.
func errStopped(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return context.Cause(ctx)
}

// isPermanent reports an error that trying again would only repeat.
func isPermanent(err error) bool {
	return errors.Is(err, ErrMisuse) || errors.Is(err, ErrAmbiguous) || errors.Is(err, ErrTooDeep) ||
		errors.Is(err, ErrStepLimit) || errors.Is(err, ErrIncompatible) ||
		has[*PanicError](err) || has[*StateError](err) || has[*ConflictError](err) ||
		has[*StuckJoinError](err) || has[*UnknownNodeError](err)
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// errorText is an error as the journal keeps it.
func errorText(err error) string {
	const maxBytes = 8 << 10
	if err == nil {
		return ""
	}
	text := fmt.Sprint(err) // survives an Error method that panics
	return cmp.Or(strings.ToValidUTF8(text[:min(len(text), maxBytes)], "\uFFFD"), "error")
}

// errorTexts returns the text of an error, and then those of its first few causes.
func errorTexts(err error) (texts []string) {
	const maxCauses = 16
	if recalled, ok := err.(recalledError); ok { //nolint:errorlint // a wrapped one has a text of its own
		return recalled
	}
	for queue := []error{err}; len(queue) > 0 && len(texts) <= maxCauses; queue = queue[1:] {
		texts = append(texts, errorText(queue[0]))
		switch wrapper := queue[0].(type) { //nolint:errorlint // this is the walk that errors.As makes
		case interface{ Unwrap() error }:
			queue = append(queue, wrapper.Unwrap())
		case interface{ Unwrap() []error }:
			queue = append(queue, wrapper.Unwrap()...)
		}
	}
	return texts
}

// recalledError is an error read back from its [errorTexts].
type recalledError []string

func (e recalledError) Error() string        { return e[0] }
func (e recalledError) Is(target error) bool { return slices.Contains(e, errorText(target)) }
