package fermata

import "context"

// PlaybackOptions adjust [Thread.Playback].
type PlaybackOptions struct {
	// Live names the calls and effects that really run, such as "model". As the thread can
	// then take another course, states are not compared, and a result is found by its
	// call's name and input wherever that was made.
	Live []string
}

// Played is the result of a playback.
type Played[S any] struct {
	// Difference is the first, or nil if there was none.
	Difference *Finding
	// State is where the playback ended.
	State S
}

// Playback runs the thread's current branch again from its first input, in memory, with
// the graph as it is now. Results, answers and signals come from the record, and a call
// that has none is reported and never run. It takes no lease and writes nothing. Code
// outside [Do] and [Go] runs, and so does a function of theirs that calls a subgraph.
func (t *Thread[S]) Playback(ctx context.Context, options PlaybackOptions) (Played[S], error) {
	played, err := playBack[S](ctx, t.ref, &t.options, options)
	return played, inThread(t.ref.id, err)
}
