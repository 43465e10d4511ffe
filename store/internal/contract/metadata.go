package contract

import (
	"encoding/json"
	"fmt"

	"github.com/fermata/fermata/store"
)

// EncodeMetadata returns metadata as the SQL stores keep it: a JSON object that
// holds each value's text as a string, which no database will reformat or
// refuse. Empty values are left out.
func EncodeMetadata(metadata store.Metadata) string {
	if len(metadata) == 0 {
		return "{}"
	}
	texts := make(map[string]string, len(metadata))
	for key, value := range metadata {
		if len(value) > 0 {
			texts[key] = string(value)
		}
	}
	encoded, _ := json.Marshal(texts) //nolint:errchkjson // strings always encode
	return string(encoded)
}

// DecodeMetadata undoes [EncodeMetadata]. It returns nil if there are no keys.
func DecodeMetadata(encoded string) (store.Metadata, error) {
	var metadata store.Metadata
	if encoded == "{}" {
		return metadata, nil
	}
	var texts map[string]string
	if err := json.Unmarshal([]byte(encoded), &texts); err != nil {
		return nil, fmt.Errorf("%w: metadata: %w", store.ErrCorrupt, err)
	}
	metadata = make(store.Metadata, len(texts))
	for key, text := range texts {
		metadata[key] = json.RawMessage(text)
	}
	return metadata, nil
}
