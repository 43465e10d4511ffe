package server_test

import (
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

func TestExportImportAndPrune(t *testing.T) {
	onEachStore(t, server.Config{Authenticate: byHeader}, func(t *testing.T, a api) {
		ada, bob, root := a.with("User", "ada"), a.with("User", "bob"), a.with("User", "root")
		thread := ada.thread()
		ada.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask'}`)
		native := "/fermata" + thread
		export := string(ada.do("GET "+native+"/export", "").body)

		bob.try("GET "+native+"/export", "").refused(404, wire.CodeNotFound)
		bob.try("POST "+native+"/prune", `{'keep':1}`).refused(404, wire.CodeNotFound)
		root.try("POST /fermata/import", "%s", export).refused(409, wire.CodeExists)
		ada.do("DELETE "+thread, "")
		ada.try("POST /fermata/import", "%s", export).refused(403, wire.CodeForbidden)
		for _, damaged := range []string{export[:len(export)-9], strings.Replace(export, `"seq":2`, `"seq":9`, 1)} {
			root.try("POST /fermata/import", "%s", damaged).refused(422, wire.CodeInvalid)
		}
		root.do("POST /fermata/import", "%s", export).has("thread_ids", `[%q]`, strings.TrimPrefix(thread, "/threads/"))
		bob.try("GET "+native, "").refused(404, wire.CodeNotFound)
		equal(t, "exported again", string(ada.do("GET "+native+"/export", "").body), export)

		ada.try("POST "+native+"/prune", `{}`).refused(422, wire.CodeInvalid)
		ada.do("POST "+native+"/prune", `{'keep':1}`)
		ada.do("GET "+native+"/history", "").has("checkpoints.*.step", `[2]`)
		ada.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask','command':{'resume':'yes'}}`)
		ada.do("GET "+native, "").has("status", `'done'`)
	})
}
