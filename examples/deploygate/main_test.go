package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/test/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv("DEPLOYGATE_TEST_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

// gate runs the command, each time in a new process, on one directory.
type gate struct {
	*testing.T
	dir string
	env []string
}

func newGate(t *testing.T) *gate {
	t.Parallel()
	// Nothing is inherited, so a developer's own keys are never used.
	return &gate{t, filepath.Join(t.TempDir(), "it's here"), []string{"DEPLOYGATE_TEST_MAIN=1", "GORACE=atexit_sleep_ms=0"}}
}

func (g *gate) command(args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], append(args, "-dir", g.dir)...)
	cmd.Env = g.env
	return cmd
}

// expect runs the command and checks its exit code, and that it says each thing.
func (g *gate) expect(cmd *exec.Cmd, code int, says ...string) string {
	g.Helper()
	out, _ := cmd.CombinedOutput()
	for _, text := range says {
		if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out), text) {
			g.Fatalf("%q: want exit %d and %q, got %v:\n%s", cmd.Args[1:], code, text, cmd.ProcessState, out)
		}
	}
	return string(out)
}

func (g *gate) manifest() string {
	g.Helper()
	data, err := os.ReadFile(filepath.Join(g.dir, "manifest.yaml"))
	if err != nil {
		g.Fatal(err)
	}
	return string(data)
}

func (g *gate) write(name, text string) {
	g.Helper()
	path := filepath.Join(g.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		g.Fatal(err)
	}
}

func (g *gate) expectVersion(version string) {
	g.Helper()
	if !strings.Contains(g.manifest(), ":"+version+"\n") {
		g.Fatalf("want %s in:\n%s", version, g.manifest())
	}
}

func TestApproveOnce(t *testing.T) {
	g := newGate(t)
	g.write("notes.txt", "mine")
	g.expect(g.command("-approve"), 1, "nothing is waiting")
	if entries, _ := os.ReadDir(g.dir); len(entries) != 1 {
		t.Errorf("an answer with no request left %v", entries)
	}
	g.expect(g.command("ship v2.3"), 0, "Model: scripted", "release.md says", "coder", "-> reviewer",
		"\n+          image: registry.example.com/shop/checkout:v2.3\n", `it'\''s here' -thread rollout-42 -approve`)
	g.expectVersion("v2.2")
	g.expect(g.command("–Approve"), 2, "use -approve")
	g.expect(g.command("-approve", "-thread", "other"), 1, `nothing is waiting for approval on thread "other"`)
	g.expect(g.command("-approve"), 0, "Applied to prod.")
	g.expectVersion("v2.3")

	g.write("manifest.yaml", "image: app:v1\n")
	g.expect(g.command("-approve"), 1, "nothing is waiting", "already settled")
	g.expectVersion("v1")
}

func TestAgainAndAgain(t *testing.T) {
	g := newGate(t)
	g.expect(g.command(), 0, "checkout:v2.3")
	if out := g.expect(g.command(), 0, "Carrying on", "checkout:v2.3"); strings.Contains(out, "retriever") {
		t.Errorf("finished work ran again:\n%s", out)
	}
	g.expect(g.command("-approve"), 0, "Applied to prod.")
	g.expect(g.command(), 0, "checkout:v2.4")
	g.expect(g.command("Roll back from v2.3 to V2.1."), 0, `Giving up "ship v2.4"`, "rollback.md", "checkout:v2.1")
	g.expect(g.command("-reject"), 0, "Rollout cancelled.")
	g.expect(g.command("ship v2.3"), 0, "Nothing to change")
	g.expect(g.command("ship it"), 1, "Name one version")
	g.expect(g.command("ship v3", "-approve"), 2, "only one of")
	g.expectVersion("v2.3")
}

func TestManifestChangesDuringThePause(t *testing.T) {
	g := newGate(t)
	g.expect(g.command("ship v2.3"), 0, "-approve")
	g.write("manifest.yaml", "image: [")
	g.expect(g.command("-approve"), 1, "manifest.yaml: yaml")
	g.expect(g.command("-reject"), 1, "no open question")
	g.write("manifest.yaml", "image: registry.example.com/shop/checkout:v9\n")
	g.expect(g.command("-approve"), 1, "checkout:v9\n+", "another question is open")
	g.write("manifest.yaml", "image: registry.example.com/shop/checkout:v8\n")
	g.expect(g.command("-approve"), 1, "needs a new approval", "checkout:v8\n+")
	g.write("manifest.yaml", "image: registry.example.com/shop/checkout:v7\n")
	g.expect(g.command("-reject"), 0, "Rollout cancelled.")
	g.expectVersion("v7")
}

// This is what a crash leaves between changing the file and recording that.
func TestChangeIsMadeButNotRecorded(t *testing.T) {
	g := newGate(t)
	g.expect(g.command("ship v2.3"), 0, "-approve")
	g.write("manifest.yaml", strings.Replace(g.manifest(), "v2.2", "v2.3", 1))
	g.expect(g.command("-approve"), 0, "Applied to prod.")
}

func TestFilesAndTextAsPeopleWriteThem(t *testing.T) {
	g := newGate(t)
	const manifest = "\uFEFF# \u202Eprod\r\n- image: \"shop/web:v1\"  \r\n- image: proxy:1.0"
	g.write("manifest.yaml", manifest)
	g.write("runbooks/notes.txt", "\uFEFFShip\r\ncalmly \x1b[2J\r\n")
	g.expect(g.command("ship v2"), 1, "say which image", "proxy, shop/web")
	out := g.expect(g.command("SHIP Web v2 \x1b]0;x\a\u009b\r!"), 0, `Ship calmly \x1b[2J`, `\u202eprod`)
	if strings.ContainsAny(out, "\x1b\a\r\u009b\u202E\uFEFF") {
		t.Errorf("control characters reached the terminal: %q", out)
	}
	g.expect(g.command("-approve"), 0, "Applied to prod.")
	if want := strings.Replace(manifest, "v1", "v2", 1); g.manifest() != want {
		t.Errorf("got %q, want %q", g.manifest(), want)
	}
}

func TestPostgres(t *testing.T) {
	g := newGate(t)
	url := testenv.Database(t)
	g.expect(g.command("-store", url, "ship v2.3"), 0, "-store ")
	g.expect(g.command("-store", url, "-approve"), 0, "Applied to prod.")
}

func TestModelFromTheEnvironment(t *testing.T) {
	g := newGate(t)
	// This model goes straight to the reviewer, and then claims success whatever happened.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		delta := `{"tool_calls":[{"id":"a","function":{"name":"reviewer","arguments":"{\"version\":\"v5\"}"}}]}`
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "tool_call_id") {
			delta = `{"content":"Applied to prod."}`
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":%s,\"finish_reason\":\"stop\"}]}\n\n", delta)
	}))
	defer server.Close()
	g.env = append(g.env, "OPENAI_BASE_URL="+server.URL, "OPENAI_MODEL=local")
	g.expect(g.command("ship the next one"), 0, "Model: local", "checkout:v5")
	if out := g.expect(g.command("-reject"), 0, "Rollout cancelled."); strings.Contains(out, "Applied") {
		t.Errorf("the model's claim was printed:\n%s", out)
	}
}
