package typed

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

const (
	text    = `{"type":"string"}`
	boolean = `{"type":"boolean"}`
	integer = `{"type":"integer"}`
	float   = `{"type":"number"}`
	words   = `{"type":["null","array"],"items":{"type":"string"}}`
	object  = `{"type":"object","properties":{"n":{"type":"integer"}}}`
	gate    = `{"type":"object","properties":{"decisions":{"type":"array"}}}`
)

// A want that starts with "!" is part of the error.
var answerCases = []struct{ schema, text, want string }{
	{text, "no", `"no"`}, {text, "42", `"42"`}, {text, "", `""`}, {text, `"quoted"`, `"\"quoted\""`}, {text, " {x ", `" {x "`},
	{text, "null", `"null"`}, {text, "\xff", "!not UTF-8"}, {`{"type":["null","string"]}`, "null", "null"},
	{boolean, "Yes", "true"}, {boolean, " n\r", "false"}, {boolean, "FALSE", "false"}, {boolean, "0", "false"},
	{boolean, "maybe", "!not yes or no"}, {boolean, "", "!not yes or no"},
	{integer, "+007", "7"}, {integer, "-0", "0"}, {integer, "123456789012345678901234567890", "123456789012345678901234567890"},
	{integer, "1,500", "!not a whole number"}, {integer, "1.500", "!not a whole number"}, {integer, "seven", "!not a whole number"},
	{float, "-.5", "-0.5"}, {float, "00.25e-3", "0.25e-3"}, {float, "1,5", "!not a number"}, {float, "NaN", "!not a number"},
	{`{"type":"null"}`, "", "null"}, {`{"anyOf":[{"type":"integer"},{"type":"string"}]}`, "3", "3"},
	{`{"type":"string","enum":["Red","green"]}`, "RED ", `"Red"`}, {`{"enum":["1","2"]}`, "2", `"2"`},
	{`{"enum":["a","A"]}`, "A", `"A"`},
	{words, "a,b", `["a,b"]`}, {words, `["a", "b"]`, `["a","b"]`}, {words, "[draft] x", `["[draft] x"]`},
	{`{"type":"array","items":{"type":"integer"}}`, "[1,", "!not JSON"}, {`{"type":"array","items":{"type":"integer"}}`, "x", "!whole"},
	{object, `{ "n": 1 }`, `{"n":1}`}, {object, `{n:1}`, "!single quotes"}, {object, "1", "!{n?: integer}"},
	{`{}`, "42", "42"}, {`true`, "hello", `"hello"`}, {``, `{"a":`, "!not JSON"},
	{gate, "Approve", `{"decisions":[{"type":"approve"}]}`}, {gate, "y", `{"decisions":[{"type":"approve"}]}`},
	{gate, "no", `{"decisions":[{"type":"reject"}]}`}, {gate, "reject: not today", `{"decisions":[{"type":"reject","message":"not today"}]}`},
	{gate, `edit: {"n": 2}`, `{"decisions":[{"type":"edit","edited_action":{"args":{"n":2}}}]}`},
	{gate, "yes, but not today", "!not approve"}, {gate, "", "!not approve"}, {gate, "nope", "!not approve"},
}

func asking(schema string) wire.Question {
	return wire.Question{Question: []byte(`{"action_requests":[{"name":"ship","args":{}}]}`), Schema: []byte(schema)}
}

func check(t *testing.T, what any, got []byte, err error, want string) {
	t.Helper()
	if problem, fails := strings.CutPrefix(want, "!"); fails != (err != nil) || fails && !strings.Contains(err.Error(), problem) || !fails && string(got) != want {
		t.Errorf("%q: got %s, %v; want %s", what, got, err, want)
	}
}

func TestAnswer(t *testing.T) {
	for _, c := range answerCases {
		got, err := Answer(asking(c.schema), c.text)
		check(t, []string{c.schema, c.text}, got, err, c.want)
	}
}

func TestAnswersByPrefix(t *testing.T) {
	open := []wire.Question{{ID: "abcdef01", Schema: []byte(boolean)}, {ID: "abcdef02", Schema: []byte(text)}}
	for word, want := range map[string]string{
		"ABCDEF01=no abcdef02=a=b": `{"abcdef01":false,"abcdef02":"a=b"}`, `abcdef02:="x"`: `{"abcdef02":"x"}`,
		"abcdef0=no": "!more digits", "a=no": "!too short", "no": "!ID=ANSWER", "abcdef01=y abcdef01=n": "!twice",
	} {
		got, err := Answers(open, strings.Fields(word))
		check(t, word, wire.Raw(got), err, want)
	}
	if _, err := Answers(open, []string{"ffffff=no"}); !errors.Is(err, fermata.ErrNotOpen) {
		t.Errorf("an unknown ID: %v", err)
	}
}

var fields = []wire.TopologyField{
	{Name: "request", Kind: "plain", Schema: []byte(text)},
	{Name: "urgent", Kind: "plain", Schema: []byte(boolean)},
	{Name: "notes", Kind: "list", Schema: []byte(words)},
	{Name: "messages", Kind: "keyed", Schema: []byte(`{"type":"array","items":{"properties":{"role":{},"tool_calls":{}}}}`)},
}

func TestInput(t *testing.T) {
	for _, c := range []struct {
		words []string
		want  string
	}{
		{nil, `{}`},
		{[]string{"Request=2.30", "urgent=no"}, `{"request":"2.30","urgent":false}`},
		{[]string{"notes=a", "notes=b"}, `{"notes":["a","b"]}`},
		{[]string{`notes:={"$set":[]}`}, `{"notes":{"$set":[]}}`},
		{[]string{`notes={"$set":["a"]}`}, `{"notes":{"$set":["a"]}}`},
		{[]string{` {"urgent": true}`, "ship", "it"}, `{"messages":["ship it"],"urgent":true}`},
		{[]string{"is x = 1 or x=2?"}, `{"messages":["is x = 1 or x=2?"]}`},
		{[]string{"messages=42"}, `{"messages":["42"]}`},
		{[]string{`messages={"role":"system","text":"x"}`}, `{"messages":{"role":"system","text":"x"}}`},
		{[]string{"requets=x"}, "!request, urgent, notes, messages"},
		{[]string{"request=a", "request=b"}, "!twice"},
		{[]string{"urgent=soon"}, "!field urgent"},
		{[]string{"{request:x}"}, "!single quotes"},
		{[]string{"messages=\xff"}, "!not UTF-8"},
	} {
		got, err := Input(fields, c.words)
		check(t, c.words, wire.Raw(got), err, c.want)
	}
	_, err := Input(fields[:2], []string{"hello"})
	check(t, "text with no conversation", nil, err, "!say which field")
}

func TestReadTakesWindowsFiles(t *testing.T) {
	for _, file := range []string{"{}", "\ufeff{}", "\xff\xfe{\x00}\x00"} {
		got, err := Read(strings.NewReader(file))
		check(t, file, []byte(got), err, "{}")
	}
}

func FuzzWhatIsReadIsJSON(f *testing.F) {
	for _, c := range answerCases {
		f.Add(c.schema, c.text)
	}
	f.Fuzz(func(t *testing.T, schema, text string) {
		Expected(asking(schema))
		if answer, err := Answer(asking(schema), text); err == nil && !json.Valid(answer) {
			t.Errorf("the answer is %s", answer)
		}
		values, _ := Input(append(fields[:4:4], wire.TopologyField{Name: "x", Schema: []byte(schema)}), []string{text, "x=" + text})
		if _, err := json.Marshal(values); err != nil {
			t.Error(err)
		}
	})
}
