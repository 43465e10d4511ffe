package agent

import (
	"context"
	"strings"
	"sync"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// stoppedReply holds the text that a model had streamed when its context ended.
type stoppedReply struct {
	mu   sync.Mutex
	text string
}

// watch ignores a quiet request, whose text a hook has yet to check and nobody has seen.
func (r *stoppedReply) watch(model llm.Model) llm.Model {
	return llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
		var text strings.Builder
		watched := req
		watched.OnChunk = func(c llm.Chunk) {
			if c.Discard {
				text.Reset()
			}
			text.WriteString(c.Text)
			req.Send(c)
		}
		reply, err := model.Reply(ctx, watched)
		if err != nil && ctx.Err() != nil && !req.Quiet {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.text = text.String()
		}
		return reply, err
	})
}

// record keeps the text for the hook that runs if the turn is given up. The run is
// ending with an error of its own, so one from here would add nothing.
func (r *stoppedReply) record(ctx context.Context, name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if strings.TrimSpace(r.text) == "" {
		return
	}
	reply := llm.Message{Role: llm.RoleAssistant, Name: name, Text: storable(r.text), Stop: llm.StopCancelled}
	// Each earlier stop of this task has left a record, which Do returns in its place.
	for done := false; !done; {
		_, err := fermata.Do(context.WithoutCancel(ctx), "stopped", func(context.Context, string) (llm.Message, error) {
			done = true
			return reply, nil
		})
		done = done || err != nil
	}
}
