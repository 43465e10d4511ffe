package deploygate

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const (
	manifestFile = "manifest.yaml"
	runbookDir   = "runbooks"
	maxFileSize  = 1 << 20
)

//go:embed samples
var samples embed.FS

// Workspace is a directory with a manifest.yaml and a folder of runbooks.
type Workspace struct {
	dir string
	// writing keeps threads that share the workspace from losing each other's changes.
	writing sync.Mutex
}

// Open returns the workspace in dir. If dir has neither a manifest nor
// runbooks, it gets samples of both.
func Open(dir string) (*Workspace, error) {
	w := Existing(dir)
	for _, name := range []string{manifestFile, runbookDir} {
		if _, err := os.Lstat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return w, err
		}
	}
	files, err := fs.Sub(samples, "samples")
	if err != nil {
		return nil, err
	}
	// Files that exist by now come from another process doing the same.
	if err := os.CopyFS(dir, files); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("filling %s with samples: %w", dir, err)
	}
	return w, nil
}

// Existing returns the workspace in dir as it is.
func Existing(dir string) *Workspace { return &Workspace{dir: dir} }

// readText returns a file's text, and the encoding that gives back its bytes.
func readText(path string) (string, encoding.Encoding, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return "", nil, err
	}
	if len(data) > maxFileSize {
		return "", nil, fmt.Errorf("%s is larger than the limit of 1 MiB", path)
	}
	enc := encodingOf(data)
	text, err := enc.NewDecoder().Bytes(data)
	return string(text), enc, err
}

func encodingOf(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte{0xEF, 0xBB, 0xBF}):
		return unicode.UTF8BOM
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)
	case utf8.Valid(data):
		return unicode.UTF8
	}
	return charmap.Windows1252
}

// replaceFile gives path new content all at once, so a crash leaves the old
// file or the new one. It keeps the file's mode, and any link to it.
func replaceFile(path string, data []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".manifest-*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Chmod(info.Mode().Perm()), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}
