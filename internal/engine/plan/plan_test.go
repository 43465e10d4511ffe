package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/engine/plan"
)

// tasks reads names such as "a w:1", where a colon gives a worker its item.
func tasks(text string) (parsed []plan.Task) {
	for word := range strings.FieldsSeq(text) {
		task := plan.Task{Node: word}
		if node, item, sent := strings.Cut(word, ":"); sent {
			task = plan.Task{Node: node, Item: []byte(item)}
		}
		parsed = append(parsed, task)
	}
	return parsed
}

func TestNext(t *testing.T) {
	graph := plan.Graph{
		Edges:    map[string][]string{"a": {"z", "b", "late"}, "z": {"b"}},
		Joins:    []plan.Join{{From: []string{"a", "b"}, To: "joined"}},
		Deferred: map[string]bool{"late": true},
	}
	var position plan.Position
	for _, step := range []struct {
		finished []plan.Finished
		next     string
	}{
		{[]plan.Finished{{Node: "a", Chose: tasks("w:2 z w:1 w:2")}}, "b z w:2 w:1 w:2"},
		{[]plan.Finished{{Node: "b"}, {Node: "z"}}, "b joined"},
		{[]plan.Finished{{Node: "b"}, {Node: "joined"}}, "late"},
		{[]plan.Finished{{Node: "late"}}, ""},
	} {
		position = graph.Next(position.Backlog, step.finished)
		if got, want := fmt.Sprint(position.Tasks), fmt.Sprint(tasks(step.next)); got != want {
			t.Fatalf("after %v come %s, want %s", step.finished, got, want)
		}
	}
	if to, missing := graph.Stuck(position.Arrivals); to != "joined" || fmt.Sprint(missing) != "[a]" {
		t.Errorf("%q lacks %q, want joined to lack a", to, missing)
	}
}
