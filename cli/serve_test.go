package cli_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/cli"
)

func fetch(t *testing.T, url string, headers ...string) (http.Header, string) {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t)
	for request.Close = true; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	reply, err := http.DefaultClient.Do(request)
	must(0, err)(t)
	defer reply.Body.Close()
	return reply.Header, string(must(io.ReadAll(reply.Body))(t))
}

func TestServeTakesItsSettingsAndDrains(t *testing.T) {
	t.Setenv("FERMATA_API_KEY", "old,new")
	t.Setenv("FERMATA_LOG_FORMAT", "JSON")
	sh := onSQLite(t)
	serving := sh.start("serve", "--addr", "0", "--metrics", "0", "--cors-origin", "https://app.example.com", "--webhook", "https://example.com/hooks")
	metrics, address := serving.await(`"serving metrics","url":"(.*?)"`), serving.await(`"serving","url":"(.*?)"`)

	client := shell{t: t, config: cli.Config{Name: "app"}, target: []string{"--server", strings.TrimPrefix(address, "http://") + "/ui/#/inbox"}}
	client.run(7, "threads", "--api-key", "wrong").prints(`FERMATA_API_KEY`)
	client.run(0, "run", "chat", "hello", "--api-key", "new")
	equal(t, "the inspector", client.run(0, "ui").out.String(), "Inspector: "+address+"/ui/\n")
	header, _ := fetch(t, address+"/info", "X-Api-Key", "old", "Origin", "https://app.example.com")
	equal(t, "CORS", header.Get("Access-Control-Allow-Origin"), "https://app.example.com")
	if _, text := fetch(t, metrics); !strings.Contains(text, `fermata_run_duration_seconds_count{fermata_graph="chat",fermata_outcome="done",fermata_verb="run"} 1`) {
		t.Errorf("the metrics lack the run:\n%s", text)
	}

	running := client.start("run", "slow", "-t", "s", "--detach")
	<-sh.begun
	running.wait(0)
	serving.interrupt()
	serving.await(`draining`)
	close(sh.letGo)
	serving.wait(0)
	equal(t, "the run that was in progress", sh.ids("--graph", "slow", "--status", "done"), "s")
	for line := range strings.Lines(serving.all()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestUIServesAStoreWithoutItsCode(t *testing.T) {
	sh := onSQLite(t)
	sh.run(3, "run", "gate", "-t", "r", "version=1")
	sh.config.Graphs = nil
	sh.run(0, "state", "r").prints(`Ship 1\?`)
	sh.run(2, "resume", "r", "yes").prints(`needs the graph's code`)
	serving := sh.start("ui")
	address := serving.await(`Inspector: (.*)/ui/\n`)
	for path, want := range map[string]string{"/ui/": "<html", "/fermata/inbox": "Ship 1?"} {
		if _, text := fetch(t, address+path); !strings.Contains(text, want) {
			t.Errorf("%s lacks %q: %s", path, want, text)
		}
	}
	serving.interrupt()
	serving.wait(0)
}

func TestAMistypedPathMakesNoStore(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "typo.db")
	sh := shell{t: t, config: cli.Config{Name: "app", Graphs: newWorld(t).graphs}, target: []string{"--store", "sqlite:" + path}}
	for _, command := range []string{"threads", "inbox", "state x", "ui", "export --all", "delete x", "continue x", "import -", "run gate", "serve --addr 0"} {
		sh.run(4, strings.Fields(command)...).prints(`typo\.db`)
	}
	sh.target, sh.config.Store = nil, "sqlite:"+path
	sh.run(4, "threads").prints(`nothing has been run`)
	equal(t, "files", len(must(os.ReadDir(dir))(t)), 0)

	sh.run(3, "run", "gate", "-t", "default")
	sh.run(3, "run", "gate", "-t", "asked", "--store", filepath.Join(dir, "other.db"), "--create")
	equal(t, "the program's own store", sh.ids(), "default")
	t.Setenv("FERMATA_STORE", filepath.Join(dir, "other.db"))
	equal(t, "the environment's", sh.ids(), "asked")
	equal(t, "the flag's", sh.ids("--store", path), "default")
}

func TestMistakesSayWhatToDo(t *testing.T) {
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	sh := shell{t: t, config: cli.Config{Name: "app", Graphs: newWorld(t).graphs}}
	for _, c := range []struct {
		code          int
		command, says string
	}{
		{2, "thraeds", `Did you mean this\?\s+threads`},
		{2, "threads", `--store URL or --server URL`},
		{2, "threads --store memory --server " + stranger.URL, `choose one`},
		{2, "threads --store mysql://user:secret@host/db", `^app: [^@]*sqlite:PATH`},
		{2, "threads --server example.com", `must look like`},
		{2, "threads --store memory --status asleep", `done, running, paused`},
		{2, "state", `THREAD is missing`},
		{2, "state a b", `"b" is one argument too many`},
		{2, "run gate --store memory --detach", `needs --server`},
		{2, "draw", `name one of the graphs`},
		{4, "state missing --store memory", `"missing"`},
		{4, "inbox missing --store memory", `"missing"`},
		{7, "threads --server " + stranger.URL, `not from a Fermata server`},
		{0, "--json threads --store memory", `^$`},
		{0, "draw gate", `(?s)flowchart.*plan`},
		{0, "version --json", `"format":2,`},
		{0, "completion zsh", `compdef`},
		{0, "__complete run ga", `(?m)^gate$`},
	} {
		sh.run(c.code, strings.Fields(c.command)...).prints(c.says)
	}
}

func TestAProgramsOwnHookLeavesTheExitCodesAlone(t *testing.T) {
	root := cli.New(cli.Config{})
	root.PersistentPreRun = func(*cobra.Command, []string) {}
	root.SetArgs([]string{"threads", "--store", "sqlite:" + filepath.Join(t.TempDir(), "none.db")})
	root.SetErr(io.Discard)
	equal(t, "exit code", cli.Execute(t.Context(), root), 4)
}
