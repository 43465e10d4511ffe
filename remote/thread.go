package remote

import (
	"context"
	"iter"
	"net/http"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

// ThreadStatus says how a thread stands on a server.
type ThreadStatus string

// The statuses of a thread.
const (
	ThreadIdle   ThreadStatus = wire.ThreadIdle
	ThreadBusy   ThreadStatus = wire.ThreadBusy
	ThreadPaused ThreadStatus = wire.ThreadInterrupted
	ThreadFailed ThreadStatus = wire.ThreadError
)

// Thread is a thread with its latest values.
type Thread struct {
	ID       string         `json:"thread_id"`
	Status   ThreadStatus   `json:"status"`
	Metadata map[string]any `json:"metadata"`
	Values   fermata.Values `json:"values"`
	// Interrupts are the open questions, in no particular order.
	Interrupts []fermata.Interrupt `json:"interrupts"`
	Created    time.Time           `json:"created_at"`
	Updated    time.Time           `json:"updated_at"`
}

// ThreadOptions describe a new thread.
type ThreadOptions struct {
	// ID is chosen by the server if it is empty. LangGraph's takes only UUIDs.
	ID       string
	Metadata map[string]any
	// ExistOK returns the thread that has the ID, where that would be [fermata.ErrExists].
	ExistOK bool
}

// CreateThread adds an empty thread. A run also makes its thread if need be.
func (c *Client) CreateThread(ctx context.Context, options ThreadOptions) (Thread, error) {
	body := members{"thread_id": options.ID, "metadata": options.Metadata}
	r := post(body, "threads")
	if options.ExistOK && options.ID != "" {
		body["if_exists"] = "do_nothing"
	} else {
		r = r.once("")
	}
	return converted(fetch[sentThread](ctx, c, r))
}

// Thread returns a thread, or [fermata.ErrNotFound].
func (c *Client) Thread(ctx context.Context, id string) (Thread, error) {
	return converted(fetch[sentThread](ctx, c, get("threads", id)))
}

// ThreadFilter selects threads. The zero value selects all.
type ThreadFilter struct {
	Status   ThreadStatus
	Metadata map[string]any
	// Limit is the most to yield. Zero means all.
	Limit int
}

// Threads iterates over the threads that match a filter. It goes by pages, so
// collect them before changing or deleting any, or some will be missed.
func (c *Client) Threads(ctx context.Context, filter ThreadFilter) iter.Seq2[Thread, error] {
	return pages(filter.Limit, func(page wire.Paging) ([]Thread, error) {
		body := members{"status": filter.Status, "metadata": filter.Metadata, "limit": page.Limit, "offset": page.Offset}
		return allConverted(fetch[[]sentThread](ctx, c, post(body, "threads", "search")))
	})
}

// SetMetadata merges metadata into a thread's.
func (c *Client) SetMetadata(ctx context.Context, thread string, metadata map[string]any) error {
	return c.do(ctx, request{method: http.MethodPatch, path: []string{"threads", thread}, body: members{"metadata": metadata}})
}

// CopyThread makes a new thread with the history of another.
func (c *Client) CopyThread(ctx context.Context, id string) (Thread, error) {
	return converted(fetch[sentThread](ctx, c, post(members{}, "threads", id, "copy").once("")))
}

// DeleteThread removes a thread and all its history.
func (c *Client) DeleteThread(ctx context.Context, id string) error {
	return c.do(ctx, remove("threads", id))
}
