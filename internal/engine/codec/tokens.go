package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// tokens reads compact JSON, checking it in the same pass. Its methods take the
// next token off rest. Once one has failed, what is left means nothing.
type tokens struct {
	rest    []byte
	depth   int
	scanner *Scanner // may be nil
}

// skip takes the prefix, if the input goes on with it.
func (t *tokens) skip(prefix string) bool {
	if len(t.rest) < len(prefix) || string(t.rest[:len(prefix)]) != prefix {
		return false
	}
	t.rest = t.rest[len(prefix):]
	return true
}

// skipByte is skip for one byte, which needs no call to compare.
func (t *tokens) skipByte(c byte) bool {
	if len(t.rest) == 0 || t.rest[0] != c {
		return false
	}
	t.rest = t.rest[1:]
	return true
}

// nested calls read one level further down, which keeps the stack bounded.
func (t *tokens) nested(read func() bool) bool {
	t.depth++
	ok := t.depth <= 2*MaxDepth && read()
	t.depth--
	return ok
}

// list takes an array or an object, calling item for each of its parts.
func (t *tokens) list(open, end byte, item func() bool) bool {
	if !t.skipByte(open) {
		return false
	}
	return t.skipByte(end) || t.nested(func() bool {
		for item() {
			if !t.skipByte(',') {
				return t.skipByte(end)
			}
		}
		return false
	})
}

// value takes any value.
func (t *tokens) value() (data []byte, ok bool) {
	data = t.rest
	ok = t.skipValue()
	size := len(data) - len(t.rest)
	return data[:size:size], ok
}

func (t *tokens) skipValue() bool {
	if len(t.rest) == 0 {
		return false
	}
	switch t.rest[0] {
	case '"':
		return t.quoted() != nil
	case '[':
		return t.list('[', ']', t.skipValue)
	case '{':
		return t.list('{', '}', func() bool { return t.quoted() != nil && t.skipByte(':') && t.skipValue() })
	default:
		return t.skip("null") || t.skip("true") || t.skip("false") || t.number() != nil
	}
}

// number takes a number, or returns nil.
func (t *tokens) number() []byte {
	start := t.rest
	t.skipByte('-')
	ok := t.skipByte('0') || t.digits()
	if ok && t.skipByte('.') {
		ok = t.digits()
	}
	if ok && (t.skipByte('e') || t.skipByte('E')) {
		_ = t.skipByte('+') || t.skipByte('-')
		ok = t.digits()
	}
	if !ok {
		return nil
	}
	return start[:len(start)-len(t.rest)]
}

func (t *tokens) digits() bool {
	n := 0
	for n < len(t.rest) && '0' <= t.rest[n] && t.rest[n] <= '9' {
		n++
	}
	t.rest = t.rest[n:]
	return n > 0
}

// The letters that may follow a backslash, apart from u, and what each stands for.
const (
	escapes   = `"\/bfnrt`
	unescaped = "\"\\/\b\f\n\r\t"
)

// quoted takes a string and returns it with its quotes, or returns nil.
func (t *tokens) quoted() []byte {
	quoted, _ := t.quotedText()
	return quoted
}

// quotedText is quoted, and also reports whether the string is ASCII with no escapes.
func (t *tokens) quotedText() (quoted []byte, plain bool) {
	data := t.rest
	if len(data) == 0 || data[0] != '"' {
		return nil, false
	}
	for i := 1; ; {
		n, ascii := literalBytes(data[i:])
		plain, i = ascii && i == 1, i+n
		switch rest := data[i:]; {
		case len(rest) > 0 && rest[0] == '"':
			t.rest = rest[1:]
			return data[:i+1], plain
		case len(rest) < 2 || rest[0] != '\\':
			return nil, false
		case strings.IndexByte(escapes, rest[1]) >= 0:
			i += len(`\n`)
		case codeUnit(rest) >= 0:
			i += len(`\u0000`)
		default:
			return nil, false
		}
	}
}

// literalBytes counts the bytes before the first quote, backslash or control character,
// and reports whether they are all ASCII. Most of a thread is text, so it looks at eight
// bytes at a time.
func literalBytes(data []byte) (n int, ascii bool) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	var all uint64
	for rest := data; len(rest) >= 8; rest, n = rest[8:], n+8 {
		// Subtracting c from each byte sets the high bit of the first that was below c.
		w := binary.LittleEndian.Uint64(rest)
		if stops := ((w - ones*' ') | ((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones)) &^ w & highs; stops != 0 {
			before := stops&-stops - 1
			return n + bits.TrailingZeros64(stops)/8, (all|w&before)&highs == 0
		}
		all |= w
	}
	for ; n < len(data) && data[n] >= ' ' && data[n] != '"' && data[n] != '\\'; n++ {
		all |= uint64(data[n])
	}
	return n, all&highs == 0
}

// codeUnit returns the value of the \u escape that data begins with, or -1.
func codeUnit(data []byte) rune {
	if len(data) < len(`\u0000`) || data[1] != 'u' {
		return -1
	}
	n, err := strconv.ParseUint(string(data[2:6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(n)
}

// text takes a string and decodes it.
func (t *tokens) text() (string, bool) {
	quoted, plain := t.quotedText()
	if quoted == nil {
		return "", false
	}
	inside := quoted[1 : len(quoted)-1]
	if plain {
		return t.scanner.share(inside), true
	}
	if text, ok := unescape(inside); ok {
		return text, true
	}
	var text string
	err := json.Unmarshal(quoted, &text)
	return text, err == nil
}

// unescape decodes the inside of a well-formed string. It leaves invalid UTF-8
// and surrogates, which Go's encoder never writes, to encoding/json.
func unescape(data []byte) (string, bool) {
	if !utf8.Valid(data) {
		return "", false
	}
	var text strings.Builder
	text.Grow(len(data))
	for {
		i := bytes.IndexByte(data, '\\')
		if i < 0 {
			text.Write(data)
			return text.String(), true
		}
		text.Write(data[:i])
		data = data[i:]
		switch r := codeUnit(data); {
		case r < 0:
			text.WriteByte(unescaped[strings.IndexByte(escapes, data[1])])
			data = data[len(`\n`):]
		case utf16.IsSurrogate(r):
			return "", false
		default:
			text.WriteRune(r)
			data = data[len(`\u0000`):]
		}
	}
}
