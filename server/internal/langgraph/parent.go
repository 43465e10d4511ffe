package langgraph

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/ledger"
)

// A LangGraph graph that has a RemoteGraph as a node never sends a command. Each
// time the node is entered it sends the node's input again, on the parent's own
// thread ID, and says in the config whether the parent is resuming, and with which answers.

const (
	keyResuming  = "__pregel_resuming"
	keyResumeMap = "__pregel_resume_map"
	// keyParentCall is added to a run's config, to know a later request for the same call.
	keyParentCall = "fermata_parent_call"
)

// parentTask returns the task of a parent graph that a request comes from, or "".
func parentTask(r wire.RunCreate) string {
	return r.Config.Child("metadata").Text("langgraph_checkpoint_ns")
}

// fromParent has a parent that resumes carry its call on, where its input would start the graph again.
func (api *API) fromParent(ctx context.Context, sub *core.Submission) error {
	r := &sub.Request
	configurable := r.Config.Child("configurable")
	resuming := string(configurable[keyResuming]) == "true"
	sub.Relayed = resuming || parentTask(*r) != ""
	if sub.Thread == "" || r.Input == nil || r.Command != nil || !sub.Relayed {
		return nil
	}
	call := core.DerivedID(parentTask(*r), string(wire.Raw(r.Input)))
	r.Config = core.Merged(r.Config, wire.Object{keyParentCall: wire.Raw(call)})
	if !resuming {
		return nil
	}
	thread, info, err := api.threadOf(ctx, sub)
	if err != nil || thread.Head == 0 {
		return err
	}
	// The parent sends the answers to all its questions, and not only to this graph's.
	answers := configurable.Child(keyResumeMap)
	maps.DeleteFunc(answers, func(id string, _ json.RawMessage) bool {
		return !slices.ContainsFunc(info.Interrupts, func(open fermata.Interrupt) bool { return open.ID == id })
	})
	if len(answers) > 0 {
		r.Input, r.Command = nil, &wire.Command{Resume: wire.Raw(answers)}
		return nil
	}
	// On a thread that has finished, the parent may have lost the result, or be resuming for a reason of its own.
	if thread.Status == fermata.StatusDone || thread.Status == fermata.StatusCancelled {
		last, err := api.Queue.List(ctx, "", ledger.Query{Parent: thread.ID, Newest: true, Limit: 1})
		if len(last) == 0 || last[0].Request.Config.Text(keyParentCall) != call {
			return err
		}
	}
	r.Input = nil
	return nil
}
