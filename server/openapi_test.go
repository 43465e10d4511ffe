package server_test

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

// apiSpec is the OpenAPI document, as a server sends it.
type apiSpec struct {
	Paths map[string]map[string]struct {
		Responses map[string]struct {
			Content map[string]struct{ Schema json.RawMessage }
		}
	}
	Components struct{ Schemas json.RawMessage }

	// mux finds the operation of a request.
	mux      *http.ServeMux
	resolved sync.Map
}

var openAPISpec = sync.OnceValue(func() *apiSpec {
	s, err := server.New(context.Background(), server.Config{Store: memory.New()})
	if err != nil {
		panic(err)
	}
	defer s.Shutdown(context.Background()) //nolint:errcheck // it has no runs
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "http://localhost/openapi.json", nil))
	spec := &apiSpec{mux: http.NewServeMux()}
	if err := json.Unmarshal([]byte(strings.ReplaceAll(recorder.Body.String(), "#/components/schemas/", "#/$defs/")), spec); err != nil {
		panic(err)
	}
	for _, operation := range spec.operations() {
		spec.mux.Handle(operation, http.NotFoundHandler())
	}
	return spec
})

// operations lists "METHOD /path/{parameter}" for every route.
func (spec *apiSpec) operations() (all []string) {
	for path, methods := range spec.Paths {
		for method := range methods {
			all = append(all, strings.ToUpper(method)+" "+path)
		}
	}
	return slices.Sorted(slices.Values(all))
}

func (spec *apiSpec) validate(schema json.RawMessage, body []byte) error {
	resolved, ok := spec.resolved.Load(string(schema))
	if !ok {
		var root jsonschema.Schema
		err := json.Unmarshal(wire.Raw(map[string]any{"$defs": spec.Components.Schemas, "allOf": []any{schema}}), &root)
		if err == nil {
			resolved, err = root.Resolve(nil)
		}
		if err != nil {
			return err
		}
		spec.resolved.Store(string(schema), resolved)
	}
	var value any
	if err := json.Unmarshal(body, &value); err != nil {
		return err
	}
	return resolved.(*jsonschema.Resolved).Validate(value)
}

func checkAgainstOpenAPI(t *testing.T, response *http.Response, body []byte) {
	t.Helper()
	spec := openAPISpec()
	_, operation := spec.mux.Handler(response.Request)
	if operation == "" {
		if response.StatusCode/100 == 2 && response.Request.Method != http.MethodOptions {
			t.Errorf("%s %s is served but not documented", response.Request.Method, response.Request.URL.Path)
		}
		return
	}
	method, path, _ := strings.Cut(operation, " ")
	key := "default"
	if response.StatusCode == http.StatusOK {
		key = "200"
	} else if response.StatusCode/100 == 2 {
		key = "2XX"
	}
	described, ok := spec.Paths[path][strings.ToLower(method)].Responses[key]
	content, typed := described.Content[response.Header.Get("Content-Type")]
	if !ok || typed != (len(body) > 0) {
		t.Errorf("%s: a reply %d of type %q is not documented", operation, response.StatusCode, response.Header.Get("Content-Type"))
	} else if content.Schema != nil {
		if err := spec.validate(content.Schema, body); err != nil {
			t.Errorf("%s: %s does not fit its schema: %v", operation, body, err)
		}
	}
}

var pathParameters = regexp.MustCompile(`\{\w+\}`)

func TestEveryDocumentedOperationIsServed(t *testing.T) {
	a := inMemory(t, server.Config{})
	for _, operation := range openAPISpec().operations() {
		r := a.try(pathParameters.ReplaceAllString(operation, "x"), "")
		if r.status == http.StatusMethodNotAllowed || r.status >= 500 || strings.Contains(string(r.body), "there is no route") {
			t.Errorf("%s: %d %s", operation, r.status, r.body)
		}
	}
	a.try("GET /nowhere", "").refused(404, wire.CodeNotFound)
	equal(t, "Allow", a.try("PUT /threads/t", "").refused(405, wire.CodeMethodNotAllowed).header.Get("Allow"), "GET, PATCH, DELETE")
}

func TestTheManualListsEveryRouteAndCode(t *testing.T) {
	manual, err := os.ReadFile("../docs/http-api.md")
	must(t, err)
	listed := map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]+) (\\S+)` \\| yes").FindAllStringSubmatch(string(manual), -1) {
		// A part in brackets may be left out.
		before, rest, _ := strings.Cut(row[2], "[")
		optional, after, _ := strings.Cut(rest, "]")
		listed[row[1]+" "+before+after], listed[row[1]+" "+before+optional+after] = true, true
	}
	equal(t, "routes in docs/http-api.md", slices.Sorted(maps.Keys(listed)), openAPISpec().operations())

	source, err := os.ReadFile("../internal/wire/error.go")
	must(t, err)
	for _, code := range regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(string(source), -1) {
		if !strings.Contains(string(manual), "`"+code[1]+"`") {
			t.Errorf("docs/http-api.md lacks the error code %s", code[1])
		}
	}
}
