package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
)

type table struct {
	// name marks the table's place in the manual.
	name, title string
	header      []string
	rows        [][]string
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) markdown() string {
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	var text strings.Builder
	text.WriteString(line(t.header) + strings.Repeat("|---", len(t.header)) + "|\n")
	for _, row := range t.rows {
		text.WriteString(line(row))
	}
	return text.String()
}

func show(out io.Writer, tables []table, markdown bool) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, t := range tables {
		if markdown {
			fmt.Fprintf(w, "## %s\n\n%s\n", t.title, t.markdown())
			continue
		}
		fmt.Fprintf(w, "%s\n%s\n", strings.ToUpper(t.title), strings.Join(t.header, "\t"))
		for _, row := range t.rows {
			fmt.Fprintln(w, strings.Join(row, "\t"))
		}
		fmt.Fprintln(w)
	}
	return w.Flush()
}

// refresh prints the tables, and puts each in its place in a Markdown file.
func refresh(path string, tables []table) error {
	if err := show(os.Stdout, tables, false); err != nil {
		return err
	}
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text, err := replaceTables(string(page), tables)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

func replaceTables(page string, tables []table) (string, error) {
	const end = "<!-- end -->"
	for _, t := range tables {
		begin := "<!-- bench: " + t.name + " -->\n"
		before, rest, _ := strings.Cut(page, begin)
		old, after, found := strings.Cut(rest, end)
		if !found || strings.Contains(old, "<!--") {
			return "", fmt.Errorf("there is no %q followed by %q", begin, end)
		}
		page = before + begin + t.markdown() + "\n" + end + after
	}
	return page, nil
}
