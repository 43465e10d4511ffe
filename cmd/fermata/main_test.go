package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/fermata/fermata/cli"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func execute(ctx context.Context, out io.Writer, args ...string) int {
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(out)
	return cli.Execute(ctx, root)
}

// expect runs the command in this process.
func expect(t *testing.T, code int, says string, args ...string) {
	t.Helper()
	var out strings.Builder
	if got := execute(t.Context(), &out, args...); got != code || !strings.Contains(out.String(), says) {
		t.Fatalf("%q ended with %d, want %d and %q:\n%s", args, got, code, says, &out)
	}
}

// inspectorIn reads a server's output up to the address, and discards the rest.
func inspectorIn(t *testing.T, output io.Reader) string {
	t.Helper()
	var seen []string
	for lines := bufio.NewScanner(output); lines.Scan(); seen = append(seen, lines.Text()) {
		if match := regexp.MustCompile(`Inspector: (\S+)`).FindStringSubmatch(lines.Text()); match != nil {
			go io.Copy(io.Discard, output) //nolint:errcheck // it ends with the server
			return match[1]
		}
	}
	t.Fatalf("no address was printed:\n%s", strings.Join(seen, "\n"))
	return ""
}

func TestDemoChangesTheManifestOnlyOnceApproved(t *testing.T) {
	workspace := t.TempDir()
	t.Setenv("FERMATA_STORE", filepath.Join(workspace, "not-for-the-demo.db"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	output, out := io.Pipe()
	ended := make(chan int, 1)
	go func() {
		defer out.Close()
		ended <- execute(ctx, out, "demo", "--addr", "0", "--workspace", workspace)
	}()
	t.Setenv("FERMATA_STORE", "")
	t.Setenv("FERMATA_SERVER", inspectorIn(t, output))
	changed := func() bool {
		manifest, err := os.ReadFile(filepath.Join(workspace, "manifest.yaml"))
		check(t, err)
		return strings.Contains(string(manifest), "v9.9")
	}

	if expect(t, 3, "+          image:", "run", "deploygate", "-t", "r", "ship v9.9"); changed() {
		t.Error("the manifest changed before it was approved")
	}
	if expect(t, 0, "Applied to prod.", "resume", "r", "approve"); !changed() {
		t.Error("the manifest did not change")
	}
	if stop(); <-ended != 0 {
		t.Error("the demo did not end well")
	}
}

func TestNewOverwritesNothing(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("mine"), 0o600))
	expect(t, 1, "main.go exists already", "new", dir)
	expect(t, 1, "is not a checkout", "new", filepath.Join(dir, "x"), "--checkout", dir)
	expect(t, 1, "--module", "new", filepath.Join(dir, "x"), "--module", "a b")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the directory holds %v", entries)
	}
}

func TestChooseSource(t *testing.T) {
	const pseudo = "v0.0.0-20260101000000-0123456789ab"
	for name, c := range map[string]struct {
		built              debug.Module
		builtIn, workingIn string
		want               source
	}{
		"installed":               {debug.Module{Version: "v1.0.0", Sum: "h1:x"}, "cache", "here", source{"v1.0.0", "h1:x", "cache"}},
		"built from a checkout":   {debug.Module{Version: pseudo}, "there", "here", source{dir: "there"}},
		"trimmed, in a checkout":  {debug.Module{Version: pseudo}, "", "here", source{dir: "here"}},
		"a release's binary":      {debug.Module{Version: "v1.0.0"}, "", "", source{version: "v1.0.0"}},
		"trimmed, with changes":   {debug.Module{Version: "v1.0.0+dirty"}, "", "", source{}},
		"trimmed, and no version": {debug.Module{Version: "(devel)"}, "", "", source{}},
	} {
		if got, err := chooseSource(c.built, c.builtIn, c.workingIn); got != c.want || (err != nil) != (c.want == source{}) {
			t.Errorf("%s: got %#v, %v; want %#v", name, got, err, c.want)
		}
	}
}
