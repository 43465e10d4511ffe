// Package seal encrypts values at rest.
//
// A sealed value is a marker, the length and bytes of its key's ID, the key's
// fingerprint, a random salt, and then AES-256-GCM with a random nonce. Each value has
// a key of its own, derived from the salt with HKDF-SHA256, so a key never wears out.
// The header and the value's place are authenticated: a value copied to another row
// does not open. Any other bytes are plain, which is how a store takes on keys late.
package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/fermata/fermata/store"
)

const (
	// marker is not UTF-8, so no JSON begins with it. A plain value that does is kept
	// behind a marker and an empty key ID.
	marker   = "\xffseal\x01"
	saltSize = 16
)

// Seal returns a value as it is to be stored at a place, such as a table's name and a
// row's key. It is left plain if it is empty or there are no keys.
func (k *Keyring) Seal(plain []byte, place ...string) []byte {
	switch {
	case k == nil && Sealed(plain):
		return append([]byte(marker+"\x00"), plain...)
	case k == nil || len(plain) == 0:
		return plain
	}
	writing := k.keys[0]
	salt := make([]byte, saltSize)
	rand.Read(salt)
	aead := writing.cipher(salt)
	header := make([]byte, 0, len(writing.prefix)+saltSize+len(plain)+aead.Overhead())
	header = append(append(header, writing.prefix...), salt...)
	return aead.Seal(header, nil, plain, binding(header, place))
}

// Open undoes [Keyring.Seal]. It fails with [store.ErrKey] if the value's key is not
// here, and with [store.ErrCorrupt] if the value was changed or moved.
func (k *Keyring) Open(stored []byte, place ...string) ([]byte, error) {
	rest, sealed := bytes.CutPrefix(stored, []byte(marker))
	switch {
	case !sealed:
		return stored, nil
	case len(rest) > 0 && rest[0] == 0:
		return rest[1:], nil
	case len(rest) == 0 || len(rest) < 1+int(rest[0])+fingerprintSize+saltSize:
		return nil, fmt.Errorf("%w: an encrypted value is cut short", store.ErrCorrupt)
	}
	id, rest := rest[1:1+int(rest[0])], rest[1+int(rest[0]):]
	found, err := k.find(Stamp{ID: string(id), Fingerprint: rest[:fingerprintSize]})
	if err != nil {
		return nil, err
	}
	header := stored[:len(found.prefix)+saltSize]
	plain, err := found.cipher(header[len(found.prefix):]).Open(nil, nil, stored[len(header):], binding(header, place))
	if err != nil {
		return nil, fmt.Errorf("%w: an encrypted value was changed, or belongs elsewhere", store.ErrCorrupt)
	}
	return plain, nil
}

// Sealed reports whether stored bytes need [Keyring.Open].
func Sealed(stored []byte) bool { return bytes.HasPrefix(stored, []byte(marker)) }

func (k key) cipher(salt []byte) cipher.AEAD {
	block := must(aes.NewCipher(k.derive("value"+string(salt), secretSize)))
	return must(cipher.NewGCMWithRandomNonce(block))
}

func (k key) derive(purpose string, size int) []byte {
	return must(hkdf.Expand(sha256.New, k.secret, "fermata "+purpose, size))
}

// must is for calls that fail only on a wrong size, where the size is a constant.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func binding(header []byte, place []string) []byte {
	bound := append(make([]byte, 0, 256), header...)
	for _, part := range place {
		bound = append(binary.AppendUvarint(bound, uint64(len(part))), part...)
	}
	return bound
}
