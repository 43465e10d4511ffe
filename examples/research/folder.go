package main

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/fermata/fermata/llm"
)

// The sample sources are made up.
//
//go:embed sources
var samples embed.FS

// folder is all of the disk that the agents can reach. An [os.Root] refuses any path
// that leads out of it, by ".." or by a link.
type folder struct{ *os.Root }

// openFolder gives a new folder the sample sources.
func openFolder(dir string) (folder, error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		// The folder appears whole or not at all, wherever the process is killed.
		staging := dir + ".new"
		if err := errors.Join(os.RemoveAll(staging), os.CopyFS(staging, samples), os.Rename(staging, dir)); err != nil {
			return folder{}, err
		}
	}
	root, err := os.OpenRoot(dir)
	return folder{root}, err
}

type (
	file struct {
		Path string `json:"path"`
	}
	note struct {
		Name string `json:"name" jsonschema:"a file name, such as costs.md"`
		Text string `json:"text"`
	}
)

// tools let an agent read all of the folder, and write under notes.
func (f folder) tools() []llm.Tool {
	return []llm.Tool{
		llm.NewTool("list_sources", "List the sources.", func(context.Context, struct{}) ([]string, error) {
			return fs.Glob(f.FS(), "sources/*")
		}),
		llm.NewTool("read_file", "Read a source or a note.", func(_ context.Context, in file) (string, error) {
			text, err := f.ReadFile(in.Path)
			return string(text), err
		}),
		llm.NewTool("write_note", "Write a note, in place of any of that name.", f.writeNote),
	}
}

// writeNote is harmless to repeat, as a call that was in flight at a crash is.
func (f folder) writeNote(_ context.Context, n note) (string, error) {
	if err := f.MkdirAll("notes", 0o700); err != nil {
		return "", err
	}
	notes, err := f.OpenRoot("notes")
	if err != nil {
		return "", err
	}
	defer notes.Close()
	return path.Join("notes", n.Name), notes.WriteFile(n.Name, []byte(n.Text), 0o600)
}
