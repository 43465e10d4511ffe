//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// terminal is the command running on a pseudo-terminal.
type terminal struct {
	*testing.T
	cmd    *exec.Cmd
	keys   *os.File
	screen *bufio.Reader
}

func (g *gate) onTerminal(args ...string) terminal {
	cmd := g.command(args...)
	f, err := pty.Start(cmd)
	if err != nil {
		g.Fatal(err)
	}
	g.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), f.Close() })
	return terminal{g.T, cmd, f, bufio.NewReader(f)}
}

func (t terminal) await(text string) {
	t.Helper()
	for seen := []byte(nil); !strings.HasSuffix(string(seen), text); {
		b, err := t.screen.ReadByte()
		if err != nil {
			t.Fatalf("want %q, got %v after:\n%s", text, err, seen)
		}
		seen = append(seen, b)
	}
}

func (t terminal) answer(keys string) {
	t.Helper()
	t.await("[y/n] ")
	if _, err := io.WriteString(t.keys, keys); err != nil {
		t.Fatal(err)
	}
}

func TestPrompt(t *testing.T) {
	g := newGate(t)
	screen := g.onTerminal("ship v2.3")
	screen.answer("\n")
	screen.answer("n\n")
	screen.await("Rollout cancelled.")

	screen = g.onTerminal("ship v2.3")
	screen.answer("\x04")
	screen.await("-thread rollout-42 -approve")
	g.expectVersion("v2.2")

	screen = g.onTerminal()
	screen.answer(" YES \n")
	screen.await("Applied to prod.")
	g.expectVersion("v2.3")
}

func TestKillAtThePrompt(t *testing.T) {
	g := newGate(t)
	screen := g.onTerminal("ship v2.3")
	screen.await("[y/n] ")
	if err := screen.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	g.expectVersion("v2.2")
	if out := g.expect(g.command("-approve"), 0, "Applied to prod."); strings.Contains(out, "retriever") {
		t.Errorf("finished work ran again:\n%s", out)
	}
	g.expectVersion("v2.3")
}
