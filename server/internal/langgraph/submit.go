package langgraph

import (
	"cmp"
	"context"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// submit first puts in plain terms what some clients mean by a request on a thread.
func (api *API) submit(ctx context.Context, sub core.Submission) (*queue.Run, error) {
	for _, translate := range []func(context.Context, *core.Submission) error{api.fromParent, api.fromAGUI, api.fromArrival} {
		// What is wrong with the thread is for Submit to say.
		if err := translate(ctx, &sub); err != nil && core.Classify(err) == nil {
			return nil, err
		}
	}
	return api.Submit(ctx, sub)
}

func (api *API) threadOf(ctx context.Context, sub *core.Submission) (store.Thread, fermata.ThreadInfo, error) {
	thread, err := api.FindThread(ctx, sub.Caller, sub.Thread)
	if err != nil {
		return thread, fermata.ThreadInfo{}, err
	}
	info, err := fermata.Describe(thread)
	return thread, info, err
}

// fromArrival has a run that brings nothing to the arrival of an input use that input again.
func (api *API) fromArrival(_ context.Context, sub *core.Submission) error {
	r := &sub.Request
	seq, ok := wire.ParseInputID(cmp.Or(core.Deref(r.Checkpoint).ID, r.CheckpointID, r.Config.Child("configurable").Text("checkpoint_id")))
	if ok && r.Input == nil && r.Command == nil {
		r.Checkpoint, r.CheckpointID, r.Branch = nil, wire.CheckpointID(seq), true
	}
	return nil
}
