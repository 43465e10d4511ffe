// Package schema infers JSON Schemas from Go types and checks JSON against them.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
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

// Validate reports how a JSON value fails to meet a schema, as an [*Error].
func Validate(schema, data json.RawMessage) error {
	resolved, value, err := prepare(schema, data)
	if err != nil {
		return err
	}
	if err := resolved.Validate(value); err != nil {
		return &Error{faultsIn(resolved.Schema(), value), Explain(err).Error()}
	}
	return nil
}

func prepare(schema, data json.RawMessage) (resolved *jsonschema.Resolved, value any, err error) {
	if resolved, err = resolve(schema); err != nil {
		return nil, nil, err
	}
	err = codec.UnmarshalInput(data, &value)
	return resolved, withNativeNumbers(value), err
}

var (
	descent = regexp.MustCompile(`^(?:validating (\S+): )+(?:type: )?`)
	dotted  = strings.NewReplacer("/properties/", ".", "/items", "[]")
	// The validator prints a number as a fraction, and its bound with six decimals.
	outOfBounds = regexp.MustCompile(`^(\w+): (-?\d+)/(\d+) (is [a-z ]+) (-?\d+\.\d{6})$`)
)

// plainNumbers rewrites "maximum: 500/1 is greater than 50.000000" as "500 is greater than 50 (maximum)".
func plainNumbers(fault string) string {
	match := outOfBounds.FindStringSubmatch(fault)
	if match == nil {
		return fault
	}
	number := match[2]
	if match[3] != "1" {
		fraction, _ := new(big.Rat).SetString(match[2] + "/" + match[3])
		nearest, _ := fraction.Float64()
		number = decimal(nearest)
	}
	bound := strings.TrimSuffix(strings.TrimRight(match[5], "0"), ".")
	return fmt.Sprintf("%s %s %s (%s)", number, match[4], bound, match[1])
}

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
	place, fault := match[1], plainNumbers(strings.TrimPrefix(err.Error(), match[0]))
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
