package core

import (
	"cmp"
	"context"
	"slices"

	"github.com/fermata/fermata"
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
//
// An admin passes the last three, but not with what it relays for others (relayed.go).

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

	VerbConfigure Verb = "configure"
	VerbRecall    Verb = "recall"
	VerbRemember  Verb = "remember"
)

// ownersVerbs are those with which nobody gets past a question, or rid of its record.
var ownersVerbs = []Verb{VerbRead, VerbRun, VerbAnswer, VerbSignal, VerbCancel, VerbConfigure, VerbRecall, VerbRemember}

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
	a := Action{Caller: caller, Verb: verb, Graph: graphNameOf(thread), Thread: thread.ID}
	switch {
	case a.Caller.Admin:
	case a.Verb == VerbImport || a.Verb == VerbErase:
		return Forbidden("only an admin may %s threads", a.Verb)
	case s.guards(thread) && !slices.Contains(ownersVerbs, a.Verb):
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

// PermitOn is [Service.Permit] for what has no thread, or one that may be gone.
func (s *Service) PermitOn(ctx context.Context, caller Caller, verb Verb, graph, thread string) error {
	return s.Permit(ctx, caller, verb, store.Thread{ID: thread, Summary: store.Summary{Graph: graph}})
}

func graphNameOf(thread store.Thread) string {
	return cmp.Or(thread.Graph, wire.Object(thread.Metadata).Text(LabelGraph))
}

// guards reports whether a thread's graph is guarded. If any is, that also holds for a
// child, whose result a guarded parent may trust, and for a graph that only other replicas serve.
func (s *Service) guards(thread store.Thread) bool {
	graph := graphNameOf(thread)
	_, guarded := s.Config.Guarded[graph]
	return guarded || len(s.Config.Guarded) > 0 && (isChild(thread) || graph != "" && s.Graphs[graph] == nil)
}

func isChild(thread store.Thread) bool { return thread.Metadata[fermata.MetadataParent] != nil }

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
	thread.Graph = graph.ID // which it lacks until its first run has recorded something
	for _, verb := range verbsOf(r) {
		if err := s.Permit(ctx, caller, verb, thread); err != nil {
			return r, err
		}
	}
	if caller.Admin || !s.guards(thread) {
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
