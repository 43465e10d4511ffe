package seal_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/seal"
	"github.com/fermata/fermata/store"
)

func secret(fill byte) string {
	return base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, 32))
}

func parse(t testing.TB, text string) *seal.Keyring {
	t.Helper()
	keys, err := seal.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestKeysAreReadAsPeopleWriteThem(t *testing.T) {
	sealed := parse(t, "k-1:"+secret(0xfb)).Seal([]byte("text"), "here")
	urlSafe := base64.RawURLEncoding.EncodeToString(bytes.Repeat([]byte{0xfb}, 32))
	for _, text := range []string{"\ufeff k-1 : " + secret(0xfb) + "\r\n", "new:" + secret(1) + ",\n k-1:" + urlSafe + ","} {
		if plain, err := parse(t, text).Open(sealed, "here"); string(plain) != "text" {
			t.Errorf("%q opens it as %q, %v", text, plain, err)
		}
	}
	if parse(t, " \n") != nil {
		t.Error("blank text holds keys")
	}
}

func TestBadKeysAreRefusedAndNotRepeated(t *testing.T) {
	good := secret(7)
	for _, text := range []string{good, ":" + good, good + ":a", "a:" + good[4:], "a:!" + good[1:], "a b:" + good, "a:" + good + ",a:" + good, "a:" + good + ",,b:" + good, ","} {
		if _, err := seal.Parse(text); !errors.Is(err, store.ErrInvalid) || strings.Contains(err.Error(), good[8:16]) {
			t.Errorf("%q: got %v, want ErrInvalid without the secret", text, err)
		}
	}
}

func TestAValueOpensOnlyInItsPlaceWithItsKey(t *testing.T) {
	keys := parse(t, "a:"+secret(1))
	sealed := keys.Seal([]byte("private"), "ab", "c")
	if bytes.Contains(sealed, []byte("private")) || bytes.Equal(sealed, keys.Seal([]byte("private"), "ab", "c")) {
		t.Errorf("the sealed value gives itself away: %q", sealed)
	}
	if _, err := keys.Open(sealed, "a", "bc"); !errors.Is(err, store.ErrCorrupt) {
		t.Errorf("in another place: got %v, want ErrCorrupt", err)
	}
	for _, text := range []string{"", "b:" + secret(1), "a:" + secret(2)} {
		if _, err := parse(t, text).Open(sealed, "ab", "c"); !errors.Is(err, store.ErrKey) || !strings.Contains(err.Error(), `"a"`) {
			t.Errorf("with keys %q: got %v, want ErrKey with the key's ID", text, err)
		}
	}
	for i := len(keys.Prefix()); i < len(sealed); i++ {
		flipped := bytes.Clone(sealed)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, sealed[:i]} {
			if _, err := keys.Open(damaged, "ab", "c"); !errors.Is(err, store.ErrCorrupt) {
				t.Errorf("damaged at byte %d: got %v, want ErrCorrupt", i, err)
			}
		}
	}
}

// This value was sealed when the format was made, and must always open.
func TestFormatStaysReadable(t *testing.T) {
	sealed, _ := base64.StdEncoding.DecodeString("/3NlYWwBAWHyn96+4MkdJEHnj24YTH+R6Goyp536tYVtqghjYK3ulbF5LVwV6kH88VGFgY199Hb9GyTO")
	if plain, err := parse(t, "a:"+secret(1)).Open(sealed, "chunk", "t", "1"); string(plain) != "kept" {
		t.Errorf("got %q, %v", plain, err)
	}
}

func FuzzAnyBytesComeBack(f *testing.F) {
	keys := parse(f, "a:"+secret(1))
	f.Add([]byte("plain"))
	f.Add(keys.Seal([]byte("sealed")))
	f.Add(keys.Prefix()[:6])
	f.Fuzz(func(t *testing.T, value []byte) {
		_, _ = keys.Open(value)
		_, _ = seal.Parse(string(value))
		for _, writer := range []*seal.Keyring{nil, keys} {
			if got, err := keys.Open(writer.Seal(value, "here"), "here"); err != nil || !bytes.Equal(got, value) {
				t.Errorf("%q came back as %q, %v", value, got, err)
			}
		}
	})
}
