package schema_test

import (
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/engine/schema"
)

// sentences returns the faults in an error, each after its path.
func sentences(err error) (all []string) {
	if misfit, ok := errors.AsType[*schema.Error](err); ok {
		for _, fault := range misfit.Faults {
			all = append(all, strings.TrimSpace(strings.Join(fault.Path, ".")+" "+fault.Message))
		}
	}
	return all
}

func TestFaultsNameEachFieldInPlainWords(t *testing.T) {
	for _, test := range []struct {
		schema, value string
		want          []string
	}{
		{`{"maximum":50}`, `500`, []string{"must be at most 50"}},
		{`{"exclusiveMinimum":0.25}`, `0.25`, []string{"must be more than 0.25"}},
		{`{"type":["integer","null"]}`, `"x"`, []string{"must be a whole number or blank"}},
		{`{"enum":["a",1]}`, `2`, []string{`must be one of ["a",1]`}},
		{
			`{"properties":{"a":{"minLength":1},"b":{"maxItems":2}},"required":["c"],"additionalProperties":false}`,
			`{"a":"","b":[1,2,3],"d":0}`,
			[]string{"c is required", "d is not allowed here", "a must have at least 1 character", "b must have at most 2 items"},
		},
		{
			`{"items":{"anyOf":[{"$ref":"#/$defs/row"},{"type":"null"}]},"$defs":{"row":{"properties":{"n":{"minimum":1}}}}}`,
			`[null,{"n":1},{"n":0}]`, []string{"2.n must be at least 1"},
		},
		{
			`{"properties":{"args":{"$id":"https://example.com/args","$ref":"#/$defs/n","$defs":{"n":{"multipleOf":5}}}}}`,
			`{"args":7}`, []string{"args must be a multiple of 5"},
		},
		{`{"oneOf":[{"type":"string"},{"type":"integer"}]}`, `true`, nil},
		{`{"$ref":"#"}`, `1`, nil},
	} {
		err := schema.Validate([]byte(test.schema), []byte(test.value))
		if got := sentences(err); err == nil || !slices.Equal(got, test.want) {
			t.Errorf("%s against %s: %q, %v; want %q", test.value, test.schema, got, err, test.want)
		}
	}
}

func TestErrorsSpellNumbersAsPeopleDo(t *testing.T) {
	for value, want := range map[string]string{
		`{"n":500}`:  "at .n: 500 is greater than 50 (maximum)",
		`{"n":-0.1}`: "at .n: -0.1 is less than 0.5 (minimum)",
	} {
		err := schema.Validate([]byte(`{"properties":{"n":{"minimum":0.5,"maximum":50}}}`), []byte(value))
		if fmt.Sprint(err) != want {
			t.Errorf("%s: %v, want %s", value, err, want)
		}
	}
}

func TestALargeWrongValueGetsAShortRefusal(t *testing.T) {
	value := []byte("[" + strings.Repeat(`"x",`, 5000) + `"x"]`)
	rules := []byte(`{"items":{"maxLength":0,"format":"date"}}`)
	for _, err := range []error{schema.Validate(rules, value), schema.CheckFormats(rules, value)} {
		if got := len(sentences(err)); got != 20 {
			t.Errorf("%d faults, want 20", got)
		}
	}
}

func TestFormatsAreCheckedOnlyOnRequest(t *testing.T) {
	for format, texts := range map[string][]string{ // the first is good
		"date":      {"2028-02-29", "2027-02-31", "31/02/2027", ""},
		"time":      {"09:30:00.5+01:00", "09:30", "25:00:00Z"},
		"date-time": {"2030-01-01t09:30:00z", "2030-01-01", "2030-01-01T09:30:00"},
		"email":     {"ø+tag@example.com", "ann", "ann@", "a b@example.com", "ann@example..com"},
		"uri":       {"mailto:ann@example.com", "example.com", "https://example.com/a b"},
		"uuid":      {"123E4567-e89b-12d3-a456-426614174000", "123e4567"},
		"ipv4":      {"192.0.2.1", "::1", "192.0.2"},
		"ipv6":      {"::1", "192.0.2.1"},
		"unheard":   {"anything"},
	} {
		rules := fmt.Appendf(nil, `{"properties":{"v":{"format":%q}}}`, format)
		for i, text := range texts {
			value := fmt.Appendf(nil, `{"v":%q}`, text)
			if err := schema.Validate(rules, value); err != nil {
				t.Errorf("Validate refused %q as %s: %v", text, format, err)
			}
			if got := sentences(schema.CheckFormats(rules, value)); len(got) != min(i, 1) {
				t.Errorf("%q as %s: %q", text, format, got)
			}
		}
	}
}

func TestBoundedRefusesOnlyTheIntegersThatDoNotFit(t *testing.T) {
	type numbers struct {
		Signed   *int64            `json:"signed,omitempty"`
		Unsigned map[string]uint64 `json:"unsigned,omitempty"`
		Big      *big.Int          `json:"big,omitempty"`
	}
	bounded := schema.Bounded(reflect.TypeFor[numbers]())
	for value, want := range map[string]string{
		`{"signed":9223372036854775807,"unsigned":{"a":18446744073709551615}}`: "",
		`{"signed":-9223372036854775808,"big":123456789012345678901234567890}`: "",
		`{"signed":null}`:                         "",
		`{"signed":9223372036854775808}`:          "[{[signed] is too large}]",
		`{"signed":-12345678901234567890}`:        "[{[signed] is too small}]",
		`{"unsigned":{"a":18446744073709551616}}`: "[{[unsigned a] is too large}]",
	} {
		var got string
		if refusal, refused := errors.AsType[*schema.Error](schema.Validate(bounded, []byte(value))); refused {
			got = fmt.Sprint(refusal.Faults)
		}
		if got != want {
			t.Errorf("%s has the faults %q, want %q", value, got, want)
		}
	}
}
