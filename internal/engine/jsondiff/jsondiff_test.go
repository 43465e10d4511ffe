package jsondiff_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/engine/jsondiff"
)

func TestObjects(t *testing.T) {
	for _, test := range [][3]string{
		{`{"a":{"x":1,"y":"\u003c"}}`, `{"a":{"y":"<","x":1}}`, ``},
		{`{"a":1,"b":null}`, `{"b":false,"c":2}`, `[a] 1>; [b] null>false; [c] >2`},
		{`{"n":9007199254740992}`, `{"n":9007199254740993}`, `[n] 9007199254740992>9007199254740993`},
		{`{"l":[1,1]}`, `{"l":[1,1,1]}`, `[l 2] >1`},
		{`{"l":[1,2,3,4]}`, `{"l":[1,3,4]}`, `[l 1] 2>`},
		{`{"l":[{"t":"a"}]}`, `{"l":[{"t":"b"}]}`, `[l 0 t] "a">"b"`},
	} {
		var before, after map[string]json.RawMessage
		if json.Unmarshal([]byte(test[0]), &before) != nil || json.Unmarshal([]byte(test[1]), &after) != nil {
			t.Fatal("bad test", test)
		}
		var got []string
		for _, c := range jsondiff.Objects(before, after) {
			got = append(got, fmt.Sprintf("%s %s>%s", c.Path, c.Before, c.After))
		}
		if got := strings.Join(got, "; "); got != test[2] {
			t.Errorf("%s to %s: got %s, want %s", test[0], test[1], got, test[2])
		}
	}
}
