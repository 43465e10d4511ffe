package term

import (
	"strings"

	"github.com/rivo/uniseg"
)

// leastLast is how many columns the last cell keeps, even if its row then wraps.
const leastLast = 24

// Table writes rows with their cells lined up, and one line to a row. On a
// terminal, the last cell is cut to fit.
func (w *Writer) Table(rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], uniseg.StringWidth(Line(cell)))
		}
	}
	screen := w.Width()
	var table strings.Builder
	for _, row := range rows {
		line, used := "", 0
		for i, cell := range row {
			cell = Line(cell)
			if i < len(row)-1 {
				cell += strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+2)
			} else if screen > 0 {
				cell = Cut(cell, max(screen-used, leastLast))
			}
			line, used = line+cell, used+widths[i]+2
		}
		table.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	w.Printf("%s", table.String())
}
