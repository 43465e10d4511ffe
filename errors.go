package fermata

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/fermata/fermata/store"
)

// ErrPaused is what [Ask], and every call around it, returns while a question or
// a wait is open. Return it from the node. A verb never returns it: to the verb's caller, a
// pause is a result.
var ErrPaused = errors.New("paused for an answer")

// ErrRefused matches, with [errors.Is], every error of a verb that changed
// nothing. The error also matches its cause, such as [ErrBusy].
var ErrRefused = errors.New("refused")

// Reasons for a verb to be refused or to stop.
var (
	// ErrNotFound means that there is no such thread, checkpoint or run.
	ErrNotFound = store.ErrNotFound
	// ErrBusy means that another verb holds the thread. See [Options.Wait].
	ErrBusy = store.ErrBusy
	// ErrLeaseLost means that the thread could not be held. Its tasks were
	// cancelled, and nothing more was written.
	ErrLeaseLost = store.ErrLeaseLost
	// ErrExists means that a copy or an import would overwrite a thread.
	ErrExists = errors.New("the thread already exists")
	// ErrUnfinished means that Run was called on a thread with work left.
	ErrUnfinished = errors.New("the thread has unfinished work; call Resume or Continue, or set Options.Abandon to give it up")
	// ErrIncompatible means that the thread belongs to another graph, or to a
	// version of this one that cannot be carried over.
	ErrIncompatible = errors.New("the thread does not fit this graph")
	// ErrStepLimit means that a graph used up [Options.StepLimit].
	ErrStepLimit = errors.New("step limit reached")
	// ErrNeedsThread means that a graph paused under Invoke, which keeps nothing.
	ErrNeedsThread = errors.New("the graph paused, which it can survive only on a thread; use Graph.Thread")
	// ErrNoMailbox means that the store cannot take mail, or that there is no store.
	ErrNoMailbox = errors.New("this needs a thread in a store with a mailbox; a type that wraps a store must have the method Unwrap() store.Store")
	// ErrInvalidSignal means that a signal's topic is not declared, or that its value does not fit.
	ErrInvalidSignal = errors.New("the signal does not fit the graph")
)

// Reasons for an [*AnswerError].
var (
	// ErrNotOpen means that no open question has the ID.
	ErrNotOpen = errors.New("no open question has this ID; it is unknown or already answered")
	// ErrInvalidAnswer means that the answer does not meet the question's schema.
	ErrInvalidAnswer = errors.New("the answer does not fit the question")
	// ErrExpired means that the question's deadline has passed.
	ErrExpired = errors.New("the deadline has passed; Continue applies the default answer")
	// ErrExcluded means that [Options.By] is among those who may not answer.
	ErrExcluded = errors.New("someone else must answer this question")
)

// Reasons for a task to fail.
var (
	// ErrTimeout means that an attempt outlasted its timeout.
	ErrTimeout = errors.New("timed out")
	// ErrTooDeep means that subgraphs and calls are nested past [MaxDepth].
	ErrTooDeep = fmt.Errorf("graphs and calls are nested over %d deep", MaxDepth)
	// ErrAmbiguous means that goroutines raced to give one name to different calls.
	ErrAmbiguous = errors.New("the call has no stable address")
	// ErrCancelled is the [context.Cause] of a task whose thread was cancelled. Any other
	// cause, such as a shutdown or a lost lease, undoes nothing, and the task runs again.
	ErrCancelled = errors.New("the thread was cancelled")
	// ErrLostRace is the error, and the context's cause, of a future that lost in [First].
	ErrLostRace = errors.New("something else came first")
	// ErrMisuse means that a function was called where, or with what, it cannot work.
	ErrMisuse = errors.New("misuse")
)

func misuse(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrMisuse, fmt.Errorf(format, args...))
}

type refusal struct{ cause error }

func (r refusal) Error() string   { return r.cause.Error() }
func (r refusal) Unwrap() []error { return []error{r.cause, ErrRefused} }

// notRefused is the error of an accepted verb whose node returned some other
// verb's refusal. It has no Unwrap, through which errors.Is would find that.
type notRefused struct{ error }

func (e notRefused) As(target any) bool { return errors.As(e.error, target) }

func (e notRefused) Is(target error) bool {
	return target != ErrRefused && errors.Is(e.error, target)
}

// CompileError lists everything that is wrong with a graph.
type CompileError struct {
	Graph    string
	Problems []error
}

func (e *CompileError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "graph %q does not compile:", e.Graph)
	for _, problem := range e.Problems {
		fmt.Fprintf(&text, "\n  - %v", problem)
	}
	return text.String()
}

// Unwrap returns the problems.
func (e *CompileError) Unwrap() []error { return e.Problems }

// NodeError is the failure of a task. When several tasks of a step fail, the
// verb's error joins theirs.
type NodeError struct {
	// Path leads from the root graph to the task.
	Path Path
	// Item is the JSON that was sent to the task, if it is a worker.
	Item json.RawMessage
	Err  error
}

func (e *NodeError) Error() string {
	if e.Item != nil {
		return fmt.Sprintf("node %q, sent %.80s: %v", e.Path, e.Item, e.Err)
	}
	return fmt.Sprintf("node %q: %v", e.Path, e.Err)
}

// Unwrap returns the cause.
func (e *NodeError) Unwrap() error { return e.Err }

// PanicError is a panic in a node, or in a function that Fermata called for it.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v\n\n%s", e.Value, e.Stack) }

// StateError is a field that cannot be stored, read or written.
type StateError struct {
	// Node is the node that wrote it, if one did.
	Node string
	// Field is its JSON name, and the way to the offending part: "job.hook".
	Field string
	Err   error
}

func (e *StateError) Error() string { return fmt.Sprintf("field %q: %v", e.Field, e.Err) }

// Unwrap returns the cause.
func (e *StateError) Unwrap() error { return e.Err }

// ConflictError means that tasks of one step wrote the same plain field. None
// of those writes applies until an edit settles it.
type ConflictError struct {
	Field string
	Nodes []string
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("nodes %q both wrote the plain field %q in one step; make it a List, Map, Sum or Reduced "+
		"if writes should merge, and then Replay, or in the root graph Edit the field and Continue", e.Nodes, e.Field)
}

// StuckJoinError means that a run had nothing left to do while a join still
// waited for some of its sources.
type StuckJoinError struct {
	Join    string
	Missing []string
}

func (e *StuckJoinError) Error() string {
	return fmt.Sprintf("the join into %q still waits for %q, and nothing is left to run; "+
		"to run after whichever branches were taken, use plain edges and make it a deferred node", e.Join, e.Missing)
}

// UnknownNodeError means that a thread needs a node that the graph does not
// have. The thread is left as it was.
type UnknownNodeError struct {
	Graph, Node string
}

func (e *UnknownNodeError) Error() string {
	return fmt.Sprintf("graph %q has no node %q; if it was renamed, declare that with Builder.Renamed", e.Graph, e.Node)
}

// AnswerError is an answer that Resume or Accept refused.
type AnswerError struct {
	ID string
	// Err matches [ErrNotOpen], [ErrInvalidAnswer], [ErrExpired] or [ErrExcluded].
	Err error
}

var errNoAnswers = fmt.Errorf("%w", ErrNotOpen)

func (e *AnswerError) Error() string {
	if errors.Is(e.Err, errNoAnswers) {
		return "Resume was given no answers; State lists the open questions, and Continue carries on without an answer"
	}
	return fmt.Sprintf("answer to %q: %v", e.ID, e.Err)
}

// Unwrap returns the reason.
func (e *AnswerError) Unwrap() error { return e.Err }

var errNoStore = misuse("the store is nil; use Invoke to run without one")

// inThread has an error name its thread.
func inThread(thread string, err error) error {
	if err == nil || thread == "" {
		return err
	}
	prefix := fmt.Sprintf("thread %.255q: ", thread)
	if strings.HasPrefix(fmt.Sprint(err), prefix) { // a store names the thread itself
		return err
	}
	return fmt.Errorf("%s%w", prefix, err)
}
