package nativeapi

import (
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

func (api *API) callerRoutes() []web.Route {
	return []web.Route{
		web.JSONRoute("DELETE /fermata/callers/{caller_id}", "Erase all that belongs to a caller; for admins only", api.eraseCaller),
	}
}

func (api *API) eraseCaller(c *web.Call, _ web.None) (wire.Erased, error) {
	if err := c.Permit(core.VerbErase, store.Thread{}); err != nil {
		return wire.Erased{}, err
	}
	return api.Erase(c.Ctx, c.Request.PathValue("caller_id"))
}
