package fermata_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

type shelfRow struct {
	ID string `json:"id"`
}

func (r shelfRow) Key() string { return r.ID }

func TestSettingAFieldWholeLosesNothingInSilence(t *testing.T) {
	type shelf struct {
		Counts fermata.Map[int64]      `json:"counts"`
		Limits fermata.Map[*int64]     `json:"limits"`
		Rows   fermata.Keyed[shelfRow] `json:"rows"`
	}
	graph := ok(fermata.Workflow("shelf", func(context.Context, *shelf) error { return nil }))(t)
	for _, test := range []struct {
		field, value string
		refused      bool
	}{
		{"counts", `{"a":null}`, true},
		{"limits", `{"a":null}`, false},
		{"rows", `[{"id":"1"},{"id":"1"}]`, true},
		{"rows", `[{"id":"1"},{"id":"2"}]`, false},
	} {
		_, err := graph.JSON().Thread(memory.New(), "t").Run(t.Context(), func(values *fermata.Values) {
			(*values)[test.field] = json.RawMessage(`{"$set":` + test.value + `}`)
		})
		if _, refused := errors.AsType[*fermata.StateError](err); refused != test.refused {
			t.Errorf("setting %s to %s: %v", test.field, test.value, err)
		}
	}
}
