package journal

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/delta"
	"github.com/fermata/fermata/internal/engine/plan"
)

func samples() []Record {
	ops := []delta.Op{
		{Field: `a"é`, Kind: delta.Put, Key: "\x00\n", Value: json.RawMessage(`{"x":["}],",1e400,"\\"]}`)},
		{Field: "b", Kind: delta.Remove, Key: "k"},
	}
	tasks := []plan.Task{{Node: "plain"}, {Node: "worker", Item: json.RawMessage("null")}}
	return []Record{
		{Format: 1, Kind: KindBreak},
		{Format: 1, Kind: KindEnd, At: "0/do:x#0", Time: 1798185879866000, Took: 3, Ops: ops, Outcome: Done, Chose: tasks, Value: json.RawMessage("0")},
		{
			Format: 1, Kind: KindStep, Source: SourceInput, Merged: ops, Extra: Extra{Nonce: "n", Run: &Run{ID: "r"}},
			Position: plan.Position{Tasks: tasks, Backlog: plan.Backlog{Deferred: tasks, Arrivals: []plan.Arrival{{From: "a", To: "b"}}}},
		},
	}
}

func TestTheShortCutsAgreeWithEncodingJSON(t *testing.T) {
	for _, want := range samples() {
		data, err := want.Append(nil)
		if err != nil {
			t.Fatal(err)
		}
		var scanned, decoded Record
		if !codec.Scan(data, &scanned) || json.Unmarshal(data, &decoded) != nil || !reflect.DeepEqual(scanned, want) || !reflect.DeepEqual(decoded, want) {
			t.Errorf("%s\nscans as   %+v\ndecodes as %+v\nwant       %+v", data, scanned, decoded, want)
		}
	}
}

func FuzzScan(f *testing.F) {
	for _, record := range samples() {
		data, _ := record.Append(nil)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var scanned, decoded Record
		if !codec.Scan(data, &scanned) {
			return
		}
		if err := json.Unmarshal(data, &decoded); err != nil {
			t.Fatalf("the scanner took what is not a record: %v", err)
		}
		got, _ := scanned.Append(nil)
		want, _ := decoded.Append(nil)
		if string(got) != string(want) {
			t.Fatalf("it scans as %s, and decodes as %s", got, want)
		}
	})
}

func TestNoExtraFieldIsTakenForEmpty(t *testing.T) {
	for field := range reflect.TypeFor[Extra]().Fields() {
		var extra Extra
		sample := map[reflect.Kind]string{
			reflect.String: `"x"`, reflect.Int64: "1", reflect.Int: "1", reflect.Bool: "true",
			reflect.Slice: "[null]", reflect.Map: `{"k":null}`, reflect.Pointer: "{}",
		}
		into := reflect.ValueOf(&extra).Elem().FieldByIndex(field.Index).Addr().Interface()
		if err := json.Unmarshal([]byte(sample[field.Type.Kind()]), into); err != nil {
			t.Fatal(err)
		}
		record := Record{Kind: KindEnd, Extra: extra}
		got, err := record.Append(nil)
		record.Format = int(record.format())
		if want, _ := json.Marshal(record); err != nil || string(got) != string(want) {
			t.Errorf("a record with only %s is %s, want %s (%v)", field.Name, got, want, err)
		}
	}
}
