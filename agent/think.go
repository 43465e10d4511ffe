package agent

import (
	"context"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/llm"
)

// think is the node that asks the model.
func (l *loop) think(ctx context.Context, d draft) error {
	if d.Messages.Last().Role == llm.RoleTool {
		// A reply takes long, and a crash during it must not cost the tools' results.
		if _, err := link.Barrier(ctx, "save"); err != nil {
			return err
		}
	}
	if result, ok := l.acceptedAnswer(d.State); ok {
		final := llm.Message{Role: llm.RoleAssistant, Name: l.Name, Text: result.Text}
		d.Messages.Append(withNotes(final, func(n *notes) { n.Final = true }))
		return nil
	}
	before := d.Messages.Len()
	signalled, err := l.listen(ctx, d)
	switch heard := d.Messages.Len() > before; {
	case err != nil:
		return err
	case signalled && !heard && l.isAtRest(d.State):
		return nil // the turn was started by a signal that had nothing new to say
	case signalled || heard:
		return fermata.Goto(ctx, l.node) // what came is in the state for all to see, however the call goes
	}
	if err := l.allowance(ctx, d.State).check(d.Usage()); err != nil {
		return err
	}
	reply, err := l.consult(ctx, d)
	if err != nil {
		return err
	}
	if _, taken := d.Messages.Get(reply.ID); taken {
		reply.ID = "" // a reply from a hook's cache must not replace its original
	}
	d.Messages.Append(reply)
	if l.handoffs != nil {
		d.Active = l.Name
	}
	if l.owesMore(d.State) {
		return fermata.Goto(ctx, l.node)
	}
	return nil
}

// consult returns the model's next reply. For as long as the model refuses the
// request and there is something to leave out, it asks again with less.
func (l *loop) consult(ctx context.Context, d draft) (llm.Message, error) {
	search := fitSearch{fit: l.fitOf(d.State)}
	var summarising llm.Usage
	for {
		shown, err := l.show(ctx, d.State, search.fit, &summarising)
		if err != nil {
			return llm.Message{}, err
		}
		if search.isFutile(shown.messages) {
			return llm.Message{}, search.refusal
		}
		reply, err := l.ask(ctx, d, shown)
		if err == nil {
			reply.Usage = reply.Usage.Add(summarising)
			return withNotes(reply, func(n *notes) { n.Fit = search.lesson(shown.messages) }), nil
		}
		if again := search.narrow(shown.messages, err); !again {
			return llm.Message{}, err
		}
	}
}

// ask makes one request.
func (l *loop) ask(ctx context.Context, d draft, shown view) (llm.Message, error) {
	tools, err := l.currentTools(ctx)
	if err != nil {
		return llm.Message{}, err
	}
	req := llm.Request{Name: l.Name, System: l.System, Messages: l.withReminders(shown.messages), Tools: tools}
	known := toolNames(tools)
	if l.prepare != nil {
		if err := l.prepare(ctx, d, &req); err != nil {
			return llm.Message{}, err
		}
	}
	if shown.clipped && !slices.Contains(known, readMore) {
		req.Tools = append(req.Tools, l.reader(d.State))
	}
	model := l.insisting(d.State, l.Model)
	if !l.KeepStopped {
		return l.callModel(ctx, model, req, known)
	}
	var stopped stoppedReply
	reply, err := l.callModel(ctx, stopped.watch(model), req, known)
	if err != nil && ctx.Err() != nil {
		stopped.record(ctx, l.Name)
	}
	return reply, err
}
