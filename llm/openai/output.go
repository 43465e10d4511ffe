package openai

import (
	"fmt"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata/internal/engine/schema"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/internal/adapt"
)

// outputName is the name that both APIs want for the schema of a reply.
const outputName = "output"

// outputSchema is [adapt.Output] in the SDK's form, with whether the server can enforce it.
func outputSchema(req *llm.Request, rules adapt.Rules) (fields map[string]any, enforced bool, err error) {
	output, err := adapt.Output(req, rules)
	if output != nil {
		fields, err = adapt.Fields(output)
	}
	if err != nil {
		return nil, false, fmt.Errorf("output: %w", err)
	}
	return fields, strict(output), nil
}

// strict reports whether OpenAI can enforce the schema: it refuses to for
// optional properties, open objects, values of any type and some keywords.
func strict(output *jsonschema.Schema) bool {
	ok := true
	schema.Walk(output, func(s *jsonschema.Schema) {
		switch {
		case s.Type == "" && s.Types == nil && s.Ref == "" && s.AnyOf == nil, s.AllOf != nil, s.OneOf != nil,
			s.UniqueItems, s.Not != nil, s.PrefixItems != nil, s.ContentEncoding != "":
			ok = false
		case s.Type == "object" || slices.Contains(s.Types, "object"):
			closed := s.AdditionalProperties != nil && s.AdditionalProperties.Not != nil
			ok = ok && closed && len(s.Required) == len(s.Properties)
		}
	})
	return ok
}
