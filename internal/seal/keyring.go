package seal

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/fermata/fermata/store"
)

const (
	secretSize      = 32
	fingerprintSize = 4
)

var keyID = regexp.MustCompile(`^[A-Za-z0-9._-]{1,32}$`)

// Keyring holds keys, of which the first writes. Nil holds none, and is ready to use.
type Keyring struct {
	keys     []key
	register Register
	noted    atomic.Bool // the register has the key that writes
}

type key struct {
	Stamp
	secret []byte
	prefix []byte // of every value that it seals
}

// Stamp identifies a key and gives nothing of it away. The fingerprint tells a wrong
// key from damaged data.
type Stamp struct {
	ID          string
	Fingerprint []byte
}

// Parse reads keys given as ID:BASE64, with commas between. It returns nil for blank
// text. Its errors never hold any of the text, which might be a secret.
func Parse(text string) (ring *Keyring, err error) {
	if text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); text == "" {
		return ring, nil
	}
	ring = &Keyring{}
	for i, item := range strings.Split(strings.TrimSuffix(text, ","), ",") {
		id, encoded, _ := strings.Cut(item, ":")
		k := key{Stamp: Stamp{ID: strings.TrimSpace(id)}, secret: decode(encoded)}
		switch {
		case !keyID.MatchString(k.ID) || !strings.Contains(item, ":"):
			return nil, fmt.Errorf("%w: key number %d must be ID:BASE64, with an ID of 1 to 32 letters, digits, dots, dashes or underscores", store.ErrInvalid, i+1)
		case len(k.secret) != secretSize:
			return nil, fmt.Errorf("%w: key number %d must be %d bytes in base64, as from `openssl rand -base64 %[3]d`", store.ErrInvalid, i+1, secretSize)
		case slices.ContainsFunc(ring.keys, func(other key) bool { return other.ID == k.ID }):
			return nil, fmt.Errorf("%w: key number %d has the ID of an earlier one", store.ErrInvalid, i+1)
		}
		k.Fingerprint = k.derive("fingerprint", fingerprintSize)
		k.prefix = slices.Concat([]byte(marker), []byte{byte(len(k.ID))}, []byte(k.ID), k.Fingerprint)
		ring.keys = append(ring.keys, k)
	}
	return ring, nil
}

// decode takes either alphabet of base64, padded or not. It returns nil for other text.
func decode(encoded string) []byte {
	standard := strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(strings.TrimSpace(encoded), "="))
	secret, err := base64.RawStdEncoding.DecodeString(standard)
	if err != nil {
		return nil
	}
	return secret
}

// Writing returns the key that writes. There must be one.
func (k *Keyring) Writing() Stamp { return k.keys[0].Stamp }

// Prefix returns the bytes with which every value begins that the writing key seals.
func (k *Keyring) Prefix() []byte { return k.keys[0].prefix }

// Reading returns the IDs of the keys that only read.
func (k *Keyring) Reading() []string {
	ids := []string{}
	for _, other := range k.keys[1:] {
		ids = append(ids, other.ID)
	}
	return ids
}

func (k *Keyring) find(stamp Stamp) (key, error) {
	if k == nil {
		return key{}, fmt.Errorf("%w: the data is encrypted with key %q, and no keys were given; set FERMATA_KEYS or the store's Config.Keys", store.ErrKey, stamp.ID)
	}
	i := slices.IndexFunc(k.keys, func(k key) bool { return k.ID == stamp.ID })
	if i < 0 {
		return key{}, fmt.Errorf("%w: the data is encrypted with key %q; add that to the keys", store.ErrKey, stamp.ID)
	}
	if !bytes.Equal(k.keys[i].Fingerprint, stamp.Fingerprint) {
		return key{}, fmt.Errorf("%w: the key given as %q is not the one that the data was encrypted with", store.ErrKey, stamp.ID)
	}
	return k.keys[i], nil
}
