package cli

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/chat"
	"github.com/fermata/fermata/remote"
)

// progress shows a run's events to a person: a line for each task that ends, a
// model's words as they come, and on a terminal what is running now.
type progress struct {
	w *term.Writer
	// running holds the paths of tasks by ID. It is nil until the run is seen to report tasks.
	running map[string]string
	// speaking is the ID of the message whose line is still open.
	speaking string
	shown    bool
}

func newProgress(w *term.Writer) *progress { return &progress{w: w} }

// show passes over what it cannot read, as the run's outcome does not depend on it.
func (p *progress) show(event remote.Event) error {
	var within strings.Builder
	for _, level := range event.Namespace {
		within.WriteString(level[:max(strings.LastIndex(level, ":"), 0)] + "/")
	}
	switch event.Name {
	case wire.ModeTasks:
		p.task(within.String(), event.Data)
	case wire.ModeMessages:
		p.token(event.Data)
	case wire.ModeCustom:
		p.line("note", brief(plain(event.Data)))
	case wire.ModeUpdates, wire.ModeValues:
		p.step(within.String(), event)
	}
	return p.w.Err()
}

func (p *progress) task(within string, data json.RawMessage) {
	var task struct {
		wire.TaskEnded
		Input    json.RawMessage `json:"input"`
		Triggers []string        `json:"triggers"`
	}
	if json.Unmarshal(data, &task) != nil {
		return
	}
	if p.running == nil {
		p.running = map[string]string{}
	}
	if len(task.Triggers) > 0 && !slices.Contains(task.Triggers, wire.TriggerSend) {
		task.Input = nil // it is the state, and no item
	}
	if task.Outcome == "" {
		p.running[task.ID] = within + task.Name + itemText(task.Input)
		p.status()
		return
	}
	name := cmp.Or(p.running[task.ID], within+task.Name)
	if delete(p.running, task.ID); task.Error != nil {
		name += ": " + brief(*task.Error)
	}
	p.line(task.Outcome, name)
}

// itemText tells the tasks of a worker apart: an agent's by their tools.
func itemText(item json.RawMessage) string {
	if wire.IsNull(item) {
		return ""
	}
	var members wire.Object
	_ = json.Unmarshal(item, &members) // it need not be an object
	return " (" + term.Cut(term.Line(cmp.Or(members.Text("tool"), string(item))), 40) + ")"
}

// step is for a run that another client started, with no events about tasks.
func (p *progress) step(within string, event remote.Event) {
	var members wire.Object
	if p.running != nil || json.Unmarshal(event.Data, &members) != nil || members[wire.KeyInterrupt] != nil {
		return
	}
	if event.Name == wire.ModeValues {
		p.line("state", brief(readable.Replace(string(event.Data))))
		return
	}
	for node := range members {
		p.line("done", within+node)
	}
}

func (p *progress) token(data json.RawMessage) {
	var pair []chat.Message // the second is its origin, which is of no interest
	var text string
	if json.Unmarshal(data, &pair) != nil || len(pair) == 0 || !strings.HasSuffix(pair[0].Type, "Chunk") {
		return
	}
	if json.Unmarshal(pair[0].Content, &text) != nil || text == "" {
		return
	}
	if p.speaking != pair[0].ID {
		p.clear()
		p.w.Printf("%-10s", "says")
		p.speaking, p.shown = pair[0].ID, true
	}
	p.w.Printf("%s", strings.NewReplacer("\r", "", "\n", "\n"+strings.Repeat(" ", 10)).Replace(text))
}

func (p *progress) line(what, text string) {
	p.clear()
	p.w.Printf("%-10s%s\n", term.Line(what), term.Line(text))
	p.shown = true
	p.status()
}

func (p *progress) status() {
	if p.speaking != "" || len(p.running) == 0 || p.w.Width() == 0 {
		return
	}
	running := plural(len(p.running), "task")
	if len(p.running) <= 8 {
		running = strings.Join(slices.Compact(slices.Sorted(maps.Values(p.running))), ", ")
	}
	p.w.Status("running   " + running)
}

func (p *progress) clear() {
	if p.speaking != "" {
		p.w.Printf("\n")
	}
	p.speaking = ""
	p.w.Status("")
}

// end leaves a blank line before what follows.
func (p *progress) end() {
	if p.clear(); p.shown {
		p.w.Printf("\n")
	}
}
