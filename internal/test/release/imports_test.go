package release

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/fermata/fermata"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	list.Dir = root
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestTheRootPackageLinksNoDriverSDKOrServer(t *testing.T) {
	modules := goList(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".")
	slices.Sort(modules)
	if got, want := slices.Compact(modules), []string{"github.com/google/jsonschema-go", module, "golang.org/x/text"}; !slices.Equal(got, want) {
		t.Errorf("it needs the modules %q, want %q", got, want)
	}
	for _, name := range goList(t, "-deps", ".") {
		if name == "net/http" || name == "database/sql" {
			t.Errorf("it links %s", name)
		}
	}
}

func TestTheFirstRunBuildsNoProvidersSDK(t *testing.T) {
	for _, name := range goList(t, "-deps", "./examples/deploygate/scripted", "./cmd/fermata") {
		if strings.HasPrefix(name, "github.com/openai/") || strings.HasPrefix(name, "github.com/anthropics/") {
			t.Fatalf("it links %s", name)
		}
	}
}

// layer places a public package. One may depend only on its own layer or a lower one.
func layer(pkg string) (int, bool) {
	top, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(pkg, module), "/"), "/")
	at := slices.Index([]string{"store", "recall", "", "fermatatest", "telemetry", "llm", "agent", "remote", "runner", "server", "cli", "cmd"}, top)
	return at, at >= 0 && strings.HasPrefix(pkg, module)
}

func TestImportsPointOneWay(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...") {
		names := strings.Fields(line)
		own, public := layer(names[0])
		for _, dependency := range names[1:] {
			if theirs, ok := layer(dependency); public && ok && theirs > own {
				t.Errorf("%s depends on %s, which is above it", names[0], dependency)
			}
		}
	}
}

func TestTheModuleReplacesNothing(t *testing.T) {
	if mod := files(t, ".mod")["go.mod"]; strings.Contains(mod, "\nreplace") {
		t.Error("go install refuses a module with a replace directive")
	}
}
