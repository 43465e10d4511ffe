package fermata

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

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
