package fermata

import "context"

// CallInput describes what a call is given, where the value alone would not do. Give it,
// or any other value that survives JSON, to [DoOptions.Input] or [Effect].
type CallInput struct {
	// Value is what the trace shows.
	Value any
	// Key, unless nil, decides in its place whether two inputs are the same.
	Key any
	// ID is a string that is made up for each call and echoed in its result, as a tool
	// call's is. A result that is reused gets the new ID in place of the old.
	ID string
}

// Effect declares that the rest of the running node is one effect, whose record is the
// node's own update. It suits a node that makes one call and writes the reply to the
// state, where [Do] would store that reply twice. Return its error: it is not nil when
// [Check], a playback or a branch that reuses stands in for the effect.
//
// Inside Do or Go it only puts the input in the trace, and outside a run it does nothing.
func Effect(ctx context.Context, name string, input any) error {
	if a := attemptOf(ctx); a != nil {
		return a.declareEffect(name, input)
	}
	return nil
}
