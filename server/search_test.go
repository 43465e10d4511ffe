package server_test

import (
	"net/http"
	"testing"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

func TestAnAdminFindsOneCallersCronsAndAssistants(t *testing.T) {
	config := server.Config{APIKeys: []string{"key"}, Authenticate: func(r *http.Request) (server.Caller, error) {
		return server.Caller{ID: r.Header.Get("User")}, nil
	}}
	onEachStore(t, config, func(t *testing.T, a api) {
		admin, ann, bob := a.with("X-Api-Key", "key"), a.with("User", "ann"), a.with("User", "bob")
		for name, caller := range map[string]api{"ann": ann, "bob": bob} {
			// What a caller writes in the metadata does not change whose it is.
			const metadata = `'metadata':{'by':%q,'fermata:owner':'ann'}`
			caller.do("POST /assistants", `{'graph_id':'steps',`+metadata+`}`, name)
			caller.do("POST /runs/crons", `{'assistant_id':'steps','schedule':'0 9 1 1 7',`+metadata+`}`, name)
		}
		for _, search := range []string{"POST /assistants/search", "POST /runs/crons/search"} {
			admin.do(search, `{'metadata':{'fermata:owner':'ann'}}`).has("*.metadata.by", `['ann']`)
			admin.do(search, `{'metadata':{'fermata:owner':'bob','by':'bob'}}`).has("*.metadata.by", `['bob']`)
			bob.do(search, `{'metadata':{'fermata:owner':'bob'}}`).has("*.metadata.by", `['bob']`)
			bob.try(search, `{'metadata':{'fermata:owner':'ann'}}`).refused(403, wire.CodeForbidden)
			admin.try(search, `{'metadata':{'fermata:owner':7}}`).refused(422, wire.CodeInvalid)
		}
	})
}
