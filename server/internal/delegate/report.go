package delegate

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/store"
)

// Status is where a job stands.
type Status string

// The statuses of a job. One that is Waiting waits for an answer, a signal, a timer
// or, at a breakpoint, for someone to continue it.
const (
	Working   Status = "working"
	Waiting   Status = "waiting"
	Done      Status = "done"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Report says how a job stands.
type Report struct {
	Thread string `json:"thread_id"`
	Status Status `json:"status"`
	// Questions are those that the caller may answer, and ForOthers the rest.
	Questions []wire.Question `json:"questions,omitempty"`
	ForOthers []wire.Question `json:"questions_for_others,omitempty"`
	// Reply is the assistant's last message, if the graph has a conversation, and
	// Values are the other fields of the state. Both are set once the job is Done.
	Reply  string      `json:"reply,omitempty"`
	Values wire.Object `json:"values,omitempty"`
	Error  string      `json:"error,omitempty"`
	// Due is when a timer or a deadline next wakes the thread.
	Due     time.Time `json:"due,omitzero"`
	Updated time.Time `json:"updated_at"`

	unfinished *queue.Run
}

// Ended reports whether the job will not change again.
func (r Report) Ended() bool { return r.Status != Working && r.Status != Waiting }

// NeedsCaller reports whether the job has ended, or has a question for the caller.
func (r Report) NeedsCaller() bool { return r.Ended() || len(r.Questions) > 0 }

// shortWait is the longest timer that a request stays open for.
const shortWait = time.Minute

// AtRest reports whether there is no use in keeping a request open for the job.
func (r Report) AtRest() bool {
	return r.NeedsCaller() || r.Status == Waiting && (r.Due.IsZero() || time.Until(r.Due) > shortWait)
}

// Look returns how the job stands now.
func (j Job) Look(ctx context.Context) (Report, error) {
	// The run is read first: one that has ended has written all that it will to the thread.
	runs, err := j.Service.Queue.List(ctx, "", ledger.Query{Parent: j.Thread, Newest: true, Limit: 1})
	if err != nil {
		return Report{}, err
	}
	thread, err := j.Service.FindThread(ctx, j.Call.Caller, j.Thread)
	if err != nil {
		return Report{}, err
	}
	report := Report{Thread: j.Thread, Status: Working, Updated: thread.Updated.UTC()}
	var last queue.Outcome
	if len(runs) > 0 {
		if last = runs[0].Outcome; !runs[0].Ended() {
			report.unfinished = runs[0]
			return report, nil
		}
	}
	due := cmp.Or(thread.Due, thread.Deadline)
	if thread.Leased || thread.Status == fermata.StatusRunning {
		return report, nil
	}
	switch {
	case thread.Status == fermata.StatusCancelled:
		report.Status = Cancelled
	case thread.Status == fermata.StatusPaused, thread.Status == fermata.StatusStopped && last.Status == wire.RunSuccess:
		report.Status, report.Due = Waiting, due.UTC()
		err = j.addQuestions(&report, thread)
	case last.Error != nil:
		report.Status, report.Error = Failed, last.Error.Message
	case last.Status == wire.RunInterrupted || thread.Status != fermata.StatusDone && thread.Status != fermata.StatusFailed:
		report.Status = Cancelled
	default:
		err = j.addOutcome(ctx, &report, thread)
	}
	return report, err
}

func (j Job) addQuestions(report *Report, thread store.Thread) error {
	info, err := fermata.Describe(thread)
	for _, question := range info.Interrupts {
		if j.Service.MayAnswer(j.Call.Caller, thread, question) {
			report.Questions = append(report.Questions, native.QuestionOf(question))
		} else {
			report.ForOthers = append(report.ForOthers, native.QuestionOf(question))
		}
	}
	return err
}

func (j Job) addOutcome(ctx context.Context, report *Report, thread store.Thread) error {
	last, err := j.Service.ViewOf(thread).State(ctx)
	if err != nil {
		return err
	}
	if last.Status == fermata.StatusFailed {
		report.Status, report.Error = Failed, core.WithoutStack(last.Error)
		return nil
	}
	report.Status, report.Values = Done, wire.Object{}
	for _, field := range j.Graph.Topology.Fields {
		value, set := last.State[field.Name]
		switch {
		case set && core.IsHistory(field):
			report.Reply = cmp.Or(report.Reply, replyIn(value))
		case set:
			report.Values[field.Name] = value
		}
	}
	return nil
}

// replyIn returns the last thing that the assistant said after the user did.
func replyIn(history json.RawMessage) string {
	var messages []llm.Message
	_ = json.Unmarshal(history, &messages) // the field's type wrote it
	for _, m := range slices.Backward(messages) {
		switch {
		case m.Role == llm.RoleUser:
			return ""
		case m.Role == llm.RoleAssistant && m.Text != "":
			return m.Text
		}
	}
	return ""
}
