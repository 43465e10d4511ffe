// Package langgraph is the dialect that LangGraph's clients speak: assistants,
// threads, runs, crons, the store, and the thread-centric protocol. It turns
// their requests into calls of package core, and Fermata's snapshots and events
// into the shapes that they know.
package langgraph

import (
	"slices"

	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
)

// API serves the dialect.
type API struct{ *core.Service }

// Routes adds the dialect to a service that has not started, and returns its routes.
func Routes(service *core.Service) []web.Route {
	api := &API{service}
	service.AddModes(modes)
	service.OnDelete(api.forgetTurns)
	return slices.Concat(
		api.assistantRoutes(),
		api.threadRoutes(),
		api.stateRoutes(),
		api.runRoutes(),
		api.streamRoutes(),
		api.channelRoutes(),
		api.cronRoutes(),
		api.itemRoutes(),
	)
}
