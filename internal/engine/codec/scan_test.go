package codec

import (
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

type embedded struct {
	Inner int8 `json:"inner"`
}

type everything struct {
	embedded
	Text    string                 `json:"text"`
	Flag    bool                   `json:"flag"`
	Count   uint16                 `json:"count"`
	Ratio   float32                `json:"ratio"`
	Number  json.Number            `json:"number"`
	Raw     json.RawMessage        `json:"raw"`
	Maybe   *json.RawMessage       `json:"maybe"`
	Bytes   []byte                 `json:"bytes"`
	When    time.Time              `json:"when"`
	Address netip.Addr             `json:"address"`
	Any     any                    `json:"any"`
	Pair    [2]int                 `json:"pair"`
	List    []everything           `json:"list"`
	ByName  map[string]*everything `json:"by_name"`
	ByCount map[int]string         `json:"by_count"`
	Quoted  struct {
		N int `json:"n,string"`
	} `json:"quoted"`
	Skipped  int `json:"-"`
	Untagged []string
}

var scannable = []string{
	`{}`, `null`,
	`{"inner":-128,"text":"a long run of plain text, é\"\\\/\b\f\n\r\t\u00e9\u0000 and more","flag":true,"count":65535,"ratio":-1.5e+3}`,
	`{"Untagged":["\ud83d\ude00","\ud83d","` + "\xff" + `",""],"flag":false,"number":1e400,"bytes":"AQI=","pair":[1,2],"quoted":{"n":"7"}}`,
	`{"raw":{"a":[1,-0.5E-2,null,true,false,"}\""],"b":{}},"maybe":[],"any":{"n":9007199254740993},"by_count":{"1":"one"}}`,
	`{"when":"2026-01-02T03:04:05Z","address":"127.0.0.1","list":[{"list":[]},null,{"text":null}],"by_name":{"a":{"inner":1},"b":null,"a":{}}}`,
	`{"raw":null,"maybe":null,"when":null,"address":null,"any":null,"list":null,"by_name":null,"number":null,"inner":null}`,
}

// scansLikeJSON fails if Scan takes data and gives anything else than encoding/json.
func scansLikeJSON(t *testing.T, data []byte) (scanned bool) {
	t.Helper()
	var got, want everything
	if scanned = Scan(data, &got); scanned {
		if err := decode(data, &want, false); err != nil {
			t.Fatalf("%q was scanned, but does not decode: %v", data, err)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%q\nscans as %+v\nwant     %+v", data, got, want)
	}
	return scanned
}

func TestScanTakesStoredValues(t *testing.T) {
	for _, data := range scannable {
		if !scansLikeJSON(t, []byte(data)) {
			t.Errorf("%s was not scanned", data)
		}
	}
}

func TestScanLeavesTheUnusualToEncodingJSON(t *testing.T) {
	for _, data := range []string{
		``, `{} `, `{}{}`, `{"TEXT":"a"}`, `{"other":1}`, `{"Skipped":1}`, `{"list":[{"inner":1}],"list":[{"flag":true}]}`,
		`{"inner":128}`, `{"inner":01}`, `{"inner":1.0}`, `{"count":-1}`, `{"ratio":1e39}`, `{"text":1}`, `{"when":"soon"}`,
		`{"raw":[1,]}`, `{"raw":1.}`, `{"raw":"\x"}`, `{"raw":"\u12g4"}`, "{\"raw\":\"12345678\n12345678\"}", `{"raw":"`,
		`{"raw":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + `}`,
	} {
		if scansLikeJSON(t, []byte(data)) {
			t.Errorf("%.80s was scanned", data)
		}
	}
	if kept := (embedded{1}); Unmarshal([]byte(`{"other":1}`), &kept) != nil || kept.Inner != 1 {
		t.Error("a value that was not zero was overwritten")
	}
}

func TestScanAgreesWithEncodingJSONOnDamagedData(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	const damage = "\"\\{}[],:-+.0e1nu \x1f\x80"
	for range 20_000 {
		data := []byte(scannable[r.IntN(len(scannable))])
		at := r.IntN(len(data))
		scansLikeJSON(t, slices.Replace(data, at, at+r.IntN(2), []byte{damage[r.IntN(len(damage))]}[:r.IntN(2)]...))
	}
}

func FuzzScan(f *testing.F) {
	for _, data := range scannable {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) { scansLikeJSON(t, data) })
}
