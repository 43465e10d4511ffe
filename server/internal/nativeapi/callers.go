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
		web.JSONRoute("GET /fermata/threads/{thread_id}/audit", "List who did what to a thread, and when", api.listAudit).WithQuery("limit", "offset"),
	}
}

func (api *API) eraseCaller(c *web.Call, _ web.None) (wire.Erased, error) {
	if err := c.Permit(core.VerbErase, store.Thread{}); err != nil {
		return wire.Erased{}, err
	}
	return api.Erase(c.Ctx, c.Request.PathValue("caller_id"))
}

func (api *API) listAudit(c *web.Call, _ web.None) (wire.AuditPage, error) {
	reader, err := api.pathReader(c)
	limit, offset, badPage := nativePage(c)
	if err := cmp.Or(err, badPage); err != nil {
		return wire.AuditPage{}, err
	}
	return native.Audit(c.Ctx, reader, offset, limit)
}
