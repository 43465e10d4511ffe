package journal

// format is 2 for a record that a reader of format 1 would get wrong, and otherwise 1,
// so that a thread which uses nothing new stays readable by the first release.
func (r *Record) format() int64 {
	switch {
	case r.Kind == KindWait || r.Kind == KindSettle || r.Kind == KindCancel || r.Kind == KindAside,
		r.Source == SourceCancel, r.Wait != nil, r.Raced, r.Woken != 0 && r.Outcome == Paused,
		r.Question.restricted(), r.Run != nil && (r.Run.Parent != nil || r.Run.Reuse != nil),
		r.Snapshot != nil && r.Snapshot.needsFormat2():
		return 2
	default:
		return 1
	}
}

func (q *Question) restricted() bool { return q != nil && len(q.Audience)+len(q.Excluded) > 0 }

func (m *Machine) needsFormat2() bool {
	needs := m.Cancellation != nil || m.Parent != nil || m.Reuse != nil
	m.Root.walk(func(a *Action) bool {
		needs = needs || a.Wait != nil || a.Lost || a.Tries > 0 || a.Question.restricted()
		return !needs
	})
	return needs
}
