// Package channels retells a run's log as the events of the thread-centric protocol.
//
// Nothing is stored twice. The same log always gives the same events with the
// same numbers, so every connection to every replica agrees on them, and a run
// that was started by the classic routes can be followed too.
package channels

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/wire"
)

// The channels. An event's method is the name of its channel, or begins with that and a dot.
const (
	values      = "values"
	updates     = "updates"
	messages    = "messages"
	tools       = "tools"
	lifecycle   = "lifecycle"
	input       = "input"
	checkpoints = "checkpoints"
	tasks       = "tasks"
	custom      = "custom"
)

var names = []string{values, updates, messages, tools, lifecycle, input, checkpoints, tasks, custom}

// Modes returns the stream modes in which a run must log to fill every channel.
func Modes() []string {
	return []string{wire.ModeCheckpoints, wire.ModeCustom, wire.ModeMessagesTuple, wire.ModeTasks, wire.ModeTools, wire.ModeUpdates, wire.ModeValues}
}

// Event is one event of a thread.
type Event struct {
	Type   string `json:"type"`
	ID     string `json:"event_id"`
	Seq    int64  `json:"seq"`
	Method string `json:"method"`
	Params Params `json:"params"`

	// name is set on a custom event that has a channel of its own.
	name string
}

// Params says where an event happened, and what.
type Params struct {
	// Namespace leads to the graph, with "node:task" for each level.
	Namespace wire.List[string] `json:"namespace"`
	// Timestamp is in milliseconds. It is for whoever sends the event to set.
	Timestamp int64  `json:"timestamp"`
	Node      string `json:"node,omitempty"`
	Data      any    `json:"data"`
}

// data is the data of an event, whose members depend on its kind.
type data = map[string]any

// eventID has the one form from which clients can tell which run an event belongs to.
func eventID(run string, seq int64) string { return fmt.Sprintf("synth:%s:%d", run, seq) }

// maxFilters bounds the work that a subscription costs for each event.
const maxFilters = 1000

// Check says what is wrong with a subscription, if anything.
func Check(s wire.Subscription) error {
	switch {
	case len(s.Channels) == 0:
		return wire.Errorf(wire.CodeInvalid, "channels is missing; choose among %s", strings.Join(names, ", "))
	case len(s.Channels)+len(s.Namespaces) > maxFilters:
		return wire.Errorf(wire.CodeInvalid, "a subscription may have up to %d channels and namespaces", maxFilters)
	case s.Depth != nil && *s.Depth < 0 || s.Since != nil && *s.Since < 0:
		return wire.Errorf(wire.CodeInvalid, "depth and since cannot be negative")
	}
	for _, channel := range s.Channels {
		if !slices.Contains(names, channel) && !strings.HasPrefix(channel, custom+":") {
			return wire.Errorf(wire.CodeInvalid, "there is no channel %q; the channels are %s and custom:NAME", channel, strings.Join(names, ", "))
		}
	}
	return nil
}

// OnlyStatus reports whether a subscription asks how runs go, but not what they make.
func OnlyStatus(s wire.Subscription) bool {
	return !slices.ContainsFunc(s.Channels, func(channel string) bool { return channel != lifecycle && channel != input })
}

// Matches reports whether a subscription selects the event.
func (e Event) Matches(s wire.Subscription) bool {
	channel, _, _ := strings.Cut(e.Method, ".")
	switch {
	case s.Since != nil && e.Seq <= *s.Since:
		return false
	case !slices.Contains(s.Channels, channel) && (e.name == "" || !slices.Contains(s.Channels, custom+":"+e.name)):
		return false
	}
	within := func(prefix []string) bool {
		below := len(e.Params.Namespace) - len(prefix)
		return below >= 0 && (s.Depth == nil || below <= *s.Depth) && slices.EqualFunc(e.Params.Namespace[:len(prefix)], prefix, isHop)
	}
	return len(s.Namespaces) == 0 || slices.ContainsFunc(s.Namespaces, within)
}

// isHop also takes a node's name for any of its tasks.
func isHop(hop, wanted string) bool {
	return wanted == hop || wanted == nodeOf(hop)
}

func nodeOf(hop string) string {
	if i := strings.LastIndexByte(hop, ':'); i >= 0 {
		return hop[:i]
	}
	return hop
}

// decode leaves at zero what does not fit. The server wrote the log, and only
// a user's field that is not a conversation can have an unexpected shape.
func decode[T any](raw json.RawMessage) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}
