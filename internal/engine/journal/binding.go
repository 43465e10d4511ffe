package journal

import (
	"strconv"
	"strings"
)

// Binding returns what to add to the variant of an Ask's key to bind it to its
// question: the question's hash and, once the question has changed, "@" and how
// many times it has. A question that changes back is thus a new one too, and an
// old approval cannot outrank a later refusal.
func (l *Log) Binding(parent *Action, key Key, question []byte) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	hash := Hash(string(question))
	last, changes := hash, -1
	prefix := strings.TrimSuffix(Key{key.Kind, key.Name, key.Occurrence, key.Variant + "?"}.String(), "?")
	for name, call := range parent.Calls {
		binding, ok := strings.CutPrefix(name, prefix)
		if !ok || call.Awaited() == nil && call.Outcome != Done {
			continue
		}
		if earlier, n := parseBinding(binding); n > changes {
			last, changes = earlier, n
		}
	}
	if changes = max(changes, 0); last != hash {
		changes++
	}
	if changes == 0 {
		return hash
	}
	return hash + "@" + strconv.Itoa(changes)
}

// parseBinding gives -1 changes for a variant that is anything but a binding.
func parseBinding(variant string) (hash string, changes int) {
	hash, count, changed := strings.Cut(variant, "@")
	if len(hash) != len(Hash("")) || strings.Trim(hash, "0123456789abcdef") != "" {
		return "", -1
	}
	changes, err := strconv.Atoi(count)
	if changed && err != nil {
		return "", -1
	}
	return hash, changes
}
