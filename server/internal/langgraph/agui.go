package langgraph

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
)

// CopilotKit's adapter for AG-UI sends one answer bare. It wraps several, or one
// that the person dismissed, in an object with one of these members.
const (
	keyAGUIAnswers   = "__agui_resume_map__"
	keyAGUICancelled = "__agui_cancelled__"
)

type aguiAnswer struct {
	Status  string          `json:"status"`
	Payload json.RawMessage `json:"payload"`
}

// fromAGUI turns those wrappers into answers by ID. Dismissing a tool approval
// rejects the call, and dismissing any other question leaves it open.
func (api *API) fromAGUI(ctx context.Context, sub *core.Submission) error {
	command := core.Deref(sub.Request.Command)
	given := aguiAnswers(command.Resume)
	if len(given) == 0 {
		return nil
	}
	thread, info, err := api.threadOf(ctx, sub)
	if err != nil {
		return err
	}
	answers, open := wire.Object{}, core.InterruptsOf(info.Interrupts)
	for id, answer := range given {
		if answer.Status == "resolved" {
			answers[id] = answer.Payload
		} else {
			maps.Copy(answers, api.ViewOf(thread).Rejections(open, id))
		}
	}
	command.Resume = nil
	if len(answers) > 0 {
		command.Resume = wire.Raw(answers)
	}
	sub.Request.Input, sub.Request.Command = nil, &command
	return nil
}

func aguiAnswers(resume json.RawMessage) (answers map[string]aguiAnswer) {
	var wrapper wire.Object
	if !bytes.Contains(resume, []byte("__agui_")) || json.Unmarshal(resume, &wrapper) != nil {
		return nil
	}
	if wrapper[keyAGUICancelled] != nil {
		return map[string]aguiAnswer{wrapper.Text("interrupt_id"): {}}
	}
	if json.Unmarshal(wrapper[keyAGUIAnswers], &answers) != nil {
		return nil
	}
	return answers
}
