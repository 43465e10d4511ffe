package core

import (
	"cmp"
	"context"
	"slices"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// Access is decided in four steps, each of which can only refuse:
//
//  1. [Service.FindThread] hides the threads of other callers.
//  2. [Service.Permit] keeps a guarded graph's owners to running it, and asks the program's hook.
//  3. A guarded graph's input is held to its input fields (guarded.go).
//  4. [Service.PermitAnswers] keeps a question to its audience (audience.go).

// Verb is a kind of thing that a caller does. Package server documents them.
type Verb string

// The verbs.
const (
	VerbRead   Verb = "read"
	VerbRun    Verb = "run"
	VerbAnswer Verb = "answer"
	VerbSignal Verb = "signal"
	VerbCancel Verb = "cancel"
	VerbEdit   Verb = "edit"
	VerbGoto   Verb = "goto"
	VerbFork   Verb = "fork"
	VerbDelete Verb = "delete"
	VerbImport Verb = "import"
	VerbErase  Verb = "erase"
)

// ownersVerbs are those with which nobody gets past a question, or rid of its record.
var ownersVerbs = []Verb{VerbRead, VerbRun, VerbAnswer, VerbSignal, VerbCancel}

// Action is what a caller asks to do.
type Action struct {
	Caller        Caller
	Verb          Verb
	Graph, Thread string
}

// Forbidden returns the refusal of something that the caller may not do.
func Forbidden(format string, args ...any) error {
	return wire.Errorf(wire.CodeForbidden, format, args...)
}

// Permit decides a verb on a thread that the caller has been seen to reach. The
// thread is zero for a verb that has none.
func (s *Service) Permit(ctx context.Context, caller Caller, verb Verb, thread store.Thread) error {
	return s.PermitOn(ctx, caller, verb, graphNameOf(thread), thread.ID)
}

// PermitOn is [Service.Permit] for the thread of a run, which may be gone.
func (s *Service) PermitOn(ctx context.Context, caller Caller, verb Verb, graph, thread string) error {
	a := Action{Caller: caller, Verb: verb, Graph: graph, Thread: thread}
	switch {
	case a.Caller.Admin:
	case a.Verb == VerbImport || a.Verb == VerbErase:
		return Forbidden("only an admin may %s threads", a.Verb)
	case s.guards(a.Graph) && !slices.Contains(ownersVerbs, a.Verb):
		return Forbidden("graph %q is guarded, so only an admin may %s; others can run it, answer, signal and cancel", a.Graph, a.Verb)
	}
	if s.Config.Authorize == nil {
		return nil
	}
	if err := s.Config.Authorize(ctx, a); err != nil {
		return Forbidden("the server refuses to %s: %v", a.Verb, err)
	}
	return nil
}

func graphNameOf(thread store.Thread) string {
	return cmp.Or(thread.Graph, wire.Object(thread.Metadata).Text(LabelGraph))
}

// guards also holds for a graph that is not served here, if any is guarded: its thread
// may be a guarded one's child, or another replica's.
func (s *Service) guards(graph string) bool {
	_, guarded := s.Config.Guarded[graph]
	return guarded || graph != "" && s.Graphs[graph] == nil && len(s.Config.Guarded) > 0
}

// PermitCancel decides the cancelling of a run, with [wire.StrategyInterrupt] or [wire.StrategyRollback].
func (s *Service) PermitCancel(ctx context.Context, caller Caller, run *queue.Run, how string) error {
	err := s.PermitOn(ctx, caller, VerbCancel, run.Graph, run.Thread)
	if err == nil && how == wire.StrategyRollback {
		err = s.PermitOn(ctx, caller, VerbFork, run.Graph, run.Thread)
	}
	return err
}

// PermitRun decides each verb that a request amounts to, and returns it as it may run.
// The thread is zero but for its ID if it does not exist yet.
func (s *Service) PermitRun(ctx context.Context, caller Caller, graph *Graph, thread store.Thread, r wire.RunCreate) (wire.RunCreate, error) {
	for _, verb := range verbsOf(r) {
		if err := s.PermitOn(ctx, caller, verb, graph.ID, thread.ID); err != nil {
			return r, err
		}
	}
	if caller.Admin || !s.guards(graph.ID) {
		return r, nil
	}
	return s.guardInput(ctx, graph, thread, r)
}

func verbsOf(r wire.RunCreate) (verbs []Verb) {
	command, call := Deref(r.Command), Deref(r.Call)
	add := func(verb Verb, asked bool) {
		if asked {
			verbs = append(verbs, verb)
		}
	}
	add(VerbRun, command.Resume == nil)
	add(VerbAnswer, command.Resume != nil || len(call.Answers)+len(call.Settled) > 0)
	add(VerbEdit, len(command.Update) > 0)
	add(VerbGoto, len(command.Goto) > 0)
	add(VerbFork, r.Checkpoint != nil || r.CheckpointID != "" || r.Strategy == wire.StrategyRollback)
	add(VerbCancel, call.Cancel != nil || r.Strategy == wire.StrategyInterrupt || r.Strategy == wire.StrategyRollback)
	return verbs
}
