package contract

import (
	"crypto/sha256"
	"encoding/json"

	"github.com/fermata/fermata/store/internal/jsonval"
)

// Label stands for one metadata key with one value. Stores filter on labels, so
// no database has to understand the JSON, and a key is never part of a query.
type Label [16]byte

// LabelOf returns the label of a key and a value that has been validated.
func LabelOf(key string, value json.RawMessage) Label {
	decoded, _ := jsonval.Decode(value)
	sum := sha256.Sum256([]byte(key + "\x00" + jsonval.Key(decoded)))
	return Label(sum[:])
}
