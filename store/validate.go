package store

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Limits on what identifies and labels a thread.
const (
	// MaxIDBytes is the longest thread ID or metadata key.
	MaxIDBytes = 255
	// MaxMetadataBytes is the largest metadata patch, keys and values together.
	MaxMetadataBytes = 64 << 10
)

// ValidateID reports, with [ErrInvalid], a thread ID that stores cannot keep.
func ValidateID(id string) error {
	return validateName("thread ID", id)
}

// Validate reports, with [ErrInvalid], metadata that stores cannot keep.
func (m Metadata) Validate() error {
	size := 0
	for key, value := range m {
		if err := validateName("metadata key", key); err != nil {
			return err
		}
		if size += len(key) + len(value); size > MaxMetadataBytes {
			return fmt.Errorf("%w: metadata is over %d bytes", ErrInvalid, MaxMetadataBytes)
		}
		if len(value) > 0 && (!json.Valid(value) || !utf8.Valid(value)) {
			return fmt.Errorf("%w: metadata value of %q is not JSON", ErrInvalid, key)
		}
	}
	return nil
}

func validateName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: %s is empty", ErrInvalid, what)
	case len(name) > MaxIDBytes:
		return fmt.Errorf("%w: %s is over %d bytes", ErrInvalid, what, MaxIDBytes)
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		return fmt.Errorf("%w: %s %q must be UTF-8 with no NUL", ErrInvalid, what, name)
	}
	return nil
}
