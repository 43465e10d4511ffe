package deploygate

import (
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v3"
)

// Change sets the version of an image in the manifest.
type Change struct {
	Version string `json:"version" jsonschema:"the new image tag, such as v2.3"`
	Image   string `json:"image,omitempty" jsonschema:"the image's name; needed only if the manifest has several"`
}

// Image is a container image that the manifest names.
type Image struct {
	Name    string `json:"name"`
	Version string `json:"version"`

	node *yaml.Node
}

var (
	imageTag  = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	lineBreak = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)
)

func (w *Workspace) manifest() string { return filepath.Join(w.dir, manifestFile) }

// Images lists the images in the manifest.
func (w *Workspace) Images() ([]Image, error) {
	text, _, err := readText(w.manifest())
	if err != nil {
		return nil, err
	}
	return findImages(text)
}

// Diff shows what c would do to the manifest. It is empty if c would do nothing.
func (w *Workspace) Diff(c Change) (string, error) {
	before, _, err := readText(w.manifest())
	if err != nil {
		return "", err
	}
	after, err := edit(before, c)
	if err != nil {
		return "", err
	}
	return udiff.Unified("a/"+manifestFile, "b/"+manifestFile,
		lineBreak.ReplaceAllString(before, "\n"), lineBreak.ReplaceAllString(after, "\n")), nil
}

// Apply makes the change, and leaves every other byte of the manifest alone.
// Applying it again does nothing, so a crash in the middle is harmless.
func (w *Workspace) Apply(c Change) error {
	w.writing.Lock()
	defer w.writing.Unlock()
	before, enc, err := readText(w.manifest())
	if err != nil {
		return err
	}
	after, err := edit(before, c)
	if err != nil || after == before {
		return err
	}
	data, err := enc.NewEncoder().Bytes([]byte(after))
	if err != nil {
		return err
	}
	return replaceFile(w.manifest(), data)
}

// edit splices the new version into the text. Parsing only finds the place:
// writing the YAML out again would change its layout.
func edit(text string, c Change) (string, error) {
	if !imageTag.MatchString(c.Version) {
		return "", fmt.Errorf("%q is not a valid image tag", c.Version)
	}
	if strings.ContainsRune(text, '\uFFFD') {
		return "", errors.New(manifestFile + " has bytes that are not text; save it as UTF-8")
	}
	images, err := findImages(text)
	if err != nil {
		return "", err
	}
	if images, err = choose(images, c.Image); err != nil {
		return "", err
	}
	for _, image := range slices.Backward(images) {
		old, start := image.node.Value, offset(text, image.node)
		i := strings.Index(text[start:], old)
		if i < 0 || strings.ContainsAny(old, "@'\"\\") {
			return "", fmt.Errorf("%s, line %d: write the image as NAME:TAG to let it be changed", manifestFile, image.node.Line)
		}
		text = text[:start+i] + image.Name + ":" + c.Version + text[start+i+len(old):]
	}
	return text, nil
}

// choose returns every use of the named image, or of the only one.
func choose(images []Image, name string) ([]Image, error) {
	var chosen []Image
	var all []string
	for _, image := range images {
		all = append(all, image.Name)
		if name == "" || strings.EqualFold(name, image.Name) || strings.EqualFold(name, path.Base(image.Name)) {
			chosen = append(chosen, image)
		}
	}
	if len(chosen) == 0 || slices.ContainsFunc(chosen, func(i Image) bool { return i.Name != chosen[0].Name }) {
		slices.Sort(all)
		return nil, fmt.Errorf("say which image to change: %s has %s", manifestFile, strings.Join(slices.Compact(all), ", "))
	}
	return chosen, nil
}

// findImages returns the values of the "image" keys, in the order of the text.
func findImages(text string) ([]Image, error) {
	var images []Image
	for dec := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w%s", manifestFile, err, hint(text))
		}
		images = collectImages(images, &doc)
	}
	if len(images) == 0 {
		return nil, errors.New(manifestFile + ` has no line like "image: NAME:TAG"`)
	}
	return images, nil
}

// hint names what pasting often brings into YAML, and the parser does not name.
func hint(text string) string {
	switch {
	case strings.Contains(text, "```"):
		return " (remove the Markdown fence)"
	case strings.Contains(text, "\t"):
		return " (indent with spaces, not tabs)"
	case strings.Contains(text, "\u00A0"):
		return " (replace the no-break spaces with plain ones)"
	}
	return ""
}

func collectImages(images []Image, n *yaml.Node) []Image {
	for i, child := range n.Content {
		isImage := n.Kind == yaml.MappingNode && i%2 == 1 && strings.EqualFold(n.Content[i-1].Value, "image")
		if isImage && child.Kind == yaml.ScalarNode && child.Tag == "!!str" && child.Value != "" {
			image := Image{Name: child.Value, node: child}
			// A colon before the last slash belongs to the registry's port.
			if colon := strings.LastIndex(child.Value, ":"); colon > strings.LastIndex(child.Value, "/") {
				image.Name, image.Version = child.Value[:colon], child.Value[colon+1:]
			}
			images = append(images, image)
		}
		images = collectImages(images, child)
	}
	return images
}

// offset returns where a node starts in text. YAML counts columns in characters.
func offset(text string, n *yaml.Node) int {
	start := 0
	if breaks := lineBreak.FindAllStringIndex(text, n.Line-1); len(breaks) > 0 {
		start = breaks[len(breaks)-1][1]
	}
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(text[start:])
		start += size
	}
	return start
}
