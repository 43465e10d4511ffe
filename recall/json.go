package recall

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/fermata/fermata/store"
)

func encode(value any) (json.RawMessage, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrInvalid, err)
	}
	data := bytes.TrimSpace(buffer.Bytes())
	if len(data) > store.MaxItemBytes { // found here, before paying for a vector
		return nil, fmt.Errorf("%w: value is over %d bytes", store.ErrInvalid, store.MaxItemBytes)
	}
	return data, nil
}

// decode keeps every digit of a number that lands in an interface value.
func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
