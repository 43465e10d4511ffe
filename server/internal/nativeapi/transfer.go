package nativeapi

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
	"github.com/fermata/fermata/store"
)

// transferRoutes move threads in and out of the store, and drop their past.
func (api *API) transferRoutes() []web.Route {
	export := web.RawRoute("GET /fermata/threads/{thread_id}/export", "Export a thread with all its history", api.exportThread)
	load := web.JSONRoute("POST /fermata/import", "Add exported threads; for admins only", api.importThreads)
	export.GivesLines, load.TakesLines = true, true
	return []web.Route{export, load, web.JSONRoute("POST /fermata/threads/{thread_id}/prune", "Drop a thread's old checkpoints", api.pruneThread)}
}

func (api *API) exportThread(c *web.Call, _ web.None) error {
	thread, err := c.Thread()
	if err != nil {
		return err
	}
	return fermata.Export(c.Ctx, api.Store, thread.ID, linesWriter{c})
}

// linesWriter begins the reply only once there is something to send, so that an error can still be one.
type linesWriter struct{ c *web.Call }

func (w linesWriter) Write(data []byte) (int, error) {
	w.c.Start(http.StatusOK, web.MediaLines)
	if err := w.c.Write(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// importThreads is for admins because a journal names its owner, and can claim
// that any call has been made and any approval given.
func (api *API) importThreads(c *web.Call, _ web.None) (wire.Imported, error) {
	if err := c.Permit(core.VerbImport, store.Thread{}); err != nil {
		return wire.Imported{}, err
	}
	threads, err := fermata.Import(c.Ctx, api.Store, bytes.NewReader(c.Body))
	if errors.Is(err, store.ErrCorrupt) { // the body is, and not the store
		err = fmt.Errorf("%w: %s", store.ErrInvalid, err.Error())
	}
	if err != nil && len(threads) > 0 {
		err = fmt.Errorf("%w; the first %d threads were added", err, len(threads))
	}
	return wire.Imported{ThreadIDs: threads}, err
}

func (api *API) pruneThread(c *web.Call, in wire.Prune) (web.None, error) {
	thread, err := c.ThreadFor(core.VerbDelete)
	if err != nil {
		return web.None{}, err
	}
	// A run that is queued may be about to go back to one of its checkpoints.
	if err := api.CheckIdle(c.Ctx, thread.ID); err != nil {
		return web.None{}, err
	}
	return web.None{}, fermata.Prune(c.Ctx, api.Store, thread.ID, in.Keep)
}
