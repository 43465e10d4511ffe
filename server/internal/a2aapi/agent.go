package a2aapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/delegate"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// agent answers one request to one graph. It implements [a2asrv.RequestHandler].
type agent struct {
	*API
	unsupported
	call      *web.Call
	graph     *core.Graph
	streaming bool
}

func (a agent) GetTask(ctx context.Context, request *a2a.GetTaskRequest) (*a2a.Task, error) {
	t, err := a.find(ctx, request.ID)
	if err != nil {
		return nil, a.explain(ctx, err)
	}
	report, err := a.look(ctx, t)
	return t.show(report, request.HistoryLength), a.explain(ctx, err)
}

func (a agent) CancelTask(ctx context.Context, request *a2a.CancelTaskRequest) (*a2a.Task, error) {
	t, err := a.find(ctx, request.ID)
	if err != nil {
		return nil, a.explain(ctx, err)
	}
	report, err := a.look(ctx, t)
	if err == nil && !report.Ended() {
		report, err = a.job(t).Cancel(ctx)
	}
	if err == nil {
		report, err = a.record(ctx, t, report)
	}
	if err == nil && report.Status != delegate.Cancelled {
		err = a2a.NewError(a2a.ErrTaskNotCancelable, fmt.Sprintf("task %s has ended already", t.ID))
	}
	return t.show(report, nil), a.explain(ctx, err)
}

// The sizes of a page, which the protocol sets, and how many of the newest tasks a
// filter looks through. A status is not indexed, since the thread has it.
const (
	defaultPage = 50
	maxPage     = 100
	maxFiltered = 1000
)

func (a agent) ListTasks(ctx context.Context, request *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	size := cmp.Or(request.PageSize, defaultPage)
	offset, err := strconv.Atoi(cmp.Or(request.PageToken, "0"))
	if err != nil || offset < 0 || size < 0 || size > maxPage {
		return nil, a2a.NewError(a2a.ErrInvalidParams, fmt.Sprintf("pageSize must be from 1 to %d, and pageToken from an earlier page", maxPage))
	}
	if err := a.PermitOn(ctx, a.call.Caller, core.VerbRead, a.graph.ID, ""); err != nil {
		return nil, a.explain(ctx, err)
	}
	query := ledger.Query{Owner: a.call.Caller.Scope(), Holder: a.graph.ID, Newest: true, Offset: offset, Limit: size}
	if request.ContextID != "" {
		query.Parent = a.threadOf(request.ContextID)
	}
	page := &a2a.ListTasksResponse{PageSize: size}
	if request.Status == a2a.TaskStateUnspecified && request.StatusTimestampAfter == nil {
		if page.Tasks, err = a.list(ctx, query, request); err == nil {
			page.TotalSize, err = a.tasks.Count(ctx, query)
		}
	} else {
		query.Offset, query.Limit = 0, maxFiltered
		page.Tasks, err = a.list(ctx, query, request)
		page.TotalSize = len(page.Tasks)
		page.Tasks = page.Tasks[min(offset, page.TotalSize):]
		page.Tasks = page.Tasks[:min(size, len(page.Tasks))]
	}
	if page.TotalSize-offset > size {
		page.NextPageToken = strconv.Itoa(offset + size)
	}
	return page, a.explain(ctx, err)
}

func (a agent) list(ctx context.Context, query ledger.Query, request *a2a.ListTasksRequest) ([]*a2a.Task, error) {
	stored, err := a.tasks.List(ctx, query)
	if err != nil {
		return nil, err
	}
	matches := []*a2a.Task{}
	for _, t := range stored {
		report, err := a.look(ctx, t)
		if errors.Is(err, store.ErrNotFound) || errors.Is(err, ledger.ErrNotFound) {
			continue // it was deleted just now
		} else if err != nil {
			return nil, err
		}
		shown := t.show(report, request.HistoryLength)
		if !request.IncludeArtifacts {
			shown.Artifacts = nil
		}
		if cmp.Or(request.Status, shown.Status.State) == shown.Status.State && !report.Updated.Before(core.Deref(request.StatusTimestampAfter)) {
			matches = append(matches, shown)
		}
	}
	return matches, nil
}

// explain turns an error into one of the protocol's. The SDK sends an error's text as it is.
func (a agent) explain(ctx context.Context, err error) error {
	if _, own := errors.AsType[*a2a.Error](err); own || err == nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	refusal, kind := a.Explain(ctx, err), a2a.ErrInvalidParams
	switch refusal.Code {
	case wire.CodeForbidden:
		kind = a2a.ErrUnauthorized
	case wire.CodeNotFound:
		kind = a2a.ErrTaskNotFound
	case wire.CodeBusy:
		kind = a2a.ErrUnsupportedOperation
	case wire.CodeQueueFull, wire.CodeUnavailable:
		kind = a2a.ErrServerError
	case wire.CodeInternal, wire.CodeCorrupt:
		kind = a2a.ErrInternalError
	}
	return a2a.NewError(kind, refusal.Message).WithErrorInfoMeta(map[string]string{"code": string(refusal.Code)})
}

// unsupported refuses what the card does not offer.
type unsupported struct{}

func (unsupported) GetTaskPushConfig(context.Context, *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (unsupported) ListTaskPushConfigs(context.Context, *a2a.ListTaskPushConfigRequest) (*a2a.ListTaskPushConfigResponse, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (unsupported) CreateTaskPushConfig(context.Context, *a2a.PushConfig) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (unsupported) DeleteTaskPushConfig(context.Context, *a2a.DeleteTaskPushConfigRequest) error {
	return a2a.ErrPushNotificationNotSupported
}

func (unsupported) GetExtendedAgentCard(context.Context, *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	return nil, a2a.ErrUnsupportedOperation
}
