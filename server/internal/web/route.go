package web

import (
	"reflect"

	"github.com/fermata/fermata/internal/wire"
)

// Route is one operation of the API.
type Route struct {
	// pattern is as for [http.ServeMux], with a method.
	pattern string
	summary string
	serve   func(*Call) error

	// body and reply are the types of the JSON that goes each way, if any does.
	body, reply reflect.Type
	query       []string
	// streams means that the reply is server-sent events.
	streams bool
	// TakesLines and givesLines mean that the body, or the reply, is JSON lines.
	TakesLines, GivesLines bool
	// foreign means that another protocol says what the replies are.
	foreign bool
	// public skips authentication and the guards.
	public bool
}

// None is the body of a request, or a reply, that has none.
type None struct{}

// TypeOf returns the type of T, or nil for [None].
func TypeOf[T any]() reflect.Type {
	if t := reflect.TypeFor[T](); t != reflect.TypeFor[None]() {
		return t
	}
	return nil
}

// RawRoute is a route that decodes In and writes its own reply.
func RawRoute[In any](pattern, summary string, serve func(*Call, In) error) Route {
	return Route{pattern: pattern, summary: summary, body: TypeOf[In](), serve: func(c *Call) error {
		var in In
		if TypeOf[In]() != nil {
			if err := c.decode(&in); err != nil {
				return err
			}
		}
		return serve(c, in)
	}}
}

// JSONRoute is a route that decodes In and encodes Out.
func JSONRoute[In, Out any](pattern, summary string, serve func(*Call, In) (Out, error)) Route {
	r := RawRoute(pattern, summary, func(c *Call, in In) error {
		out, err := serve(c, in)
		if err != nil {
			return err
		}
		return c.Reply(out)
	})
	r.reply = TypeOf[Out]()
	return r
}

// ListRoute is a route that decodes In and encodes a list as it is made, so that
// a long one is never in memory whole. A handler sets headers before it yields.
func ListRoute[In, Out any](pattern, summary string, serve func(c *Call, in In, yield func(Out) error) error) Route {
	return RawRoute(pattern, summary, func(c *Call, in In) error {
		list := listWriter{c: c, buffer: []byte("[")}
		if err := serve(c, in, func(element Out) error { return list.add(element) }); err != nil {
			return err
		}
		list.buffer = append(list.buffer, ']')
		return list.flush()
	}).Replying(TypeOf[wire.List[Out]]())
}

// StreamRoute is a route that decodes In and sends events.
func StreamRoute[In any](pattern, summary string, serve func(*Call, In) error) Route {
	r := RawRoute(pattern, summary, serve)
	r.streams = true
	return r
}

// WithQuery names the route's query parameters, for OpenAPI.
func (r Route) WithQuery(names ...string) Route {
	r.query = names
	return r
}

// Replying names the type that a raw route replies with, for OpenAPI.
func (r Route) Replying(reply reflect.Type) Route {
	r.reply = reply
	return r
}

func (r Route) unguarded() Route {
	r.public = true
	return r
}

// MediaLines is the type of an export.
const MediaLines = "application/jsonl"
