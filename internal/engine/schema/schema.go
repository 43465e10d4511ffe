// Package schema infers JSON Schemas from Go types and checks JSON against them.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata/internal/engine/codec"
)

// Check reports a schema that [Validate] could not use.
func Check(schema json.RawMessage) error {
	_, err := resolve(schema)
	return err
}

// Validate reports how a JSON value fails to meet a schema.
func Validate(schema, data json.RawMessage) error {
	resolved, err := resolve(schema)
	if err != nil {
		return err
	}
	var value any
	if err := codec.UnmarshalInput(data, &value); err != nil {
		return err
	}
	return Explain(resolved.Validate(withNativeNumbers(value)))
}

var (
	descent = regexp.MustCompile(`^(?:validating (\S+): )+(?:type: )?`)
	dotted  = strings.NewReplacer("/properties/", ".", "/items", "[]")
)

// Explain shortens a validator's error, which names every schema on the way down,
// to the place and the fault. It passes nil through.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	match := descent.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	place, fault := match[1], strings.TrimPrefix(err.Error(), match[0])
	if !strings.HasPrefix(place, "/") {
		return errors.New(fault)
	}
	return fmt.Errorf("at %s: %s", dotted.Replace(place), fault)
}

// resolve has no loader, so a schema cannot make it fetch anything.
func resolve(data json.RawMessage) (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(data, &schema); err != nil {
		return nil, fmt.Errorf("invalid JSON Schema: %w", err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return nil, fmt.Errorf("invalid JSON Schema: %w", err)
	}
	return resolved, nil
}

// withNativeNumbers replaces each json.Number, which the validator would take
// for a string, keeping 64-bit integers exact.
func withNativeNumbers(value any) any {
	switch v := value.(type) {
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(v.String(), 10, 64); err == nil {
			return n
		}
		if f, err := v.Float64(); err == nil {
			return f
		}
	case []any:
		for i := range v {
			v[i] = withNativeNumbers(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = withNativeNumbers(v[key])
		}
	}
	return value
}
