package web

import (
	"net/http"
	"strconv"

	"go.opentelemetry.io/otel/propagation"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/store"
)

// traceOf returns the W3C trace context of the span that a middleware has begun
// for a request, or else of the request's own headers.
func traceOf(r *http.Request) map[string]string {
	w3c, trace := propagation.TraceContext{}, propagation.MapCarrier{}
	if w3c.Inject(r.Context(), trace); len(trace) == 0 {
		w3c.Inject(w3c.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), trace)
	}
	return trace
}

// Submission takes what it can from the request. Part tells apart the runs of one request.
func (c *Call) Submission(request wire.RunCreate, part string) core.Submission {
	sub := core.Submission{Request: request, Caller: c.Caller, Thread: c.Request.PathValue("thread_id"), Trace: traceOf(c.Request)}
	if key := c.idempotencyKey(); key != "" {
		sub.ID = core.DerivedID("run", c.Caller.ID, strconv.FormatBool(c.Caller.Admin), sub.Thread, key, part)
		sub.Fingerprint = c.fingerprint()
	}
	return sub
}

// Thread returns the thread in the path, if the caller may reach it.
func (c *Call) Thread() (store.Thread, error) {
	return c.service.FindThread(c.Ctx, c.Caller, c.Request.PathValue("thread_id"))
}

// ThreadFor returns the thread in the path, if the caller may also do the verb to it.
func (c *Call) ThreadFor(verb core.Verb) (store.Thread, error) {
	thread, err := c.Thread()
	if err != nil {
		return thread, err
	}
	return thread, c.Permit(verb, thread)
}

// Permit decides a verb on a thread that the caller reaches, or on the zero thread if it has none.
func (c *Call) Permit(verb core.Verb, thread store.Thread) error {
	return c.service.Permit(c.Ctx, c.Caller, verb, thread)
}
