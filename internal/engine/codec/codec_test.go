package codec_test

import (
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/engine/codec"
)

// wrapped encodes itself through encoding/json, which replaces invalid bytes.
type wrapped struct{ Text string }

func (w wrapped) MarshalJSON() ([]byte, error) { return json.Marshal(w.Text) }

func FuzzTextComesBackOrIsRefused(f *testing.F) {
	for _, seed := range []string{"", "\x00\x1f\"\\\n", `\ufffd`, "\ufffd", "a\xffb", "\xed\xa0\x80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, value := range []any{text, wrapped{text}} {
			data, err := codec.Marshal(value)
			if !utf8.ValidString(text) {
				if _, typed := errors.AsType[*codec.Error](err); !typed {
					t.Fatalf("%#v was taken: %s, %v", value, data, err)
				}
				continue
			}
			var back string
			if err := errors.Join(err, codec.Unmarshal(data, &back)); err != nil || back != text {
				t.Fatalf("%#v came back as %q: %v", value, back, err)
			}
		}
	})
}

func TestACloneSharesNothing(t *testing.T) {
	type value struct {
		Big   *big.Int
		When  time.Time
		Loose map[string]any
		Rows  [1][]int
	}
	build := func() value {
		return value{big.NewInt(1), time.Unix(1, 0), map[string]any{"list": []any{1}}, [1][]int{{1}}}
	}
	original := build()
	clone := codec.Clone(original)
	if !reflect.DeepEqual(clone, original) {
		t.Fatalf("the clone is %v", clone)
	}
	clone.Big.SetInt64(2)
	clone.Loose["list"].([]any)[0], clone.Rows[0][0] = 2, 2
	if !reflect.DeepEqual(original, build()) {
		t.Errorf("the original became %v", original)
	}
}
