package link

import "context"

// Checker is a task that fermata.Check has entered. Code that starts an effect outside
// Do asks it how far the task had got, so as to do nothing that it has not done before.
type Checker interface {
	// Ahead returns the recorded calls that this entry has yet to come to.
	Ahead() []RecordedCall
	// Stop reports why the rest of the task is unchecked, and returns the error that ends its entry.
	Stop(reason string) error
}

// RecordedCall is a call of a task. Paused means that the task waits at it.
type RecordedCall struct {
	Name   string
	Paused bool
}

// CheckerKey is the context key under which a node's context gives its [Checker].
type CheckerKey struct{}

// CheckerOf returns the checker for a node's own context, or nil outside a check.
func CheckerOf(ctx context.Context) Checker {
	checker, _ := ctx.Value(CheckerKey{}).(Checker)
	return checker
}
