package release

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strings"
	"testing"
)

// parsed returns the project's Go files, but for tests, by path.
func parsed(t *testing.T) map[string]*ast.File {
	t.Helper()
	trees := map[string]*ast.File{}
	for name, source := range files(t, ".go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		tree, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		trees[name] = tree
	}
	return trees
}

func imports(file *ast.File, enginePart string) bool {
	return slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool {
		return spec.Path.Value == `"`+module+"/internal/engine/"+enginePart+`"`
	})
}

// declared returns a file's top-level names, and for each method its receiver's.
func declared(file *ast.File) (names, receivers []string) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.TypeSpec:
			names = append(names, node.Name.Name)
		case *ast.ValueSpec:
			for _, name := range node.Names {
				names = append(names, name.Name)
			}
		case *ast.FuncDecl:
			if node.Recv == nil {
				names = append(names, node.Name.Name)
				break
			}
			for part := range ast.Preorder(node.Recv.List[0].Type) {
				if name, ok := part.(*ast.Ident); ok {
					receivers = append(receivers, name.Name)
					break
				}
			}
		default:
			return true
		}
		return false
	})
	return names, receivers
}

func TestTheRootPackageKeepsItsAPIApartFromItsEngine(t *testing.T) {
	var engineNames []string
	public := map[string]*ast.File{}
	for name, file := range parsed(t) {
		if path.Dir(name) != "." {
			continue
		}
		if !strings.HasPrefix(name, "engine_") {
			public[name] = file
			continue
		}
		names, receivers := declared(file)
		engineNames = append(engineNames, names...)
		for _, exported := range slices.Concat(names, receivers) {
			if ast.IsExported(exported) {
				t.Errorf("%s declares %s, or a method of it, which belongs in a public file", name, exported)
			}
		}
	}
	for name, file := range public {
		for _, part := range []string{"journal", "plan", "verdict", "limit"} {
			if imports(file, part) {
				t.Errorf("%s imports %s, which only the engine's files may", name, part)
			}
		}
		_, receivers := declared(file)
		for _, receiver := range receivers {
			if slices.Contains(engineNames, receiver) {
				t.Errorf("%s has a method of the engine's type %s", name, receiver)
			}
		}
	}
}

func TestOneFileUsesGoroutineIDs(t *testing.T) {
	var users []string
	for name, file := range parsed(t) {
		if imports(file, "goroutine") {
			users = append(users, name)
		}
	}
	if !slices.Equal(users, []string{"engine_goroutine.go"}) {
		t.Errorf("goroutine IDs are used in %q", users)
	}
}
