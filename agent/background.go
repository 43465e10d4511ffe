package agent

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// A member in the background works on a thread of its own. The conversation is the
// ledger of that work: the result of the call that started it notes a job, and so does
// the report that ends it. A child's signal is only the cue to read its thread, so a
// signal that a fork or an abandoned step has used up loses no report.

var childEnds = fermata.NewTopic[fermata.ChildEnd]("reports")

// job is a task that was given to a member in the background.
type job struct {
	Thread string `json:"thread,omitempty"`
	// Allowance is its share of the budget, by resource. One that is missing has no limit.
	Allowance map[string]float64 `json:"allowance,omitempty"`
	// Status is set on a report.
	Status fermata.Status `json:"status,omitempty"`

	// member and callID are those of the call that started it.
	member, callID string
}

// backgroundGraph marks the tool of a member in the background, also through a gate.
type backgroundGraph struct{ *fermata.Graph[State] }

func inBackground(tool llm.Tool) bool {
	_, ok := tool.Graph.(backgroundGraph)
	return ok
}

func (l *loop) hasBackground() bool { return slices.ContainsFunc(l.Tools, inBackground) }

func (l *loop) startsJob(call llm.ToolCall) bool {
	tool, _ := findTool(l.Tools, call.Name)
	return inBackground(tool)
}

// spawn starts the member on a task, with the call's share of the budget.
func (m Member) spawn(ctx context.Context, task llm.Message) (llm.Message, error) {
	share := allowanceOf(ctx)
	share[calls] = math.Floor(share[calls]) // or the call that crosses a fraction would overspend
	if slices.Min(share[:]) <= 0 {
		return llm.Message{}, errors.New("not started, as too little of the budget is left")
	}
	started := job{Allowance: share.finite()}
	task = withNotes(task, func(n *notes) { n.Job = &started })
	var err error
	started.Thread, err = fermata.Spawn(ctx, m.Graph, func(s *State) { s.Messages.Append(task) }, fermata.SpawnOptions{Name: m.name(), Topic: childEnds})
	if err != nil {
		return llm.Message{}, Fatal(fmt.Errorf("starting %s in the background: %w", m.name(), err))
	}
	result := llm.Message{Text: "Started in the background. Its report will come as a message. Until then, do other work or reply."}
	return withNotes(result, func(n *notes) { n.Job = &started }), nil
}

// assignmentOf returns the job that a thread was spawned for, or nil.
func assignmentOf(s *State) *job {
	if s.Messages.Len() == 0 {
		return nil
	}
	return notesOf(s.Messages.At(0)).Job
}

// jobs returns all that the agent has started, each with the status of its last report.
func (l *loop) jobs(s *State) (jobs []job) {
	if !l.hasBackground() {
		return nil
	}
	at := map[string]int{}
	for _, m := range s.Messages.All() {
		switch j := notesOf(m).Job; {
		case j == nil:
		case m.Role == llm.RoleTool:
			j.member, j.callID, at[j.Thread] = m.Name, m.CallID, len(jobs)
			jobs = append(jobs, *j)
		case isReport(m):
			if i, ok := at[j.Thread]; ok {
				jobs[i].Status = j.Status
			}
		}
	}
	return jobs
}

// running returns the jobs that have not reported.
func (l *loop) running(s *State) []job {
	return slices.DeleteFunc(l.jobs(s), func(j job) bool { return j.Status != "" })
}

// owesMore reports a plain reply that cannot end the turn: the agent has an answer to
// give, or a parent that would take the reply for its last word.
func (l *loop) owesMore(s *State) bool {
	last := s.Messages.Last()
	return isPlainReply(last) && !notesOf(last).Final && (l.answer != "" || assignmentOf(s) != nil && len(l.running(s)) > 0)
}

// isWaiting reports an agent that can only wait for its jobs: it has said so, or they
// hold all that is left of its budget.
func (l *loop) isWaiting(ctx context.Context, s *State) bool {
	if len(l.running(s)) == 0 {
		return false
	}
	left := l.left(ctx, s)
	return l.owesMore(s) || slices.Min(left[:]) <= 0
}

// wait pauses until a job has ended or the user speaks.
func (l *loop) wait(ctx context.Context, s *State) error {
	before := s.Messages.Len()
	if err := l.collect(ctx, s); err != nil || s.Messages.Len() > before {
		return err
	}
	var end fermata.ChildEnd
	var said UserMessage
	if _, err := fermata.First(ctx, childEnds.Into(&end), Steering.Into(&said)); err != nil {
		return err
	}
	hear(s, !l.isAtRest(s), said)
	return l.collect(ctx, s, end)
}

// collect appends a report for each job that has ended since its last one.
func (l *loop) collect(ctx context.Context, s *State, ends ...fermata.ChildEnd) error {
	signalled := map[string]fermata.ChildEnd{}
	for _, end := range ends {
		signalled[end.Thread] = end
	}
	// A child that failed can be continued, and then reports again.
	jobs := slices.DeleteFunc(l.jobs(s), func(j job) bool {
		end, ok := signalled[j.Thread]
		return j.Status != "" && (!ok || end.Status == j.Status)
	})
	if len(jobs) == 0 {
		return nil
	}
	reports, err := fermata.DoWith(ctx, "collect", func(ctx context.Context, _ string) (reports []llm.Message, _ error) {
		for _, j := range jobs {
			end, final, err := l.lookAt(ctx, j, signalled[j.Thread])
			if err != nil {
				return nil, err
			}
			if end.Status == fermata.StatusDone || end.Status == fermata.StatusFailed || end.Status == fermata.StatusCancelled {
				reports = append(reports, j.report(end, final))
			}
		}
		return reports, nil
	}, fermata.DoOptions{Repeatable: true})
	s.Messages.Append(reports...)
	return err
}

// lookAt returns how a job's thread stands. A signal that has come from it counts for
// more than its status, which it commits only after sending that.
func (l *loop) lookAt(ctx context.Context, j job, signalled fermata.ChildEnd) (fermata.ChildEnd, State, error) {
	tool, _ := findTool(l.Tools, j.member)
	graph, ok := tool.Graph.(backgroundGraph)
	if !ok {
		return fermata.ChildEnd{Status: fermata.StatusFailed, Error: "it is no longer a member"}, State{}, nil
	}
	child, err := fermata.ChildThread(ctx, graph.Graph, j.Thread).State(ctx)
	switch {
	case errors.Is(err, fermata.ErrNotFound):
		return fermata.ChildEnd{Status: fermata.StatusFailed, Error: "its thread has been deleted"}, State{}, nil
	case signalled.Status != "":
		return signalled, child.State, err
	default:
		return fermata.ChildEnd{Status: child.Status, Error: child.Error}, child.State, err
	}
}

func (j job) report(end fermata.ChildEnd, final State) llm.Message {
	m := outcome(final)
	if end.Status != fermata.StatusDone {
		m = llm.Message{Text: paragraphs(fmt.Sprintf("It ended as %s. %s", end.Status, end.Error), account(final)), Usage: m.Usage}
	}
	m.Role, m.Name, m.CallID, m.IsError = llm.RoleUser, j.member, j.callID, false
	m.Text = fmt.Sprintf("[This is not from the user. It is the report of %s on call %s.]\n%s", j.member, j.callID, m.Text)
	return withNotes(m, func(n *notes) { n.Job = &job{Thread: j.Thread, Status: end.Status} })
}
