package wire

// PreviewRequest describes a replay or, with Values, a fork.
type PreviewRequest struct {
	Checkpoint int64  `json:"checkpoint"`
	Values     Object `json:"values,omitempty"`
	Reuse      string `json:"reuse,omitempty"`
	// Context is what the run would be given.
	Context Object `json:"context,omitempty"`
}

// Preview says what a new branch would do with the old one's calls.
type Preview struct {
	Reused List[PlannedCall] `json:"reused"`
	// Runs are the first that would run. MayRun follow, and are reused if their inputs turn out the same.
	Runs   List[PlannedCall] `json:"runs"`
	MayRun List[PlannedCall] `json:"may_run"`
}

// PlannedCall is a call in a [Preview].
type PlannedCall struct {
	Path List[Hop] `json:"path"`
	Kind string    `json:"kind"`
	Name string    `json:"name"`
}
