package item

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

const (
	// terminator ends each label of a path. It sorts before all that a label may
	// hold, so paths sort label by label.
	terminator = "\x1f"
	wildcard   = "*"
)

func pathOf(namespace []string) (string, error) {
	var path strings.Builder
	for _, label := range namespace {
		if path.Len()+len(label) >= store.MaxNamespaceBytes {
			return "", contract.Invalid("namespace is over %d bytes", store.MaxNamespaceBytes)
		}
		if label == "" || !utf8.ValidString(label) || strings.ContainsFunc(label, unicode.IsControl) {
			return "", contract.Invalid("namespace label %.80q must be UTF-8, not empty, with no control character", label)
		}
		path.WriteString(label + terminator)
	}
	return path.String(), nil
}

// Labels returns the namespace of a path.
func Labels(path string) []string {
	return strings.Split(strings.TrimSuffix(path, terminator), terminator)
}

// Range is the paths with From <= path < To.
type Range struct{ From, To string }

// Contains reports whether the path is in the range.
func (r Range) Contains(path string) bool { return r.From <= path && path < r.To }

// under returns the range of the namespaces that begin with prefix.
func under(prefix []string) (Range, error) {
	if len(prefix) == 0 {
		return Range{To: strings.Repeat(string(unicode.MaxRune), store.MaxNamespaceBytes/utf8.UTFMax)}, nil
	}
	path, err := pathOf(prefix)
	return Range{path, strings.TrimSuffix(path, terminator) + " "}, err // the byte after the terminator
}

// Listing answers a [store.NamespaceQuery] from the paths in its range.
type Listing struct {
	Range
	query store.NamespaceQuery
	found map[string]bool
}

// NewListing checks a query.
func NewListing(query store.NamespaceQuery) (*Listing, error) {
	for _, pattern := range [][]string{query.Prefix, query.Suffix} {
		if _, err := pathOf(pattern); err != nil {
			return nil, err
		}
	}
	if query.MaxDepth < 0 {
		return nil, contract.Invalid("depth must not be negative")
	}
	if err := checkPage(query.Offset, &query.Limit); err != nil {
		return nil, err
	}
	literal := query.Prefix
	if i := slices.Index(literal, wildcard); i >= 0 {
		literal = literal[:i]
	}
	paths, err := under(literal)
	return &Listing{paths, query, map[string]bool{}}, err
}

// Add offers a path. Paths may come in any order, and more than once.
func (l *Listing) Add(path string) {
	labels, prefix, suffix := Labels(path), l.query.Prefix, l.query.Suffix
	fits := func(pattern, label string) bool { return pattern == wildcard || pattern == label }
	if len(labels) < max(len(prefix), len(suffix)) ||
		!slices.EqualFunc(prefix, labels[:len(prefix)], fits) ||
		!slices.EqualFunc(suffix, labels[len(labels)-len(suffix):], fits) {
		return
	}
	if depth := l.query.MaxDepth; depth > 0 && depth < len(labels) {
		path = strings.Join(labels[:depth], terminator) + terminator
	}
	l.found[path] = true
}

// Page returns the answer.
func (l *Listing) Page() [][]string {
	paths := slices.Sorted(maps.Keys(l.found))
	paths = paths[min(l.query.Offset, len(paths)):]
	var page [][]string
	for _, path := range paths[:min(l.query.Limit, len(paths))] {
		page = append(page, Labels(path))
	}
	return page
}
