// Command apicheck compares a module's public API with a recorded one, by the
// rules of apidiff. Run it at the module's root.
//
//	apicheck run FILE      fails on any change, and says which are incompatible
//	apicheck record FILE   records the API, unless that would hide an incompatible change
//
// The record is a zip of each package's export data. Unlike apidiff's own, it
// holds no source positions, so it does not depend on where it was made.
package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: apicheck run|record FILE")
		os.Exit(2)
	}
	if err := check(os.Args[1] == "record", os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

func check(record bool, file string) error {
	current, err := load()
	if err != nil {
		return err
	}
	recorded, err := read(file, current.Path)
	if errors.Is(err, fs.ErrNotExist) && record {
		return write(file, current)
	} else if err != nil {
		return err
	}
	report := apidiff.ModuleChanges(recorded, current)
	if err := report.Text(os.Stdout); err != nil {
		return err
	}
	switch {
	case slices.ContainsFunc(report.Changes, func(c apidiff.Change) bool { return !c.Compatible }):
		return errors.New("programs written against the released API would break")
	case record:
		return write(file, current)
	case len(report.Changes) > 0:
		return errors.New("the API has grown; if that is meant to last, run: .ci/steps/api record")
	}
	fmt.Printf("the API of %d packages is as recorded\n", len(current.Packages))
	return nil
}

func load() (*apidiff.Module, error) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule}, "./...")
	if err != nil {
		return nil, err
	}
	if len(loaded) == 0 || packages.PrintErrors(loaded) > 0 {
		return nil, errors.New("the module does not compile")
	}
	module := &apidiff.Module{Path: loaded[0].Module.Path}
	for _, pkg := range loaded {
		if pkg.Name != "main" && !strings.Contains(pkg.PkgPath+"/", "/internal/") {
			module.Packages = append(module.Packages, pkg.Types)
		}
	}
	return module, nil
}

func read(file, path string) (*apidiff.Module, error) {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	module, imports := &apidiff.Module{Path: path}, map[string]*types.Package{}
	for _, entry := range archive.File {
		data, err := entry.Open()
		if err != nil {
			return nil, err
		}
		pkg, err := gcexportdata.Read(data, token.NewFileSet(), imports, entry.Name)
		if err = errors.Join(err, data.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
		module.Packages = append(module.Packages, pkg)
	}
	return module, nil
}

func write(file string, module *apidiff.Module) error {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, pkg := range module.Packages {
		entry, err := archive.Create(pkg.Path())
		if err != nil {
			return err
		}
		if err := gcexportdata.Write(entry, token.NewFileSet(), pkg); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile(file, out.Bytes(), 0o644)
}
