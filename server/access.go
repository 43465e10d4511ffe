package server

import (
	"context"

	"github.com/fermata/fermata/server/internal/core"
)

// Action is something that a caller asks to do, as [Config.Authorize] sees it.
type Action struct {
	Caller Caller
	Verb   Verb
	// Graph and Thread are empty for a list, memory, an import and an erasure. Thread is also empty
	// for an assistant and for a cron that has none, and Graph for a thread that has not run yet.
	Graph, Thread string
}

// Verb is a kind of [Action]. One request may be several: an answer that comes with
// an update is a read, an answer and an edit.
type Verb string

// The verbs. On a graph in [Config.Guarded], those from VerbEdit on are for admins.
const (
	// VerbRead is asked for each list of threads, assistants or crons, and whenever a request's path
	// names a thread, a run or an assistant, whatever it then does. Only an audience answers without it.
	VerbRead Verb = "read"
	// VerbRun gives a thread input, or continues it.
	VerbRun    Verb = "run"
	VerbAnswer Verb = "answer"
	VerbSignal Verb = "signal"
	VerbCancel Verb = "cancel"
	// VerbConfigure makes, changes or deletes an assistant or a cron.
	VerbConfigure Verb = "configure"
	// VerbRecall reads long-term memory through /store, and VerbRemember puts or deletes an item.
	VerbRecall   Verb = "recall"
	VerbRemember Verb = "remember"
	// VerbEdit changes a thread's state or metadata.
	VerbEdit Verb = "edit"
	VerbGoto Verb = "goto"
	// VerbFork goes back to a checkpoint, rolls a run back, or copies a thread.
	VerbFork Verb = "fork"
	// VerbDelete deletes or prunes a thread, sets when it expires, or deletes a run.
	VerbDelete Verb = "delete"
	// VerbImport and VerbErase are for admins on any graph.
	VerbImport Verb = "import"
	VerbErase  Verb = "erase"
)

// namelessAdmin tells the holder of an API key from nobody, such as a deadline.
func (c Config) namelessAdmin() string {
	if c.authenticates() {
		return "admin"
	}
	return c.Options.By
}

func (c Config) authorizer() func(context.Context, core.Action) error {
	if c.Authorize == nil {
		return nil
	}
	return func(ctx context.Context, a core.Action) error {
		return c.Authorize(ctx, Action{Caller: Caller(a.Caller), Verb: Verb(a.Verb), Graph: a.Graph, Thread: a.Thread})
	}
}

// Erased counts what [Server.Erase] has deleted.
type Erased struct {
	Threads    int `json:"threads"`
	Assistants int `json:"assistants"`
	Crons      int `json:"crons"`
	Items      int `json:"items"`
}

// Erase deletes all that belongs to the caller with this ID: threads and their
// children, runs with their events and webhooks, assistants, crons, and the memory
// under [Caller.Namespace]. Runs in progress are cancelled first.
//
// Stop authenticating the caller beforehand, or it can make more meanwhile. After a
// failure, call Erase again. What the caller did in other people's threads, such as
// an approval, is part of those and stays.
func (s *Server) Erase(ctx context.Context, caller string) (Erased, error) {
	erased, err := s.service.Erase(ctx, caller)
	return Erased(erased), err
}
