package remote

import (
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

// questions are open questions as a server sends them.
type questions []wire.Interrupt

func (open questions) local() (local []fermata.Interrupt) {
	for _, q := range open {
		interrupt := fermata.Interrupt{ID: q.ID, Question: q.Value, Schema: q.Schema, Deadline: q.Deadline, Default: q.Default, Rejected: q.Rejected}
		for i, node := range q.Path {
			hop := fermata.Hop{Node: node}
			if i < len(q.NS) {
				hop.Task = q.NS[i][strings.LastIndexByte(q.NS[i], ':')+1:]
			}
			interrupt.Path = append(interrupt.Path, hop)
		}
		local = append(local, interrupt)
	}
	return local
}

// These are a thread, a state and a task with their questions as a server sends them.
type (
	sentThread struct {
		Thread
		ByTask map[string]questions `json:"interrupts"`
	}
	sentState struct {
		State
		Tasks []sentTask `json:"tasks"`
	}
	sentTask struct {
		Task
		Open  questions  `json:"interrupts"`
		Inner *sentState `json:"state"`
	}
)

func (t sentThread) local() Thread {
	for _, task := range slices.Sorted(maps.Keys(t.ByTask)) {
		t.Interrupts = append(t.Interrupts, t.ByTask[task].local()...)
	}
	return t.Thread
}

func (s sentState) local() State {
	for _, task := range s.Tasks {
		if task.Interrupts = task.Open.local(); task.Inner != nil {
			task.Subgraph = new(task.Inner.local())
		}
		s.State.Tasks = append(s.State.Tasks, task.Task)
	}
	return s.State
}

// converted takes the results of a fetch.
func converted[T any, Sent interface{ local() T }](sent Sent, err error) (T, error) {
	return sent.local(), err
}

func allConverted[T any, Sent interface{ local() T }](sent []Sent, err error) ([]T, error) {
	all := make([]T, len(sent))
	for i := range sent {
		all[i] = sent[i].local()
	}
	return all, err
}
