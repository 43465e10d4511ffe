package journal

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// CallKind is the kind of a call inside a task.
type CallKind string

// The kinds of call.
const (
	CallDo    CallKind = "do"
	CallAsk   CallKind = "ask"
	CallGraph CallKind = "graph"

	CallSleep   CallKind = "sleep"
	CallReceive CallKind = "receive"
	CallDrain   CallKind = "drain"
	CallFirst   CallKind = "first"
)

// Key names a call among those of its parent, as in "do:charge#0".
type Key struct {
	Kind       CallKind
	Name       string
	Occurrence int
	// Variant tells apart calls that are otherwise the same, such as one Ask
	// with two different questions.
	Variant string
}

func (k Key) String() string {
	key := string(k.Kind) + ":" + url.PathEscape(k.Name) + "#" + strconv.Itoa(k.Occurrence)
	if k.Variant != "" {
		key += "#" + k.Variant
	}
	return key
}

// ParseKey is the inverse of [Key.String].
func ParseKey(key string) Key {
	kind, rest, _ := strings.Cut(key, ":")
	name, rest, _ := strings.Cut(rest, "#")
	occurrence, variant, _ := strings.Cut(rest, "#")
	k := Key{Kind: CallKind(kind), Variant: variant}
	k.Name, _ = url.PathUnescape(name)
	k.Occurrence, _ = strconv.Atoi(occurrence)
	return k
}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Name, other.Name), cmp.Compare(k.Occurrence, other.Occurrence),
		cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.Variant, other.Variant))
}

// IsTask reports whether the action is a task and not a call.
func (a *Action) IsTask() bool { return a.parent == nil }

// Address returns the action's identity, which neither a crash nor an edit
// changes, as in "9f2c…/3/pay#0/do:charge#0".
func (m *Machine) Address(a *Action) string { return m.AddressAt(a, a.owner.Step) }

// AddressAt returns the address that a task would have at another step of its frame.
func (m *Machine) AddressAt(a *Action, step int) string {
	prefix := m.Nonce
	if above := a.Above(); above != nil {
		prefix = m.Address(above)
	}
	if !a.IsTask() {
		return prefix + "/" + a.Name
	}
	return prefix + "/" + strconv.Itoa(step) + "/" + url.PathEscape(a.Name) + "#" + strconv.Itoa(a.occurrence)
}

// ID returns the public ID of a task or question.
func (m *Machine) ID(a *Action) string { return Hash(m.Address(a)) }

// IdempotencyKey returns the key of the action that has an address in a thread.
func IdempotencyKey(thread, address string) string { return Hash(thread + "\x00" + address) }

// Path returns the tasks from the root down to the action's own.
func (m *Machine) Path(a *Action) []Hop {
	var path []Hop
	for ; a != nil; a = a.owner.caller {
		task := a.Task()
		path = append(path, Hop{task.Name, m.ID(task)})
	}
	slices.Reverse(path)
	return path
}

// Hash returns 32 hex digits that stand for text.
func Hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// Random returns n random bytes in hex.
func Random(n int) string {
	buf := make([]byte, n)
	_, _ = rand.Read(buf) // it never fails
	return hex.EncodeToString(buf)
}

// Locator is the short form of an address that records use. It holds only for
// the machine as it stands, so it needs no step numbers: "0/do:charge#0".
func (a *Action) Locator() string {
	if a == nil {
		return ""
	}
	step := a.Name
	if a.IsTask() {
		step = strconv.Itoa(a.index)
	}
	if above := a.Above(); above != nil {
		return above.Locator() + "/" + step
	}
	return step
}

// maxLocatorSteps keeps a damaged record from building an endless tree.
const maxLocatorSteps = 4096

// locate returns the action at a locator, adding calls that are new, or nil for
// the empty locator.
func (m *Machine) locate(at string) (a *Action, err error) {
	if at == "" {
		return nil, nil
	}
	if strings.Count(at, "/") > maxLocatorSteps {
		return nil, fmt.Errorf("an action is nested over %d deep", maxLocatorSteps)
	}
	for step := range strings.SplitSeq(at, "/") {
		if a != nil && strings.Contains(step, ":") {
			a = a.Call(step)
			continue
		}
		frame := m.frameOf(a)
		i, err := strconv.Atoi(step)
		if err != nil || frame == nil || i < 0 || i >= len(frame.Tasks) {
			return nil, fmt.Errorf("there is no action at %q", at)
		}
		a = &frame.Tasks[i]
	}
	return a, nil
}

// frameOf returns the frame that runs in a call, or the root for nil.
func (m *Machine) frameOf(call *Action) *Frame {
	if call == nil {
		return &m.Root
	}
	return call.Frame
}
