package rekey

import (
	"cmp"
	"fmt"
	"strings"
)

// column is a column of sealed values. Its places must be those that the column's owner
// seals with: a label, and then some of the row as text.
type column struct {
	// what names the values for people.
	what, table, name string
	label             string
	place             []string
	// cursor is the columns of a unique index, and start comes before any of their values.
	cursor []string
	start  []any

	// These have defaults. A row is read from from as value, and found again by match. In
	// match and set, $1 and on are its cursor, and {sealed} is its new value.
	from, value, match, set string
}

var (
	text          = []any{""}
	twoTexts      = []any{"", ""}
	textAndNumber = []any{"", int64(-1)}
)

// columns returns those of the store and of a server.
func columns(postgres bool) []column {
	item := column{
		what: "memory items", table: "fermata_items", label: "item", place: []string{"path", "key"}, cursor: []string{"path", "key"}, start: twoTexts,
		value: "coalesce(sealed, CAST(value AS BLOB))", set: "value = '', sealed = {sealed}",
	}
	ofThreads := sqliteThreadColumns()
	if postgres {
		item.value, ofThreads = "coalesce(sealed, convert_to(value, 'UTF8'))", postgresThreadColumns()
	}
	// plain is for a table whose values are bound to their row's key.
	plain := func(what, table, name, label string, start []any, key ...string) column {
		return column{what: what, table: table, name: name, label: label, place: key, cursor: key, start: start}
	}
	return append(ofThreads,
		plain("summaries", "fermata_threads", "interrupts", "interrupts", text, "id"),
		item,
		plain("run requests", "fermata_runs", "request", "run request", text, "id"),
		plain("run outcomes", "fermata_runs", "progress", "run progress", text, "id"),
		plain("run events", "fermata_run_events", "data", "run events", textAndNumber, "run", "last_id"),
		plain("server records", "fermata_server_records", "data", "record", twoTexts, "kind", "id"),
		plain("older run events", "fermata_server_events", "data", "old event", textAndNumber, "run", "id"),
	)
}

func sqliteThreadColumns() []column {
	under := func(what, table, name, label, key string, start any) column {
		return column{
			what: what, table: table, name: name, label: label, place: []string{"t.id", "c." + key},
			cursor: []string{"c.thread", "c." + key}, start: []any{int64(-1), start},
			from: table + " c CROSS JOIN fermata_threads t ON t.key = c.thread", match: "thread = $1 AND " + key + " = $2",
		}
	}
	return []column{
		under("journals", "fermata_chunks", "data", "chunk", "last_seq", int64(-1)),
		under("mail", "fermata_mail", "data", "mail", "seq", int64(-1)),
		under("questions", "fermata_waits", "question", "question", "id", ""),
	}
}

func postgresThreadColumns() []column {
	return []column{
		{
			what: "journals", table: "fermata_chunks", name: "data", label: "chunk", place: []string{"id", "last_seq"},
			cursor: []string{"id", "last_seq"}, start: textAndNumber,
			// No index leads from a chunk to its thread, so this goes the other way.
			from: fmt.Sprintf(`fermata_threads t, LATERAL (
				SELECT last_seq, data FROM fermata_chunks
				WHERE thread = t.key AND last_seq > CASE WHEN t.id = $1 THEN $2::bigint ELSE 0 END ORDER BY last_seq LIMIT %d
			) c`, pageRows),
			match: "thread = (SELECT key FROM fermata_threads WHERE id = $1) AND last_seq = $2",
		},
		{what: "mail", table: "fermata_mail", name: "data", label: "mail", place: []string{"thread", "seq"}, cursor: []string{"ref"}, start: text},
		{what: "questions", table: "fermata_waits", name: "question", label: "question", place: []string{"thread", "id"}, cursor: []string{"ref"}, start: text},
	}
}

// page selects the rows after a cursor: each one's cursor, its place, and its value unless
// that begins with the parameter that follows the cursor.
func (c column) page() string {
	place := make([]string, len(c.place))
	for i, part := range c.place {
		place[i] = fmt.Sprintf("CAST(%s AS text) AS place%d", part, i)
	}
	cursor, value, n := strings.Join(c.cursor, ", "), cmp.Or(c.value, c.name), len(c.cursor)
	return fmt.Sprintf("SELECT %[1]s, %[2]s, CASE WHEN substr(%[3]s, 1, $%[5]d) <> $%[4]d THEN %[3]s END FROM %[6]s WHERE %[7]s >= $1 AND (%[1]s) > (%[8]s) ORDER BY %[1]s LIMIT %[9]d",
		cursor, strings.Join(place, ", "), value, n+1, n+2, cmp.Or(c.from, c.table), c.cursor[0], parameters(n), pageRows)
}

// swap replaces a row's value if that is still as it was read. Its parameters are the
// cursor, the old value and the new.
func (c column) swap() string {
	n := len(c.cursor)
	set := strings.Replace(cmp.Or(c.set, c.name+" = {sealed}"), "{sealed}", fmt.Sprint("$", n+2), 1)
	match := cmp.Or(c.match, "("+strings.Join(c.cursor, ", ")+") = ("+parameters(n)+")")
	return fmt.Sprintf("UPDATE %s SET %s WHERE %s AND %s = $%d", c.table, set, match, cmp.Or(c.value, c.name), n+1)
}

func parameters(count int) string {
	all := make([]string, count)
	for i := range all {
		all[i] = fmt.Sprint("$", i+1)
	}
	return strings.Join(all, ", ")
}
