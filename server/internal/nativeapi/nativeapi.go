// Package nativeapi is Fermata's own dialect, under /fermata. It shows threads
// and graphs as the library does, where LangGraph's API has no words for them.
package nativeapi

import (
	"slices"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
)

// API serves the dialect.
type API struct{ *core.Service }

// Routes adds the dialect to a service that has not started, and returns its routes.
func Routes(service *core.Service) []web.Route {
	api := &API{service}
	service.AddModes(map[string]core.Mode{wire.ModeCall: callMode})
	return slices.Concat(
		api.readRoutes(),
		api.verbRoutes(),
		api.mailRoutes(),
		api.transferRoutes(),
		api.subgraphRoutes(),
		api.callerRoutes(),
	)
}
