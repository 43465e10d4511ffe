// Package web is the HTTP plumbing that the server's dialects share. A dialect
// is a list of [Route] values. [NewMux] puts them behind the server's checks and
// limits, and describes them in OpenAPI; a handler gets a [Call] that has passed all that.
package web

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
)

// Config configures [NewMux].
type Config struct {
	Service *core.Service
	Limits  Limits
	// Admit says who sent a request, or refuses it.
	Admit func(*http.Request) (core.Caller, error)
}

// Limits bound one request. Package server documents them.
type Limits struct {
	BodyBytes, Depth int
	Stall            time.Duration
}

// Methods are those that any route has.
var Methods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

// NewMux serves the routes, and those by which a server describes itself.
func NewMux(config Config, routes []Route) *http.ServeMux {
	mux := http.NewServeMux()
	for _, r := range withSystemRoutes(routes) {
		mux.Handle(r.pattern, config.handle(r))
	}
	mux.Handle("/", config.handle(Route{serve: func(c *Call) error { return noRoute(mux, c) }}))
	return mux
}

func (config *Config) handle(r Route) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		restoreDots(request)
		c := &Call{Writer: w, Request: request, Ctx: request.Context(), service: config.Service, limits: &config.Limits}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		var err error
		if !r.public {
			err = config.admit(c)
		}
		if err == nil {
			err = r.serve(c)
		}
		if err != nil {
			c.refuse(err)
		}
	}
}

// restoreDots reads "/threads/-?dots=.." as the thread "..". A browser cannot put the
// IDs "." and ".." in a path: it takes them for directories, however they are escaped.
func restoreDots(r *http.Request) {
	if r.PathValue("thread_id") != "-" {
		return
	}
	if id := r.URL.Query().Get("dots"); id == "." || id == ".." {
		r.SetPathValue("thread_id", id)
	}
}

func (config *Config) admit(c *Call) (err error) {
	if c.Caller, err = config.Admit(c.Request); err != nil {
		return err
	}
	return c.read()
}

func noRoute(mux *http.ServeMux, c *Call) error {
	allowed := slices.DeleteFunc(slices.Clone(Methods), func(method string) bool {
		_, pattern := mux.Handler(&http.Request{Method: method, URL: c.Request.URL})
		return pattern == "/"
	})
	if len(allowed) == 0 {
		return wire.Errorf(wire.CodeNotFound, "there is no route %q; /openapi.json lists them all", c.Request.URL.Path)
	}
	c.Writer.Header().Set("Allow", strings.Join(allowed, ", "))
	return wire.Errorf(wire.CodeMethodNotAllowed, "%q takes %s", c.Request.URL.Path, strings.Join(allowed, " or "))
}
