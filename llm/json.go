package llm

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata/internal/schema"
)

// conforms checks that text is one JSON value that satisfies schema.
func conforms(want *jsonschema.Schema, text string) error {
	if want == nil {
		return errors.New("there is no schema")
	}
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	resolved, err := want.Resolve(nil)
	if err != nil {
		return err
	}
	return schema.Explain(resolved.Validate(value))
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
