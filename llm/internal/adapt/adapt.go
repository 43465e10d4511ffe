// Package adapt holds what the provider adapters have in common.
package adapt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire/genai"
	"github.com/fermata/fermata/llm"
)

// ErrBrokenOff is the cause of a stream that ends before its reply does. The
// SDKs take a closed connection for a normal end.
var ErrBrokenOff = fmt.Errorf("the reply broke off: %w", io.ErrUnexpectedEOF)

// Note tells the trace whom a call is going to.
func Note(ctx context.Context, provider, model string) {
	fermata.Note(ctx, genai.Provider, provider)
	fermata.Note(ctx, genai.RequestModel, model)
}

// Failure returns e, unless the caller gave up: that is no fault of the
// provider, and not worth another attempt.
func Failure(ctx context.Context, e *llm.Error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", e.Provider, ctx.Err())
	}
	return e
}

// Schema returns s as the SDKs take it. Its values stay encoded, which keeps
// properties in the order that the model should write them in.
func Schema(s *jsonschema.Schema) (map[string]any, error) {
	if s == nil {
		return nil, errors.New("there is no schema")
	}
	data, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, fmt.Errorf("the schema is not an object: %w", err)
	}
	schema := make(map[string]any, len(fields)+1)
	if s.Type == "object" {
		schema["properties"] = json.RawMessage("{}") // some servers insist on it
	}
	for name, value := range fields {
		schema[name] = value
	}
	return schema, nil
}
