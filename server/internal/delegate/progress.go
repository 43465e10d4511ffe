package delegate

import (
	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server/internal/core"
)

// The stream modes of a job's runs. The events of both are named modeProgress.
const (
	modeProgress = "progress"
	modeDraft    = "draft"
)

// Progress is a sign of life from a job.
type Progress struct {
	// Note says which node has begun, or is a string that a node emitted.
	Note string `json:"note,omitempty"`
	// Text adds to the draft of the reply, or replaces it if Fresh is set.
	Text  string `json:"text,omitempty"`
	Fresh bool   `json:"fresh,omitempty"`
}

// AddModes lets a service that has not started run jobs.
func AddModes(service *core.Service) {
	service.AddModes(map[string]core.Mode{modeProgress: progressMode, modeDraft: draftMode})
}

func progressMode(w *core.EventWriter) func(fermata.Event) {
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.TaskStartEvent:
			w.Add(modeProgress, nil, Progress{Note: "Running " + e.Task.Graph + "/" + e.Task.Node})
		case fermata.CustomEvent:
			if note, ok := e.Value.(string); ok {
				w.Add(modeProgress, nil, Progress{Note: note})
			}
		}
	}
}

// draftMode follows one task's messages at a time, as there is one draft and
// models may write side by side. A message that began meanwhile is left out whole.
func draftMode(w *core.EventWriter) func(fermata.Event) {
	var writer, message string
	skipped := map[string]bool{}
	return func(event fermata.Event) {
		switch e := event.(type) {
		case fermata.TaskEndEvent:
			if writer == core.Namespace(e.Task.Path) {
				writer = ""
			}
		case fermata.CustomEvent:
			chunk, _ := e.Value.(llm.Chunk)
			if chunk.Text == "" && !chunk.Discard {
				return
			}
			task := core.Namespace(e.Task.Path)
			if skipped[chunk.ID] || writer != "" && writer != task {
				skipped[chunk.ID] = true
				return
			}
			w.Add(modeProgress, nil, Progress{Text: chunk.Text, Fresh: chunk.Discard || chunk.ID != message})
			writer, message = task, chunk.ID
		}
	}
}
