package a2aapi

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/delegate"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/store"
)

// task is what is stored of an A2A task. Until it has ended, its thread says how it stands.
type task struct {
	ledger.Versioned `json:"-"`
	ID               string    `json:"id"`
	Context          string    `json:"context"`
	Thread           string    `json:"thread"`
	Graph            string    `json:"graph"`
	Owner            string    `json:"owner,omitempty"`
	Created          time.Time `json:"created"`
	// History holds the client's latest messages, without their files.
	History []*a2a.Message `json:"history"`
	// Final is set once the task is seen to have ended, as the thread may then go on to another.
	Final *delegate.Report `json:"final,omitempty"`
}

// maxHistory bounds [task.History].
const maxHistory = 100

// Index implements [ledger.Record].
func (t *task) Index() ledger.Index {
	return ledger.Index{ID: t.ID, Owner: t.Owner, Parent: t.Thread, Holder: t.Graph, Created: t.Created}
}

// TaskInfo implements [a2a.TaskInfoProvider].
func (t *task) TaskInfo() a2a.TaskInfo {
	return a2a.TaskInfo{TaskID: a2a.TaskID(t.ID), ContextID: t.Context}
}

// find does not tell another caller's task, or another agent's, from one that does not exist.
func (a agent) find(ctx context.Context, id a2a.TaskID) (*task, error) {
	missing := a2a.NewError(a2a.ErrTaskNotFound, fmt.Sprintf("there is no task %q", id))
	if store.ValidateID(string(id)) != nil {
		return nil, missing
	}
	t, err := a.tasks.Get(ctx, string(id))
	if err == nil && t.Graph == a.graph.ID && a.call.Caller.Owns(t.Owner) {
		_, err = a.FindThread(ctx, a.call.Caller, t.Thread)
	} else if err == nil {
		err = ledger.ErrNotFound
	}
	if errors.Is(err, ledger.ErrNotFound) || errors.Is(err, store.ErrNotFound) {
		return nil, missing
	}
	return t, err
}

func (a agent) job(t *task) delegate.Job {
	return delegate.Job{Service: a.Service, Call: a.call, Graph: a.graph, Thread: t.Thread, Tokens: a.streaming}
}

// look returns how a task stands.
func (a agent) look(ctx context.Context, t *task) (delegate.Report, error) {
	if t.Final != nil {
		return *t.Final, nil
	}
	report, err := a.job(t).Look(ctx)
	if err != nil {
		return report, err
	}
	return a.record(ctx, t, report)
}

// record keeps a report that ends a task, and returns the one that holds. A task is
// ended before the next on its thread begins, so if the report is of that next one, the
// stored end is found and wins.
func (a agent) record(ctx context.Context, t *task, report delegate.Report) (delegate.Report, error) {
	err := a.change(ctx, t, func() bool {
		ends := t.Final == nil && report.Ended()
		if ends {
			t.Final = &report
		}
		return ends
	})
	if t.Final != nil {
		report = *t.Final
	}
	return report, err
}

// change reads a task again, and stores it if edit says that it has changed it.
func (a agent) change(ctx context.Context, t *task, edit func() bool) error {
	return ledger.Retry(ctx, func() error {
		stored, err := a.tasks.Get(ctx, t.ID)
		if err != nil {
			return err
		}
		if *t = *stored; !edit() {
			return nil
		}
		return a.tasks.Save(ctx, t)
	})
}

// show returns a task with up to historyLength of its messages, or all if that is nil.
func (t *task) show(report delegate.Report, historyLength *int) *a2a.Task {
	history := t.History
	if historyLength != nil {
		history = history[len(history)-min(max(*historyLength, 0), len(history)):]
	}
	return &a2a.Task{
		ID: a2a.TaskID(t.ID), ContextID: t.Context, Status: t.status(report), Artifacts: artifacts(report),
		History: history, Metadata: map[string]any{"thread_id": t.Thread},
	}
}

var states = map[delegate.Status]a2a.TaskState{
	delegate.Working: a2a.TaskStateWorking, delegate.Waiting: a2a.TaskStateWorking,
	delegate.Done: a2a.TaskStateCompleted, delegate.Failed: a2a.TaskStateFailed, delegate.Cancelled: a2a.TaskStateCanceled,
}

func (t *task) status(report delegate.Report) a2a.TaskStatus {
	status := a2a.TaskStatus{State: states[report.Status], Timestamp: &report.Updated}
	if report.Status == delegate.Waiting || report.Status == delegate.Failed {
		status.Message = a2a.NewMessageForTask(a2a.MessageRoleAgent, t, a2a.NewTextPart(report.Text()))
		status.Message.ID = core.DerivedID(t.ID, report.Text()) // the same for those who poll
	}
	if len(report.Questions) > 0 {
		status.State = a2a.TaskStateInputRequired
		status.Message.Parts = append(status.Message.Parts, dataPart(map[string]any{"questions": report.Questions}))
	}
	return status
}

// The artifacts of a task.
const (
	artifactReply  = "reply"
	artifactValues = "values"
)

func artifacts(report delegate.Report) (all []*a2a.Artifact) {
	if report.Reply != "" {
		all = append(all, artifact(artifactReply, a2a.NewTextPart(report.Reply)))
	}
	if len(report.Values) > 0 {
		all = append(all, artifact(artifactValues, dataPart(report.Values)))
	}
	return all
}

func artifact(name string, part *a2a.Part) *a2a.Artifact {
	return &a2a.Artifact{ID: a2a.ArtifactID(name), Name: name, Parts: a2a.ContentParts{part}}
}

func dataPart(value any) *a2a.Part {
	return &a2a.Part{Content: a2a.Data{Value: wire.Raw(value)}, MediaType: "application/json"}
}
