package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"
	"golang.org/x/mod/sumdb/dirhash"
)

const fermataModule = "github.com/fermata/fermata"

// source is the Fermata that a new project depends on.
type source struct {
	// version is empty for a checkout, and sum for a release that was not downloaded.
	version, sum string
	// dir holds its files, if they are at hand.
	dir string
}

func (s source) String() string {
	if s.version == "" {
		return "the checkout of Fermata in " + s.dir
	}
	return "Fermata " + s.version
}

func findSource(checkout string) (source, error) {
	if checkout != "" {
		if dir := moduleAbove(checkout); dir != "" {
			return source{dir: dir}, nil
		}
		return source{}, fmt.Errorf("%s is not a checkout of %s", checkout, fermataModule)
	}
	var built debug.Module
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main
	}
	var builtIn string
	if _, file, _, _ := runtime.Caller(0); filepath.IsAbs(file) { // it is not after -trimpath
		builtIn = moduleAbove(filepath.Dir(file))
	}
	return chooseSource(built, builtIn, moduleAbove("."))
}

// chooseSource trusts a version only as a last resort unless it has a sum, since a
// build of a checkout also has one, taken from a commit that may be nowhere else.
func chooseSource(built debug.Module, builtIn, workingIn string) (source, error) {
	switch {
	case built.Sum != "":
		return source{version: built.Version, sum: built.Sum, dir: builtIn}, nil
	case builtIn != "":
		return source{dir: builtIn}, nil
	case workingIn != "":
		return source{dir: workingIn}, nil
	case semver.IsValid(built.Version) && semver.Build(built.Version) == "":
		return source{version: built.Version}, nil
	default:
		return source{}, errors.New("this command is no release, and the checkout that it was built from is not here; name one with --checkout")
	}
}

// moduleAbove returns the root of Fermata's module at or above a directory, or "".
func moduleAbove(dir string) string {
	dir, err := filepath.Abs(dir)
	for ; err == nil; dir = filepath.Dir(dir) {
		if data, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil && modfile.ModulePath(data) == fermataModule {
			return dir
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return ""
}

// sums returns the start of a go.sum. With it, a release that is in the module cache
// works even if no checksum database has heard of it. Go adds whatever is missing.
func (s source) sums() []byte {
	if s.dir == "" {
		return nil
	}
	sums, _ := os.ReadFile(filepath.Join(s.dir, "go.sum"))
	modSum, err := dirhash.Hash1([]string{"go.mod"}, func(name string) (io.ReadCloser, error) { return os.Open(filepath.Join(s.dir, name)) })
	if s.sum == "" || err != nil {
		return sums
	}
	return fmt.Appendf(sums, "%s %s %s\n%[1]s %[2]s/go.mod %[4]s\n", fermataModule, s.version, s.sum, modSum)
}
