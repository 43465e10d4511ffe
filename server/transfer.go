package server

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// mediaLines is the type of an export.
const mediaLines = "application/jsonl"

// transferRoutes move threads in and out of the store, and drop their past.
func (s *Server) transferRoutes() []route {
	export := rawRoute("GET /fermata/threads/{thread_id}/export", "Export a thread with all its history", s.exportThread)
	load := jsonRoute("POST /fermata/import", "Add exported threads; for admins only", s.importThreads)
	export.givesLines, load.takesLines = true, true
	return []route{export, load, jsonRoute("POST /fermata/threads/{thread_id}/prune", "Drop a thread's old checkpoints", s.pruneThread)}
}

func (s *Server) exportThread(c *call, _ none) error {
	thread, err := s.pathThread(c)
	if err != nil {
		return err
	}
	return fermata.Export(c.ctx, s.store, thread.ID, linesWriter{c})
}

// linesWriter begins the reply only once there is something to send, so that an error can still be one.
type linesWriter struct{ c *call }

func (w linesWriter) Write(data []byte) (int, error) {
	w.c.start(http.StatusOK, mediaLines)
	if err := w.c.write(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// importThreads is for admins because a journal names its owner, and can claim
// that any call has been made and any approval given.
func (s *Server) importThreads(c *call, _ none) (wire.Imported, error) {
	if !c.caller.Admin {
		return wire.Imported{}, wire.Errorf(wire.CodeForbidden, "only an admin may import threads")
	}
	threads, err := fermata.Import(c.ctx, s.store, bytes.NewReader(c.body))
	if errors.Is(err, store.ErrCorrupt) { // the body is, and not the store
		err = fmt.Errorf("%w: %s", store.ErrInvalid, err.Error())
	}
	if err != nil && len(threads) > 0 {
		err = fmt.Errorf("%w; the first %d threads were added", err, len(threads))
	}
	return wire.Imported{ThreadIDs: threads}, err
}

func (s *Server) pruneThread(c *call, in wire.Prune) (none, error) {
	thread, err := s.pathThread(c)
	if err != nil {
		return none{}, err
	}
	// A run that is queued may be about to go back to one of its checkpoints.
	if err := s.checkIdle(c.ctx, thread.ID); err != nil {
		return none{}, err
	}
	return none{}, fermata.Prune(c.ctx, s.store, thread.ID, in.Keep)
}
