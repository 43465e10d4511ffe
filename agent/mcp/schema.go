package mcp

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

type object = map[string]any

// checkable returns a server's schema without what cannot be checked here: patterns
// that RE2 lacks, references that lead nowhere, and the forms of old drafts. That
// only ever lets more through, and the server still checks the whole.
func checkable(listed any) *jsonschema.Schema {
	// The SDK keeps what it listed, so this works on a copy.
	original, _ := json.Marshal(listed) //nolint:errchkjson // it was decoded from JSON
	var root object
	if json.Unmarshal(original, &root) != nil || root == nil {
		root = object{}
	}
	loosen(root, root)
	root["type"] = "object" // arguments always are, and some servers leave it unsaid
	if dialect, _ := root["$schema"].(string); strings.Contains(dialect, "/draft-0") {
		root["$schema"] = "http://json-schema.org/draft-07/schema#"
	} else {
		delete(root, "$schema")
	}
	data, _ := json.Marshal(root) //nolint:errchkjson // as above
	schema := new(jsonschema.Schema)
	if json.Unmarshal(data, schema) == nil {
		if _, err := schema.Resolve(nil); err == nil {
			return schema
		}
	}
	// One malformed schema must not cost an agent all of a server's tools.
	return &jsonschema.Schema{Type: "object", Description: "It must satisfy " + string(original)}
}

// loosen changes a schema, or a list of them, and reports whether it dropped a check.
func loosen(schema any, root object) (dropped bool) {
	if list, ok := schema.([]any); ok {
		for _, item := range list {
			dropped = loosen(item, root) || dropped
		}
		return dropped
	}
	s, ok := schema.(object)
	if !ok {
		return false
	}
	drop := func(keywords ...string) {
		dropped = true
		for _, keyword := range keywords {
			delete(s, keyword)
		}
	}
	upgradeBound(s, "exclusiveMinimum", "minimum")
	upgradeBound(s, "exclusiveMaximum", "maximum")
	if _, old := s["required"].(bool); old {
		drop("required")
	}
	if pattern, ok := s["pattern"].(string); ok && !compiles(pattern) {
		drop("pattern")
	}
	if ref, ok := s["$ref"].(string); ok && !resolves(ref, root) {
		drop("$ref")
	}
	patterns, _ := s["patternProperties"].(object)
	for pattern := range patterns {
		if !compiles(pattern) {
			drop("patternProperties", "additionalProperties", "unevaluatedProperties")
		}
	}
	// Under these, a schema that lets more through can make the whole let less.
	for _, together := range [][]string{{"not"}, {"if", "then", "else"}, {"oneOf"}} {
		if loosen(s[together[0]], root) {
			drop(together...)
		}
	}
	for _, keyword := range []string{
		"items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames", "allOf", "anyOf", "then", "else",
	} {
		dropped = loosen(s[keyword], root) || dropped
	}
	for _, keyword := range []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"} {
		named, _ := s[keyword].(object)
		for _, member := range named {
			dropped = loosen(member, root) || dropped
		}
	}
	return dropped
}

// upgradeBound turns draft 4's flag on a bound into a bound of its own.
func upgradeBound(s object, flag, bound string) {
	if exclusive, old := s[flag].(bool); old && exclusive && s[bound] != nil {
		s[flag] = s[bound]
	} else if old {
		delete(s, flag)
	}
}

func compiles(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil
}

// resolves follows a reference as far as it names members of objects.
func resolves(ref string, root object) bool {
	pointer, isPointer := strings.CutPrefix(ref, "#/")
	if !isPointer {
		return strings.HasPrefix(ref, "#")
	}
	pointer, err := url.PathUnescape(pointer)
	var at any = root
	for name := range strings.SplitSeq(pointer, "/") {
		if parent, ok := at.(object); ok {
			at = parent[strings.NewReplacer("~1", "/", "~0", "~").Replace(name)]
		}
	}
	return err == nil && at != nil
}
