package fermata

// Label keeps an entry of each thread's metadata equal to a value computed from its
// state, so that threads can be found by it as fast as by any metadata.
//
// It is written with a verb's own commits: as the verb starts, after each step, and
// as it ends. So an existing thread gets a new label at its next verb. A value whose
// JSON is null removes the entry. Only the root graph's labels count.
//
// The function should be quick, and must not change the state. If it panics, or its
// value is not JSON of at most 1 KiB, the entry is removed, and the verb does all its
// work and then returns the error. A graph can have 32 labels.
//
// Metadata is not encrypted, so a label should hold no secret.
func (b *Builder[S]) Label(name string, value func(s *S) any) {
	if value == nil {
		b.draft.problemf("label %q needs a function", name)
	}
	b.draft.labels = append(b.draft.labels, label{name, func(state any) any { return value(state.(*S)) }})
}
