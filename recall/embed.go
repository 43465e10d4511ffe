package recall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ErrNoEmbedder means that a search by meaning was asked of a memory with no
// [Config.Embedder].
var ErrNoEmbedder = errors.New("search by meaning needs an Embedder in recall.Config")

// Embedder turns text into a vector, such that texts near in meaning point in
// nearly the same direction. Vectors from different models cannot be compared,
// so put items again after changing models.
type Embedder interface {
	Embed(ctx context.Context, text string) ([]float32, error)
}

// EmbedderFunc makes an [Embedder] of a function.
type EmbedderFunc func(ctx context.Context, text string) ([]float32, error)

// Embed calls f.
func (f EmbedderFunc) Embed(ctx context.Context, text string) ([]float32, error) {
	return f(ctx, text)
}

func (m *Memory[T]) embed(ctx context.Context, text string) ([]float32, error) {
	if m.config.Embedder == nil {
		return nil, ErrNoEmbedder
	}
	vector, err := m.config.Embedder.Embed(ctx, text)
	if err != nil {
		return nil, fmt.Errorf("embed: %w", err)
	}
	if len(vector) == 0 {
		return nil, errors.New("embed: the embedder returned no vector")
	}
	return vector, nil
}

// indexText returns the text at the paths in a JSON value, one leaf to a line.
// It also takes LangGraph's spellings "$" and "sections[*].body".
func indexText(data []byte, paths []string) string {
	var value any
	_ = decode(data, &value) // it has just been encoded
	if len(paths) == 0 {
		paths = []string{"$"}
	}
	var lines []string
	for _, path := range paths {
		steps := strings.Split(strings.ReplaceAll(path, "[*]", ""), ".")
		if steps[0] == "$" {
			steps = steps[1:]
		}
		lines = appendText(lines, value, steps, "")
	}
	return strings.Join(lines, "\n")
}

// appendText labels what lies beneath the end of the path with its field's
// name, since "allergy: nuts" means more than "nuts".
func appendText(lines []string, value any, steps []string, label string) []string {
	switch value := value.(type) {
	case nil:
	case []any:
		for _, element := range value {
			lines = appendText(lines, element, steps, label)
		}
	case map[string]any:
		if len(steps) > 0 {
			return appendText(lines, value[steps[0]], steps[1:], "")
		}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			lines = appendText(lines, value[name], nil, name+": ")
		}
	default:
		if text := fmt.Sprint(value); len(steps) == 0 && !blank(text) {
			lines = append(lines, label+text)
		}
	}
	return lines
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
