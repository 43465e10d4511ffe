package jsonval

import (
	"encoding/json"
	"math/big"
	"regexp"
	"testing"
)

func TestKeyIsFixed(t *testing.T) {
	value, err := Decode([]byte(`{"b": [1.50, -0, -12e3, null], "a": "\u00e9", "": true}`))
	const want = `{"0:true,"1:a"2:é,"1:b[.15e1,.e0,-.12e5,null,],}`
	if got := Key(value); got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAbsurdExponents(t *testing.T) {
	ascending := []json.Number{"-1e99999999999999999999", "-1", "0e99999999999999999999", "1e-999999999", "1e999999999", "10e99999999999999999999"}
	for i := 1; i < len(ascending); i++ {
		if order, _ := Compare(ascending[i-1], ascending[i]); order >= 0 {
			t.Errorf("%s is not below %s", ascending[i-1], ascending[i])
		}
	}
}

func FuzzNumbersAgreeWithBigRat(f *testing.F) {
	seeds := []string{"0", "-0.0", "1", "10E-1", "0.001", "1e-3", "-2.5", "-25", "100", "99.99", "9007199254740993", "9007199254740992"}
	for _, a := range seeds {
		for _, b := range seeds {
			f.Add(a, b)
		}
	}
	modest := regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?$`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if !modest.MatchString(a) || !modest.MatchString(b) {
			return
		}
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		order, _ := Compare(json.Number(a), json.Number(b))
		if same := Key(json.Number(a)) == Key(json.Number(b)); order != x.Cmp(y) || same != (order == 0) {
			t.Errorf("%s against %s: order %d, same key %v", a, b, order, same)
		}
	})
}
