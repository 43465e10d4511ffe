package llm

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// conforms checks that text is one JSON value that satisfies schema.
func conforms(schema *jsonschema.Schema, text string) error {
	if schema == nil {
		return errors.New("there is no schema")
	}
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return err
	}
	return resolved.Validate(value)
}

func decode(text string, v any) error {
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	if err := dec.Decode(v); err != nil {
		return err
	}
	if strings.TrimSpace(text[dec.InputOffset():]) != "" {
		return errors.New("more text follows the JSON value")
	}
	return nil
}
