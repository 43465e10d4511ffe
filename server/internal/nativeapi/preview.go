package nativeapi

import (
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/web"
)

// preview takes the right to fork, as it enters nodes with a state that the caller chose.
func (api *API) preview(c *web.Call, in wire.PreviewRequest) (wire.Preview, error) {
	thread, err := c.ThreadFor(core.VerbFork)
	if err != nil {
		return wire.Preview{}, err
	}
	if in.Checkpoint <= 0 {
		return wire.Preview{}, core.Invalid("checkpoint must name where the branch would start")
	}
	assistant, err := api.assistantOf(c)
	if err != nil {
		return wire.Preview{}, err
	}
	preview, err := api.Preview(c.Ctx, c.Caller, thread, assistant, in)
	return native.PreviewOf(preview), err
}
