package native

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

// causes has the errors inside each action that has yet to end, by its address.
type causes map[string][]string

// add takes the actions in the order in which they ended, and reports whether one
// failed only by passing on the failure of an action inside it.
func (c causes) add(a fermata.Action) (passedOn bool) {
	inner := c[a.Address]
	delete(c, a.Address)
	if a.Outcome != fermata.OutcomeFailed {
		return false
	}
	if a.Parent != "" {
		firstLine, _, _ := strings.Cut(a.Error, "\n") // a long error is stored cut short
		c[a.Parent] = append(c[a.Parent], firstLine)
	}
	// Each graph on the way up puts its node's name before the error's last clause.
	return slices.ContainsFunc(inner, func(cause string) bool {
		return strings.Contains(a.Error, cause[strings.LastIndex(cause, ": ")+1:])
	})
}

var stackFrame = regexp.MustCompile(`(?m)^(\S+)\(.*\)\n\t(.+):(\d+)`)

// sourceOfPanic reads the stack in the text of a [fermata.PanicError]. It returns nil for any other text.
func sourceOfPanic(text string) *wire.Source {
	_, stack, _ := strings.Cut(text, "\npanic(")
	for _, frame := range stackFrame.FindAllStringSubmatch(stack, -1) {
		if function := frame[1]; !strings.HasPrefix(function, "runtime.") && !strings.HasPrefix(function, "internal/") {
			line, _ := strconv.Atoi(frame[3])
			return &wire.Source{Function: path.Base(function), File: path.Base(frame[2]), Line: line}
		}
	}
	return nil
}
