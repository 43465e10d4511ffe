package compat_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/server"
)

const (
	pythonDir = "testdata/python"
	jsDir     = "testdata/js"
)

func TestPythonClients(t *testing.T) {
	t.Parallel()
	python := installed(t, pythonDir, ".venv/bin/python")
	run(t, pythonDir, serve(t, server.Config{}), python, "-m", "pytest", "-q", "--ignore=test_move_threads.py")
}

func TestThreadsMoveFromLangGraph(t *testing.T) {
	t.Parallel()
	python, old := installed(t, pythonDir, ".venv/bin/python"), testenv.LangGraphPython(t, pythonDir)
	run(t, pythonDir, serve(t, server.Config{}), "env", "LANGGRAPH_URL="+old, python, "-m", "pytest", "-q", "test_move_threads.py")
}

func TestCopilotKitsAdapter(t *testing.T) {
	t.Parallel()
	script := bundle(t, "agui.test.ts", "--platform=node")
	run(t, jsDir, serve(t, server.Config{IgnoredInput: []string{"tools", "ag-ui", "copilotkit", "messages"}}), "node", "--test-reporter=spec", script)
}

func TestJavaScriptClient(t *testing.T) {
	t.Parallel()
	for _, suite := range []string{"runs", "resources", "channels"} {
		t.Run(suite, func(t *testing.T) {
			script := bundle(t, suite+".test.ts", "--platform=node")
			run(t, jsDir, serve(t, server.Config{}), "node", "--test-reporter=spec", script)
		})
	}
}

// installed returns the path of a program that the set-up installs, or skips the test.
func installed(t *testing.T, dir, program string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(dir, program))
	must(t, err)
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, "LangGraph's clients (.ci/steps/clients setup installs them)")
	}
	// Go's test cache sees only the files that this process looks at.
	sources, err := os.ReadDir(dir)
	must(t, err)
	for _, source := range sources {
		_, _ = os.Stat(filepath.Join(dir, source.Name()))
	}
	return path
}

// bundle compiles a TypeScript program with all that it imports, and returns the file.
func bundle(t *testing.T, entry string, flags ...string) string {
	t.Helper()
	esbuild, out := installed(t, jsDir, "node_modules/.bin/esbuild"), filepath.Join(t.TempDir(), "bundle.js")
	run(t, jsDir, "", esbuild, append(flags, entry, "--bundle", "--log-level=error", "--outfile="+out)...)
	return out
}

// run gives the program none of the user's keys, proxies or tracing settings.
func run(t *testing.T, dir, url, program string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "FERMATA_URL=" + url, "FERMATA_API_KEY=" + apiKey,
		"FERMATA_WEBHOOK_SECRET=" + webhookSecret,
		"LANGSMITH_TRACING=false", "LANGCHAIN_TRACING_V2=false", "DO_NOT_TRACK=1", "NO_COLOR=1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1",
	}
	output, err := cmd.CombinedOutput()
	if len(output) > 0 {
		t.Logf("%s", output)
	}
	must(t, err)
}
