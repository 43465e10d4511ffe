package nativeapi

import (
	"cmp"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

func (api *API) callerRoutes() []web.Route {
	return []web.Route{
		web.JSONRoute("DELETE /fermata/callers/{caller_id}", "Erase all that belongs to a caller; for admins only", api.eraseCaller),
		web.JSONRoute("GET /fermata/threads/{thread_id}/decisions", "List who did what to a thread, and when", api.listDecisions).WithQuery("limit", "offset"),
	}
}

func (api *API) eraseCaller(c *web.Call, _ web.None) (wire.Erased, error) {
	if err := c.Permit(core.VerbErase, store.Thread{}); err != nil {
		return wire.Erased{}, err
	}
	return api.Erase(c.Ctx, c.Request.PathValue("caller_id"))
}

func (api *API) listDecisions(c *web.Call, _ web.None) (wire.DecisionPage, error) {
	reader, err := api.pathReader(c)
	limit, offset, badPage := nativePage(c)
	if err := cmp.Or(err, badPage); err != nil {
		return wire.DecisionPage{}, err
	}
	return native.Decisions(c.Ctx, reader, offset, limit)
}
