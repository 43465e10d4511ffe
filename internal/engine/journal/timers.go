package journal

// timers is a heap of the open waits that have a timer, with the first to end on top.
type timers []*openWait

func (t *timers) Len() int           { return len(*t) }
func (t *timers) Less(i, j int) bool { return (*t)[i].until < (*t)[j].until }

func (t *timers) Swap(i, j int) {
	s := *t
	s[i], s[j] = s[j], s[i]
	s[i].place, s[j].place = i, j
}

func (t *timers) Push(wait any) {
	open := wait.(*openWait)
	open.place, *t = len(*t), append(*t, open)
}

func (t *timers) Pop() any {
	s := *t
	last := s[len(s)-1]
	s[len(s)-1], *t = nil, s[:len(s)-1]
	return last
}

// split visits the timers at and under a place that have ended by now, and returns the
// first end among the others, or 0. It costs as much as it visits.
func (t *timers) split(place int, now int64, ended func(*openWait)) (next int64) {
	if place >= len(*t) {
		return 0
	}
	top := (*t)[place]
	if top.until > now {
		return top.until
	}
	ended(top)
	left, right := t.split(2*place+1, now, ended), t.split(2*place+2, now, ended)
	if left == 0 || right == 0 {
		return max(left, right)
	}
	return min(left, right)
}
