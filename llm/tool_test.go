package llm_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
)

func TestCheckRefusesARepeatedKey(t *testing.T) {
	tool := llm.NewTool("t", "", func(context.Context, struct {
		O []map[string]any `json:"o"`
	}) (string, error) {
		return "", nil
	})
	for args, repeated := range map[string]bool{
		`{"o":[{"x":9999}],"o":[]}`:                     true,
		`{"o":[{"a":{},"x":1,"\u0078":2}]}`:             true,
		`{"o":[{"x":"x","X":["x","x"]},{"x":{"x":1}}]}`: false,
	} {
		if err := tool.Check(llm.ToolCall{Args: args}); (err != nil) != repeated || repeated && !strings.Contains(err.Error(), "twice") {
			t.Errorf("%s: got %v", args, err)
		}
	}
}

// code is an array that is text in JSON, as a UUID is.
type code [4]byte

func (c *code) UnmarshalText(text []byte) error {
	copy(c[:], text)
	return nil
}

type upload struct {
	done chan struct{} //nolint:unused // inference has to get past it

	Code  code             `json:"code"`
	Hosts []netip.Addr     `json:"hosts"`
	Raw   json.RawMessage  `json:"raw"`
	Maybe *json.RawMessage `json:"maybe"`
	Data  []byte           `json:"data"`
	At    time.Time        `json:"at"`
}

// UnmarshalJSON must not cost a tool the schema of its fields.
func (u *upload) UnmarshalJSON(data []byte) error {
	type plain upload
	return json.Unmarshal(data, (*plain)(u))
}

func (u upload) String() string {
	return fmt.Sprintf("%s %v %s %s %s %d", u.Code[:], u.Hosts, u.Raw, *u.Maybe, u.Data, u.At.Year())
}

func TestTypesThatDecodeThemselves(t *testing.T) {
	const args = `{"code":"abcd","hosts":["192.0.2.1"],"raw":{"a":1},"maybe":[2],"data":"aGk=","at":"2020-01-02T03:04:05Z"}`
	const want = `abcd [192.0.2.1] {"a":1} [2] hi 2020`
	tool := llm.NewTool("t", "", func(_ context.Context, u upload) (string, error) { return u.String(), nil })
	if err := tool.Validate(); err != nil {
		t.Fatal(err)
	}
	if err := tool.Check(llm.ToolCall{Args: args}); err != nil {
		t.Error(err)
	}
	if tool.Check(llm.ToolCall{Args: strings.Replace(args, `"abcd"`, "7", 1)}) == nil {
		t.Error("a number passed for text")
	}
	if got, err := tool.Run(t.Context(), llm.ToolCall{Args: args}); err != nil || got.Text != want {
		t.Errorf("the tool gave %q, %v", got.Text, err)
	}
	nested := llm.NewTool("t", "", func(context.Context, struct{ Inner upload }) (string, error) { return "", nil })
	if nested.Schema.Properties["Inner"].Properties["code"] == nil {
		t.Error("a nested struct that decodes itself has lost its fields")
	}
	got, _, err := llm.Extract[upload](t.Context(), llmtest.Script(llm.Assistant(args)), llm.Request{})
	if err != nil || got.String() != want {
		t.Errorf("Extract gave %v", err)
	}
}

func TestACopyOfAToolIsCheckedByItsOwnSchema(t *testing.T) {
	type args struct {
		N int `json:"n"`
	}
	loose := llm.NewTool("count", "", func(_ context.Context, in args) (int, error) { return in.N, nil })
	strict := loose
	strict.Schema = loose.Schema.CloneSchemas()
	strict.Schema.Properties["n"].Maximum = new(1.0)
	for range 2 {
		call := llm.ToolCall{Args: `{"n":2}`}
		if lenient, firm := loose.Check(call), strict.Check(call); lenient != nil || firm == nil {
			t.Errorf("the original says %v, and the copy with a maximum says %v", lenient, firm)
		}
	}
}
