package queue

// Waiting reports whether the run has yet to get its turn on its thread.
func (r *Run) Waiting() bool { return r.Phase == waiting }

// SplitEventID returns the attempt that wrote an event, and the event's place
// among that attempt's. Both count from zero.
func SplitEventID(id int64) (attempt, index int64) { return id / attemptSpan, id % attemptSpan }
