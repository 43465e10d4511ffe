package release

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

const root = "../../.."

// files returns the project's own files that have an extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	found, tree := map[string]string{}, os.DirFS(root)
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case path.Ext(name) == extension:
			data, err := fs.ReadFile(tree, name)
			found[name] = strings.ReplaceAll(string(data), "\r\n", "\n")
			return err
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d %s files: %v", len(found), extension, err)
	}
	return found
}

// bare returns code without its indentation, alignment and blank lines.
func bare(code string) string {
	var out strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			out.WriteString("\n" + strings.Join(words, " "))
		}
	}
	return out.String() + "\n"
}

func TestEverySnippetIsAnExcerptOfCompiledCode(t *testing.T) {
	var code strings.Builder
	for _, source := range files(t, ".go") {
		code.WriteString(bare(source))
	}
	fence := regexp.MustCompile("(?s)```go\n(.*?)```")
	for name, page := range files(t, ".md") {
		for _, snippet := range fence.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(code.String(), bare(snippet[1])) {
				t.Errorf("%s has a snippet that is in no Go file:\n%s", name, snippet[1])
			}
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := files(t, ".md")
	code, link := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`"), regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)\s]+))?\)`)
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page, ""), -1) {
			target := name
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			if _, err := os.Stat(path.Join(root, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, target)
			} else if match[2] != "" && !hasHeading(pages[target], match[2]) {
				t.Errorf("%s links to #%s, which is no heading of %s", name, match[2], target)
			}
		}
	}
}

func hasHeading(page, anchor string) bool {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for line := range strings.Lines(page) {
		title := strings.TrimSpace(punctuation.ReplaceAllString(strings.ToLower(line), ""))
		if line[0] == '#' && strings.ReplaceAll(title, " ", "-") == anchor {
			return true
		}
	}
	return false
}
