package llm

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata/internal/engine/schema"
)

// conforms checks that text is one JSON value that satisfies schema. The cache may be nil.
func conforms(want *jsonschema.Schema, cache *schemaCache, text string) error {
	if want == nil {
		return errors.New("there is no schema")
	}
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	if err := uniqueKeys(json.NewDecoder(strings.NewReader(text))); err != nil {
		return err
	}
	resolved, err := cache.resolve(want)
	if err != nil {
		return err
	}
	return schema.Explain(resolved.Validate(value))
}

// schemaCache keeps a schema resolved and encoded. Each costs more than checking a value against it.
type schemaCache struct {
	last    atomic.Pointer[jsonschema.Resolved]
	encoded atomic.Pointer[encodedSchema]
}

type encodedSchema struct {
	schema *jsonschema.Schema
	json   json.RawMessage
}

// encode returns a value that has the schema's JSON, or nil for no schema.
func (c *schemaCache) encode(s *jsonschema.Schema) any {
	switch {
	case s == nil:
		return nil
	case c == nil:
		return s
	}
	last := c.encoded.Load()
	if last == nil || last.schema != s {
		data, err := s.MarshalJSON()
		if err != nil {
			return s // encoding it again reports that
		}
		last = &encodedSchema{s, data}
		c.encoded.Store(last)
	}
	return last.json
}

func (c *schemaCache) resolve(s *jsonschema.Schema) (*jsonschema.Resolved, error) {
	if c == nil {
		return s.Resolve(nil)
	}
	if last := c.last.Load(); last != nil && last.Schema() == s { // a copy of a tool may have another
		return last, nil
	}
	resolved, err := s.Resolve(nil)
	c.last.Store(resolved)
	return resolved, err
}

// uniqueKeys reads a valid value and refuses a repeated key. The schema sees only
// its last value, while decoding into a struct can keep parts of the earlier ones.
func uniqueKeys(dec *json.Decoder) error {
	opening, err := dec.Token()
	if _, nested := opening.(json.Delim); err != nil || !nested {
		return err
	}
	seen := map[json.Token]bool{}
	for dec.More() {
		if opening == json.Delim('{') {
			key, err := dec.Token()
			if err != nil {
				return err
			} else if seen[key] {
				return fmt.Errorf("the key %q is there twice", key)
			}
			seen[key] = true
		}
		if err := uniqueKeys(dec); err != nil {
			return err
		}
	}
	_, err = dec.Token()
	return err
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
