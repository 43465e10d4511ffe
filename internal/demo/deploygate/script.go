package deploygate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

// Scripted returns a model that plays all three roles by fixed rules, for when
// there is no key. The tools that it calls are the real ones.
func Scripted() llm.Model {
	return llmtest.Func(func(req llm.Request) (llm.Message, error) {
		request, results := turn(req.Messages)
		if n := len(results); n > 0 && results[n-1].IsError {
			return llm.Assistant(cmp.Or(outcome(results), results[n-1].Text)), nil
		}
		switch req.Name {
		case Retriever:
			return retrieve(request, results)
		case Coder:
			return code(request, results)
		default:
			return supervise(request, results), nil
		}
	})
}

func call(tool string, args any) llm.Message { return llm.Assistant("", llmtest.Call(tool, args)) }

// drafted is how the coder reports a change, and how the supervisor reads it.
const drafted = "Drafted: set %s to %s"

func supervise(request string, results []llm.Message) llm.Message {
	switch task := map[string]string{"task": request}; len(results) {
	case 0:
		return call(Retriever, task)
	case 1:
		return call(Coder, task)
	case 2:
		var c Change
		if _, err := fmt.Sscanf(results[1].Text, drafted, &c.Image, &c.Version); err != nil {
			return llm.Assistant(results[1].Text)
		}
		return call(Reviewer, c)
	default:
		return llm.Assistant(outcome(results))
	}
}

func retrieve(request string, results []llm.Message) (llm.Message, error) {
	if len(results) == 0 {
		return call(searchTool, query{request}), nil
	}
	var found []Passage
	if err := json.Unmarshal([]byte(results[0].Text), &found); err != nil || len(found) == 0 {
		return llm.Assistant("The runbooks say nothing about this."), err
	}
	return llm.Assistant(found[0].File + " says: " + found[0].Text), nil
}

func code(request string, results []llm.Message) (llm.Message, error) {
	version, ok := versionIn(request)
	if !ok {
		return llm.Assistant(`Name one version to roll out, as in "ship v2.3".`), nil
	}
	if len(results) == 0 {
		return call(listTool, nil), nil
	}
	var images []Image
	if err := json.Unmarshal([]byte(results[0].Text), &images); err != nil {
		return llm.Message{}, err
	}
	c := Change{Version: version}
	for _, image := range images {
		if slices.Contains(tokens(strings.ToLower(request)), strings.ToLower(path.Base(image.Name))) {
			c.Image = image.Name
		}
	}
	if len(results) == 1 {
		return call(draftTool, c), nil
	}
	if results[1].Text == Unchanged {
		return llm.Assistant(Unchanged), nil
	}
	return llm.Assistant(fmt.Sprintf(drafted, cmp.Or(c.Image, images[0].Name), version)), nil
}

var (
	token      = regexp.MustCompile(`\w(?:[\w.+-]*\w)?`)
	versionTag = regexp.MustCompile(`^(?:[vV]\d|\d+\.\d)`)
	lastNumber = regexp.MustCompile(`^(.*?)(\d{1,9})$`)
)

func tokens(text string) []string { return token.FindAllString(text, -1) }

// versionIn finds the only version in a request, or the one that follows "to".
func versionIn(request string) (string, bool) {
	var all, targets []string
	previous := ""
	for _, word := range tokens(request) {
		if versionTag.MatchString(word) {
			if word[0] == 'V' {
				word = "v" + word[1:]
			}
			if all = append(all, word); strings.EqualFold(previous, "to") {
				targets = append(targets, word)
			}
		}
		previous = word
	}
	for _, found := range [][]string{all, targets} {
		if len(found) == 1 {
			return found[0], true
		}
	}
	return "", false
}

// SampleRequest returns a request for the version after the manifest's, so there
// is always something to approve.
func (w *Workspace) SampleRequest() (string, error) {
	images, err := w.Images()
	if err != nil {
		return "", err
	}
	next := "v2.3"
	if parts := lastNumber.FindStringSubmatch(images[0].Version); parts != nil && versionTag.MatchString(parts[0]) {
		n, _ := strconv.Atoi(parts[2]) // nine digits always fit
		next = parts[1] + strconv.Itoa(n+1)
	}
	if len(images) > 1 {
		next = path.Base(images[0].Name) + " " + next
	}
	return "ship " + next, nil
}
