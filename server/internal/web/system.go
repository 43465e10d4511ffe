package web

import (
	"encoding/json"
	"runtime/debug"
	"sync"

	"github.com/fermata/fermata/internal/wire"
)

func withSystemRoutes(routes []Route) (all []Route) {
	document := sync.OnceValue(func() json.RawMessage { return openAPI(all) })
	return append([]Route{
		JSONRoute("GET /ok", "Say that the process is alive", func(*Call, None) (wire.Health, error) {
			return wire.Health{OK: true}, nil
		}).unguarded(),
		JSONRoute("GET /ready", "Say whether the server can take runs", ready).unguarded(),
		JSONRoute("GET /info", "Describe the server", info),
		JSONRoute("GET /openapi.json", "Describe the API", func(*Call, None) (json.RawMessage, error) { return document(), nil }),
	}, routes...)
}

func ready(c *Call, _ None) (wire.Health, error) {
	return wire.Health{OK: true}, c.service.Ready(c.Ctx)
}

func info(c *Call, _ None) (wire.Info, error) {
	runs := len(c.service.Graphs) > 0
	return wire.Info{Server: "fermata", Version: Version(), Flags: map[string]bool{"assistants": runs, "crons": runs}}, nil
}

// Version returns the version of Fermata that the program was built with.
var Version = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/fermata/fermata" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
})
