// Package term shows text that cannot be trusted on a terminal.
package term

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

// Writer spells out the characters that a terminal would obey, other than line
// feed and tab. It spells them as JSON does, so JSON keeps its meaning. It is
// safe for concurrent use.
type Writer struct {
	mu  sync.Mutex
	out io.Writer
	// partial is the start of a character that the next write will finish.
	partial []byte
	err     error
}

// NewWriter returns a writer to out.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// Write implements [io.Writer].
func (w *Writer) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	rest := append(w.partial, data...) //nolint:gocritic // what is left of it goes back below
	safe := make([]byte, 0, len(rest))
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		if rest = rest[size:]; obeyed(r) && r != '\n' && r != '\t' {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	w.partial = rest
	if w.err == nil {
		_, w.err = w.out.Write(safe)
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(data), nil
}

// Printf writes formatted text, and leaves any error for [Writer.Err].
func (w *Writer) Printf(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

// Err returns the first error of a write.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Width returns the terminal's columns, or zero if the output is no terminal.
func (w *Writer) Width() int {
	if file, ok := w.out.(descriptor); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			return width
		}
	}
	return 0
}

// Status shows a line in place of the last, on a terminal only. Empty clears it.
func (w *Writer) Status(line string) {
	if width := w.Width(); width > 1 {
		line = Cut(Line(line), width-1)
		w.mu.Lock()
		defer w.mu.Unlock()
		_, _ = fmt.Fprintf(w.out, "\r%s\r%s", strings.Repeat(" ", width-1), line) // it is only a courtesy
	}
}

type descriptor interface{ Fd() uintptr }

// Interactive reports whether a person is typing the input.
func Interactive(in io.Reader) bool {
	file, ok := in.(descriptor)
	return ok && term.IsTerminal(int(file.Fd()))
}

// obeyed includes the marks that reorder text, which can make a question read as another.
func obeyed(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Line spells out all that would make text more than one plain line.
func Line(text string) string {
	var line strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			line.WriteString(`\n`)
		case r == '\t':
			line.WriteString(`\t`)
		case obeyed(r):
			fmt.Fprintf(&line, `\u%04x`, r)
		default:
			line.WriteRune(r)
		}
	}
	return line.String()
}

// Indent starts every line after the first with a prefix, so that none can pass
// for the program's own.
func Indent(text, prefix string) string {
	return strings.NewReplacer("\r\n", "\n"+prefix, "\n", "\n"+prefix).Replace(strings.TrimRight(text, "\r\n"))
}

// Cut shortens a line to a number of columns.
func Cut(line string, width int) string {
	used, fits := 0, 0
	for letters := uniseg.NewGraphemes(line); letters.Next(); {
		if used += letters.Width(); used > width {
			return line[:fits] + "…"
		} else if used < width {
			_, fits = letters.Positions()
		}
	}
	return line
}

var plainWord = regexp.MustCompile(`^[\pL\pN_@%+:,./-][\pL\pN_@%+=:,./-]*$`)

// Quote returns text as one word of a shell's command.
func Quote(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case !strings.ContainsFunc(text, obeyed):
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	quoted := []byte("$'")
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' || b == '!' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(quoted) + "'"
}
