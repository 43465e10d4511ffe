package server

import (
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/rs/cors"

	"github.com/fermata/fermata/internal/wire"
)

// routes lists the whole API. The mux and the OpenAPI document are made from it.
func (s *Server) routes() []route {
	return slices.Concat(
		s.systemRoutes(),
		s.assistantRoutes(),
		s.threadRoutes(),
		s.stateRoutes(),
		s.runRoutes(),
		s.streamRoutes(),
		s.channelRoutes(),
		s.cronRoutes(),
		s.itemRoutes(),
		s.nativeRoutes(),
		s.transferRoutes(),
		s.subgraphRoutes(),
	)
}

// route is one operation of the API.
type route struct {
	// pattern is as for [http.ServeMux], with a method.
	pattern string
	summary string
	serve   func(*call) error

	// body and reply are the types of the JSON that goes each way, if any does.
	body, reply reflect.Type
	query       []string
	// streams means that the reply is server-sent events.
	streams bool
	// takesLines and givesLines mean that the body, or the reply, is JSON lines.
	takesLines, givesLines bool
	// public skips authentication and the guards.
	public bool
}

// none is the body of a request, or a reply, that has none.
type none struct{}

func typeOf[T any]() reflect.Type {
	if t := reflect.TypeFor[T](); t != reflect.TypeFor[none]() {
		return t
	}
	return nil
}

// rawRoute is a route that decodes In and writes its own reply.
func rawRoute[In any](pattern, summary string, serve func(*call, In) error) route {
	return route{pattern: pattern, summary: summary, body: typeOf[In](), serve: func(c *call) error {
		var in In
		if typeOf[In]() != nil {
			if err := c.decode(&in); err != nil {
				return err
			}
		}
		return serve(c, in)
	}}
}

// jsonRoute is a route that decodes In and encodes Out.
func jsonRoute[In, Out any](pattern, summary string, serve func(*call, In) (Out, error)) route {
	r := rawRoute(pattern, summary, func(c *call, in In) error {
		out, err := serve(c, in)
		if err != nil {
			return err
		}
		return c.reply(out)
	})
	r.reply = typeOf[Out]()
	return r
}

// streamRoute is a route that decodes In and sends events.
func streamRoute[In any](pattern, summary string, serve func(*call, In) error) route {
	r := rawRoute(pattern, summary, serve)
	r.streams = true
	return r
}

func (r route) withQuery(names ...string) route {
	r.query = names
	return r
}

func (r route) replying(reply reflect.Type) route {
	r.reply = reply
	return r
}

func (r route) unguarded() route {
	r.public = true
	return r
}

var methods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

func (s *Server) newHandler() http.Handler {
	mux, origins := http.NewServeMux(), newCORS(s.config.Origins)
	for _, r := range s.routes() {
		mux.Handle(r.pattern, s.handle(r, origins))
	}
	mountInspector(mux)
	mux.Handle("/", s.handle(route{serve: func(c *call) error { return noRoute(mux, c) }}, origins))
	if origins == nil {
		return mux
	}
	return origins.Handler(mux)
}

func (s *Server) handle(r route, origins *cors.Cors) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		c := &call{w: w, r: request, ctx: request.Context(), limits: &s.config.Limits}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		var err error
		if !r.public {
			err = s.admit(c, origins)
		}
		if err == nil {
			err = r.serve(c)
		}
		if err != nil {
			s.refuse(c, err)
		}
	}
}

func (s *Server) admit(c *call, origins *cors.Cors) (err error) {
	if err := s.guard(c.r, origins); err != nil {
		return err
	}
	if c.caller, err = s.authenticate(c.r); err != nil {
		return err
	}
	return c.read()
}

func noRoute(mux *http.ServeMux, c *call) error {
	allowed := slices.DeleteFunc(slices.Clone(methods), func(method string) bool {
		_, pattern := mux.Handler(&http.Request{Method: method, URL: c.r.URL})
		return pattern == "/"
	})
	if len(allowed) == 0 {
		return wire.Errorf(wire.CodeNotFound, "there is no route %q; /openapi.json lists them all", c.r.URL.Path)
	}
	c.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return wire.Errorf(wire.CodeMethodNotAllowed, "%q takes %s", c.r.URL.Path, strings.Join(allowed, " or "))
}
