package item

import "github.com/fermata/fermata/internal/seal"

// Columns returns a value as the SQL stores keep it: as text or, with keys, sealed.
func (n Name) Columns(keys *seal.Keyring, value []byte) (text string, sealed []byte) {
	if keys == nil {
		return string(value), nil
	}
	return "", keys.Seal(value, n.place()...)
}

// Open gives a row its value, if that was sealed.
func (r *Row) Open(keys *seal.Keyring, sealed []byte) (err error) {
	if len(sealed) > 0 {
		r.Value, err = keys.Open(sealed, r.place()...)
	}
	return err
}

func (n Name) place() []string { return []string{"item", n.Path, n.Key} }
