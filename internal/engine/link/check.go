package link

import (
	"context"
	"encoding/json"
)

// Checker is a task, or a [Checkable] Do, that fermata.Check has entered. Code that starts an effect outside
// Do asks it how far it had got, so as to do nothing that it has not done before.
type Checker interface {
	// Ahead returns the recorded calls that this entry has yet to come to.
	Ahead() []RecordedCall
	// Stop reports why the rest of the task is unchecked, and returns the error that ends its entry.
	Stop(reason string) error
	// Unreached is Stop for an open question that is no longer asked, which puts the thread at risk.
	Unreached(question, problem, advice string) error
}

// RecordedCall is a call of a task. Paused means that the task waits at it.
type RecordedCall struct {
	Name   string
	Paused bool
	// Value is its result, if it has finished.
	Value json.RawMessage
}

// CheckerKey is the context key under which a node's context gives its [Checker].
type CheckerKey struct{}

// CheckerOf returns the checker of the function that ctx was given to, or nil outside a check.
func CheckerOf(ctx context.Context) Checker {
	checker, _ := ctx.Value(CheckerKey{}).(Checker)
	return checker
}

// CheckableKey is the context key that [Checkable] sets.
type CheckableKey struct{}

// Checkable returns a context for a Do whose function asks its [Checker] before any effect.
// A check enters that function if it has paused, as it does a node's.
func Checkable(ctx context.Context) context.Context {
	if CheckerOf(ctx) == nil {
		return ctx
	}
	return context.WithValue(ctx, CheckableKey{}, true)
}
