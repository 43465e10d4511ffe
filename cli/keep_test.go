package cli_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/store/memory"
)

func TestThreadsMoveBetweenAStoreAndAServer(t *testing.T) {
	store, server, file := onSQLite(t), onLimitedServer(t, 16<<10), filepath.Join(t.TempDir(), "backup.jsonl")
	store.run(3, "run", "outer", "-t", "a/b", "version=1", "--metadata", "n:=1")
	store.run(0, "run", "chat", "-t", "..", "hello")
	store.run(0, "export", "--all", "-o", file).prints(`Exported 2 threads`)
	saved := string(must(os.ReadFile(file))(t))

	store.run(4, "export", "a/b", "missing", "-o", file).prints(`was not written`)
	store.run(4, "export", "--prefix", "none", "-o", file).prints(`no thread matches`)
	equal(t, "the file after a failure", string(must(os.ReadFile(file))(t)), saved)
	equal(t, "files", len(must(os.ReadDir(filepath.Dir(file)))(t)), 1)

	server.stdin = saved[:len(saved)-20]
	server.run(5, "import", "-").prints(`line \d+`, `nothing was imported`)
	server.stdin = "\n"
	server.run(5, "import", file, "-").prints(`holds no threads`)
	server.run(5, "import", file, file).prints(`earlier in the input`)
	equal(t, "after bad imports", server.ids(), "")
	server.stdin = "\ufeff" + strings.ReplaceAll(saved, "\n", "\r\n\r\n")
	server.run(0, "import", "-").prints(`Imported 2 threads`)
	equal(t, "exported again", server.run(0, "export", "--all").out.String(), saved)
	server.run(5, "import", file).prints(`already exists`, `2 failed`)
	server.run(0, "import", file, "--skip-existing", "--json").prints(`{"thread_id":"a/b","result":"skipped"}`)

	server.run(0, "resume", "a/b", "yes")
	equal(t, "notes", server.field("a/b", "notes"), `["planned 1","shipped 1"]`)

	store.run(3, "run", "gate", "-t", "large", "version="+strings.Repeat("x", 16<<10))
	server.stdin = store.run(0, "export", "large").out.String()
	server.run(5, "import", "-").prints(`over the limit.*--store`)
}

func TestPruneAndDelete(t *testing.T) {
	everywhere(t, func(t *testing.T, sh shell) {
		for _, id := range []string{"keep", "old-1", "old-2"} {
			sh.run(3, "run", "gate", "-t", id)
		}
		sh.run(2, "prune", "keep").prints(`--keep`)
		sh.run(0, "prune", "keep", "--keep", "1")
		equal(t, "checkpoints", len(lines[wire.Moment](sh.run(0, "history", "keep", "--json"))), 1)
		sh.run(0, "resume", "keep", "y")
		equal(t, "notes", sh.field("keep", "notes"), `["planned ","shipped "]`)

		sh.run(2, "delete")
		sh.run(2, "delete", "keep", "--status", "paused")
		sh.run(2, "delete", "--prefix", "", "--yes")
		sh.run(2, "delete", "--all", "--prefix", "", "--yes")
		sh.run(2, "delete", "--older-than", "1M", "--yes")
		sh.run(2, "delete", "--status", "paused").prints(`delete 2 threads.*--yes`)
		equal(t, "a dry run", sh.run(0, "delete", "--prefix", "old", "--dry-run").out.String(), "old-1\nold-2\n")
		sh.run(0, "delete", "--older-than", "1d", "--yes").prints(`Deleted 0 threads`)
		equal(t, "so far", sh.ids(), "keep old-1 old-2")

		sh.run(4, "delete", "missing", "old-1").prints(`Deleted 1 thread; 1 failed`)
		sh.run(0, "delete", "--status", "paused", "--older-than", "1ns", "--yes")
		equal(t, "at last", sh.ids(), "keep")
	})
}

func TestListsGoPastAPage(t *testing.T) {
	const count = 1001
	b := fermata.NewBuilder[rollout]("loop")
	b.Node("turn", func(_ context.Context, s *rollout) error {
		s.Count--
		return nil
	})
	b.Edge(fermata.Start, "turn")
	b.Route("turn", func(s *rollout) string { return map[bool]string{true: "turn", false: fermata.End}[s.Count > 0] }, "turn", fermata.End)
	loop, source, sh := must(b.Compile())(t), memory.New(), onServer(t)
	var export strings.Builder
	for i := range count {
		id, graph := fmt.Sprint("t", i), sh.graphs[0].JSON()
		must(graph.Thread(source, id).Run(t.Context(), nil))(t)
		must(0, fermata.Export(t.Context(), source, id, &export))(t)
	}
	must(loop.Thread(source, "long").Run(t.Context(), func(s *rollout) { s.Count = count }))(t)
	must(0, fermata.Export(t.Context(), source, "long", &export))(t)
	sh.stdin = export.String()
	sh.run(0, "import", "-")

	for command, want := range map[string]int{
		"threads --graph gate": count, "inbox": count, "history long": count + 1, "trace long": count, "threads -n 3": 3, "threads --prefix t99": 11,
	} {
		distinct := map[string]bool{}
		for line := range strings.Lines(sh.run(0, append(strings.Fields(command), "--json")...).out.String()) {
			distinct[line] = true
		}
		equal(t, command, len(distinct), want)
	}
	equal(t, "rows of a table", strings.Count(sh.run(0, "threads").prints(`There are more`).out.String(), "\n"), 51)
	sh.run(0, "export", "--all").prints(`Exported 1002 threads`)
}

func TestARunThatWaitsKeepsItsThread(t *testing.T) {
	sh := onServer(t)
	sh.run(0, "run", "chat", "-t", "c", "hello")
	client := must(remote.NewClient(remote.Config{URL: sh.target[1], APIKey: "sesame"}))(t)
	must(client.Start(t.Context(), remote.RunRequest{Assistant: "chat", Thread: "c", Delay: time.Hour}))(t)
	sh.run(5, "delete", "--all", "--yes").prints(`has a run that is waiting`)

	following, proxy := make(chan struct{}, 8), httputil.NewSingleHostReverseProxy(must(url.Parse(sh.target[1]))(t))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/stream") {
			following <- struct{}{}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	watcher := sh
	watcher.target = []string{"--server", front.URL, "--api-key", "sesame"}
	watching := watcher.start("watch", "c")
	<-following
	sh.run(0, "cancel", "c")
	watching.wait(6).prints(`was cancelled`)
	sh.run(0, "delete", "c")
}
