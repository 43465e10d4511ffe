package term

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/test/testenv"
)

var awkward = []string{
	"plain", "", "two words", "it's", "$(id) `id` !! *", "-x", "~", "=ls", "a\nb\tc\r", "\x1b[2J\x1b]0;title\a", "\u009b31m",
	"pay \u202egpj.exe", `back\slash` + "\x01" + "7", "日本語 👩‍👩‍👧",
}

func FuzzWriter(f *testing.F) {
	for _, text := range append(awkward, "cut \xe2\x82 short\x9b") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var whole, split, encoded strings.Builder
		NewWriter(&whole).Printf("%s\n", text)
		byByte := NewWriter(&split)
		for _, b := range []byte(text + "\n") {
			byByte.Printf("%s", []byte{b})
		}
		if whole.String() != split.String() {
			t.Errorf("written whole: %q; by the byte: %q", &whole, &split)
		}
		shown := strings.NewReplacer("\n", "", "\t", "").Replace(whole.String())
		if strings.ContainsFunc(shown+Line(text), obeyed) || !utf8.ValidString(shown) {
			t.Errorf("%q shows as %q, or on one line as %q", text, shown, Line(text))
		}
		var back string
		if err := json.NewEncoder(NewWriter(&encoded)).Encode(text); err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal([]byte(encoded.String()), &back); err != nil || back != text && utf8.ValidString(text) {
			t.Errorf("the JSON of %q came back as %q, %v", text, back, err)
		}
	})
}

func TestShellReadsQuotedTextBack(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		testenv.Missing(t, "bash")
	}
	for _, text := range awkward {
		out, err := exec.CommandContext(t.Context(), "bash", "-c", "printf '[%s]' "+Quote(text)).Output()
		if want := "[" + text + "]"; err != nil || string(out) != want || strings.ContainsFunc(Quote(text), obeyed) {
			t.Errorf("%s is read as %q, %v; want %q", Quote(text), out, err, want)
		}
	}
}

func TestTableLinesUpWideAndHostileText(t *testing.T) {
	var out strings.Builder
	NewWriter(&out).Table([][]string{{"ID", "NOTE"}, {"日本語", "a\nb"}, {"\x1b[m", ""}})
	if want := "ID        NOTE\n日本語    a\\nb\n\\u001b[m\n"; out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestCut(t *testing.T) {
	for line, want := range map[string]string{"abcd": "abcd", "abcde": "abc…", "日本語": "日…", "": ""} {
		if got := Cut(line, 4); got != want {
			t.Errorf("Cut(%q, 4) = %q, want %q", line, got, want)
		}
	}
}
