package testenv

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// LangGraphPython runs LangGraph's Python dev server on loopback until the test
// ends, and returns its URL. Dir is the Python project of internal/test/compat,
// whose peer_graphs.py it serves.
func LangGraphPython(t *testing.T, dir string) string {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	program, err := filepath.Abs(filepath.Join(dir, ".venv/bin/langgraph"))
	check(err)
	if _, err := os.Stat(program); err != nil {
		Missing(t, "LangGraph's Python server (.ci/steps/clients setup installs it)")
	}
	// The server writes into its project, so it gets a copy.
	project := t.TempDir()
	for _, name := range []string{"langgraph.json", "peer_graphs.py"} {
		source, err := os.ReadFile(filepath.Join(dir, name))
		check(err)
		check(os.WriteFile(filepath.Join(project, name), source, 0o600))
	}
	log, err := os.Create(filepath.Join(project, "log"))
	check(err)
	defer log.Close()
	port, err := freePort()
	check(err)

	cmd := exec.CommandContext(t.Context(), program, "dev", "--no-browser", "--no-reload", "--allow-blocking",
		"--host", "127.0.0.1", "--port", port, "--n-jobs-per-worker", "20")
	cmd.Dir, cmd.Stdout, cmd.Stderr = project, log, log
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + project, "NO_COLOR=1", "LOG_LEVEL=WARNING",
		"LANGGRAPH_CLI_NO_ANALYTICS=1", "LANGGRAPH_NO_VERSION_CHECK=true", "LANGSMITH_TRACING=false",
	}
	check(cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // being killed is how it ends
	}()
	t.Cleanup(func() { <-exited })

	// It listens only once it has loaded its graphs.
	for address := "127.0.0.1:" + port; ; {
		if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address); err == nil {
			check(conn.Close())
			return "http://" + address
		}
		select {
		case <-exited:
			output, _ := os.ReadFile(log.Name())
			t.Fatalf("LangGraph's Python server did not start:\n%s", output)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
