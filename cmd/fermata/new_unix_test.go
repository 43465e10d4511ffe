//go:build unix

package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

func command(t *testing.T, dir string, env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	// Builds then find the packages that were compiled for this test.
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		cmd.Env = append(cmd.Env, "GOFLAGS="+os.Getenv("GOFLAGS")+" -race")
	}
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var log strings.Builder
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &log)
	}
	return strings.TrimSpace(string(out))
}

// startAsPrinted gives the last line that new printed to a shell, and has the agent refund an order.
func startAsPrinted(t *testing.T, dir, printed string) {
	lines := strings.Split(strings.TrimSpace(printed), "\n")
	serve := command(t, dir, []string{"FERMATA_ADDR=0", "FERMATA_STORE="}, "sh", "-c", lines[len(lines)-1])
	serve.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	serve.Cancel = func() error { return syscall.Kill(-serve.Process.Pid, syscall.SIGTERM) }
	log, out := io.Pipe()
	serve.Stdout, serve.Stderr = out, out
	check(t, serve.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		out.CloseWithError(serve.Wait())
	}()
	t.Cleanup(func() { <-ended })

	address := inspectorIn(t, log)
	expect(t, 3, `Call refund with {"number":42}`, "run", "support", "-t", "first", "refund order 42", "--server", address)
	expect(t, 0, "Order 42 is refunded", "resume", "first", "approve", "--server", address)
}

func TestNewFromACheckout(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a program")
	}
	dir := t.TempDir()
	project := filepath.Join(dir, "Ada's agent")
	var printed strings.Builder
	if execute(t.Context(), &printed, "new", project) != 0 {
		t.Fatal(&printed)
	}
	startAsPrinted(t, dir, printed.String())
	output(t, command(t, project, nil, "go", "test", "."))
}

func TestNewFromAnInstalledRelease(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds two programs")
	}
	dir := t.TempDir()
	release := module.Version{Path: fermataModule, Version: "v0.0.1-test" + strings.ToLower(rand.Text()[:8])}
	proxy := publish(t, release)
	settings := strings.Split(output(t, command(t, dir, nil, "go", "env", "GOMODCACHE", "GOPROXY")), "\n")
	t.Cleanup(func() { forget(settings[0], release) })

	install := []string{"GOBIN=" + dir, "GONOSUMDB=" + fermataModule, "GOPROXY=file://" + proxy + "," + settings[1]}
	output(t, command(t, dir, install, "go", "install", fermataModule+"/cmd/fermata@"+release.Version))
	installed := filepath.Join(dir, name)
	if version := output(t, command(t, dir, nil, installed, "version")); !strings.HasPrefix(version, "fermata "+release.Version+"\n") {
		t.Errorf("its version is %q", version)
	}

	// From here on, only the module cache knows of the release.
	startAsPrinted(t, dir, output(t, command(t, dir, nil, installed, "new", "agent")))
	goMod, err := os.ReadFile(filepath.Join(dir, "agent", "go.mod"))
	if check(t, err); strings.Contains(string(goMod), "replace") || !strings.Contains(string(goMod), release.Version) {
		t.Errorf("go.mod does not use the release:\n%s", goMod)
	}
}

// publish makes a module proxy that has this checkout's files as a release.
func publish(t *testing.T, release module.Version) (proxy string) {
	root, proxy := moduleAbove("."), t.TempDir()
	var files []zip.File
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "node_modules" || entry.Name() == "dist" && filepath.Dir(path) == root || entry.IsDir() && entry.Name()[0] == '.' && path != root:
			return fs.SkipDir
		case entry.Type().IsRegular():
			files = append(files, fileIn{root, strings.TrimPrefix(path, root+"/")})
		}
		return nil
	}))
	base := filepath.Join(proxy, release.Path, "@v", release.Version)
	check(t, os.MkdirAll(filepath.Dir(base), 0o700))
	archive, err := os.Create(base + ".zip")
	check(t, err)
	defer archive.Close()
	check(t, zip.Create(archive, release, files))
	goMod, err := os.ReadFile(filepath.Join(root, "go.mod"))
	check(t, err)
	check(t, os.WriteFile(base+".mod", goMod, 0o600))
	check(t, os.WriteFile(base+".info", fmt.Appendf(nil, `{"Version":%q}`, release.Version), 0o600))
	check(t, os.WriteFile(filepath.Join(filepath.Dir(base), "list"), []byte(release.Version+"\n"), 0o600))
	return proxy
}

type fileIn struct{ root, path string }

func (f fileIn) Path() string                 { return f.path }
func (f fileIn) Lstat() (os.FileInfo, error)  { return os.Lstat(filepath.Join(f.root, f.path)) }
func (f fileIn) Open() (io.ReadCloser, error) { return os.Open(filepath.Join(f.root, f.path)) }

// forget takes the test's own release out of the module cache, as far as it can.
func forget(cache string, release module.Version) {
	unpacked := filepath.Join(cache, release.String())
	_ = filepath.WalkDir(unpacked, func(path string, _ fs.DirEntry, _ error) error { return os.Chmod(path, 0o700) })
	downloads, _ := filepath.Glob(filepath.Join(cache, "cache", "download", release.Path, "@v", release.Version+".*"))
	for _, path := range append(downloads, unpacked) {
		_ = os.RemoveAll(path)
	}
}
