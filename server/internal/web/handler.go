package web

import (
	"bytes"
	"context"
	"io"
	"net/http"
)

// HandlerRoute is a route that a protocol's own library serves. The handler that
// choose returns gets the request once it has passed the server's checks and
// limits, with the [Call] in its context: see [CallOf].
func HandlerRoute(pattern, summary string, choose func(*Call) (http.Handler, error)) Route {
	return Route{pattern: pattern, summary: summary, body: TypeOf[any](), foreign: true, serve: func(c *Call) error {
		handler, err := choose(c)
		if err != nil {
			return err
		}
		request := c.Request.WithContext(context.WithValue(c.Ctx, callKey{}, c))
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(c.Body)), int64(len(c.Body))
		handler.ServeHTTP(callWriter{c}, request)
		return nil
	}}
}

type callKey struct{}

// CallOf returns the call that a context under a [HandlerRoute] belongs to.
func CallOf(ctx context.Context) *Call {
	c, _ := ctx.Value(callKey{}).(*Call)
	return c
}

// callWriter holds a library's writes to the limit on clients that stop reading.
type callWriter struct{ c *Call }

func (w callWriter) Header() http.Header    { return w.c.Writer.Header() }
func (w callWriter) WriteHeader(status int) { w.c.Start(status, "") }
func (w callWriter) Flush()                 { _ = w.c.Send(nil) } // the next write fails too

func (w callWriter) Write(data []byte) (int, error) {
	w.c.Start(http.StatusOK, "")
	if err := w.c.Write(data); err != nil {
		return 0, err
	}
	return len(data), nil
}
