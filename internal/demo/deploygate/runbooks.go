package deploygate

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const maxPassages = 3

// Passage is a paragraph of a runbook.
type Passage struct {
	File string `json:"file"`
	Text string `json:"text"`

	score float64
}

var blankLines = regexp.MustCompile(`\n\s*\n`)

// Search returns the paragraphs of the runbooks that best match the query. A
// word counts for more the fewer paragraphs have it.
func (w *Workspace) Search(query string) ([]Passage, error) {
	passages, err := w.passages()
	if err != nil {
		return nil, err
	}
	having := map[string][]int{}
	for i, p := range passages {
		for _, word := range words(p.Text) {
			having[word] = append(having[word], i)
		}
	}
	for _, word := range words(query) {
		for _, i := range having[word] {
			passages[i].score += 1 / float64(len(having[word]))
		}
	}
	passages = slices.DeleteFunc(passages, func(p Passage) bool { return p.score == 0 })
	slices.SortStableFunc(passages, func(a, b Passage) int { return cmp.Compare(b.score, a.score) })
	return passages[:min(len(passages), maxPassages)], nil
}

func (w *Workspace) passages() ([]Passage, error) {
	root := filepath.Join(w.dir, runbookDir)
	passages := []Passage{}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == "." && errors.Is(err, fs.ErrNotExist) {
			return nil // no runbooks, no matches
		}
		if err != nil || entry.IsDir() || !isRunbook(entry.Name()) {
			return err
		}
		text, _, err := readText(filepath.Join(root, name))
		for _, paragraph := range blankLines.Split(lineBreak.ReplaceAllString(text, "\n"), -1) {
			if paragraph = strings.Join(strings.Fields(paragraph), " "); paragraph != "" {
				passages = append(passages, Passage{File: name, Text: paragraph})
			}
		}
		return err
	})
	return passages, err
}

func isRunbook(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return !strings.HasPrefix(name, ".") && slices.Contains([]string{"", ".md", ".markdown", ".txt", ".rst"}, extension)
}

// words returns the distinct words of text, in lower case.
func words(text string) []string {
	all := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	slices.Sort(all)
	return slices.Compact(all)
}
