package runs

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/migrate"
	"github.com/fermata/fermata/internal/seal"
)

//go:embed migrations
var migrations embed.FS

func plan(dialect string) migrate.Plan {
	return migrate.Plan{Table: "fermata_runner_migrations", Files: migrations, Glob: "migrations/" + dialect + "/*.sql"}
}

// sqlTable is what a table does alike in SQLite and in PostgreSQL.
type sqlTable struct {
	// runs, logs and probes are the names of the tables.
	runs, logs, probes string
	// elements is a subquery with the elements of a list, as the column value.
	// Its ? takes what list returns.
	elements string
	list     func([]string) any
	// in and endIn go around a subquery to say that a value is among its rows, in the
	// way that has the database look each of them up in an index.
	in, endIn string
	// outside runs statements that are in no transaction.
	outside session
	// keys must be prepared before a write.
	keys *seal.Keyring
}

// session runs statements in order, in one round trip if it can.
type session func(ctx context.Context, statements ...*statement) error

type scanner interface{ Scan(into ...any) error }

// statement is SQL text with its arguments, and what to do with each row of its result.
type statement struct {
	text strings.Builder
	args []any
	each func(scanner) error
}

func sqlOf(text string, args ...any) *statement { return new(statement).add(text, args...) }

// add appends text in which each ? stands for the next argument. The names of tables,
// which might hold a ?, are added with no arguments.
func (s *statement) add(text string, args ...any) *statement {
	for _, arg := range args {
		before, after, _ := strings.Cut(text, "?")
		s.args, text = append(s.args, arg), after
		s.text.WriteString(before + "$" + strconv.Itoa(len(s.args)))
	}
	s.text.WriteString(text)
	return s
}

func (s *statement) scanning(each func(scanner) error) *statement {
	s.each = each
	return s
}

// among adds the condition that a column has one of the values.
func (t *sqlTable) among(s *statement, column string, values []string) *statement {
	if len(values) == 1 { // which lets an index give the order too
		return s.add(column+" = ?", values[0])
	}
	return s.add(column+t.in+t.elements+t.endIn, t.list(values))
}

// inStates writes the states out, so that a planner can tell which index serves.
func inStates(states []State) string {
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = "'" + string(state) + "'"
	}
	return "state IN (" + strings.Join(names, ", ") + ")"
}

// selectRuns begins a query. Each run comes with its request if it meets the condition that withRequest adds.
func (t *sqlTable) selectRuns(withRequest func(*statement), into *[]*Run) *statement {
	s := sqlOf("SELECT " + selected + ", CASE WHEN ")
	withRequest(s)
	return s.add(" THEN request END FROM " + t.runs + " WHERE ").scanning(func(source scanner) error {
		run, err := t.scanRun(source)
		*into = append(*into, run)
		return err
	})
}

func when(condition string) func(*statement) { return func(s *statement) { s.add(condition) } }

// loading returns the statements that read what a transaction needs.
func (t *sqlTable) loading(l load, into *[]*Run) []*statement {
	named := when("false")
	if len(l.requests) > 0 {
		named = func(s *statement) { t.among(s, "id", l.requests) }
	}
	statements := []*statement{t.among(t.selectRuns(named, into).add("NOT ended AND "), "thread", l.threads)}
	if len(l.brief) > 0 {
		statements = append(statements, t.among(t.selectRuns(when("false"), into), "id", l.brief))
	}
	if len(l.whole) > 0 {
		statements = append(statements, t.among(t.selectRuns(when("true"), into), "id", l.whole))
	}
	return statements
}

func (t *sqlTable) find(ctx context.Context, query Query) ([]*Run, error) {
	return t.findIn(ctx, t.outside, query)
}

func (t *sqlTable) findIn(ctx context.Context, run session, query Query) (found []*Run, err error) {
	withRequest := strconv.FormatBool(!query.Brief)
	if query.briefUnlessEnded {
		withRequest = "ended"
	}
	s, order := t.selectRuns(when(withRequest), &found).add("true"), "created, id"
	for _, c := range []struct {
		column string
		values []string
	}{{"id", query.IDs}, {"thread", query.Threads}, {"graph", query.graphs}} {
		if c.values != nil {
			t.among(s.add(" AND "), c.column, c.values)
		}
	}
	if !query.Tasks {
		s.add(" AND graph <> ''")
	}
	if query.Owner != "" {
		s.add(" AND owner = ?", query.Owner)
	}
	if query.States != nil {
		s.add(" AND " + inStates(query.States))
	}
	switch {
	case query.gate != "":
		s.add(" AND gate <> '' AND gate = ?", string(query.gate))
	case !query.dueBy.IsZero():
		s.add(" AND ended = ? AND due <> 0 AND due <= ?", !query.onlyUnfinished(), micros(query.dueBy))
		order = "due"
	case !query.updatedBefore.IsZero():
		s.add(" AND NOT ended AND updated < ?", micros(query.updatedBefore))
		order = "updated"
	case query.onlyUnfinished():
		s.add(" AND NOT ended")
		order = "created + 0, id" // the sum keeps a planner from reading a thread's whole past for its order
	}
	if query.Newest {
		order = strings.ReplaceAll(order, ",", " DESC,") + " DESC"
	}
	// The limit is written out, since a plan made for an unknown one expects to read a tenth of the table.
	s.add(" ORDER BY "+order+" LIMIT "+strconv.Itoa(roundUp(query.Limit))+" OFFSET ?", query.Offset)
	if err := run(ctx, s); err != nil {
		return nil, err
	}
	return found[:min(len(found), cmp.Or(query.Limit, len(found)))], nil
}

// roundUp keeps the number of distinct statements, which drivers cache, small.
func roundUp(limit int) int {
	if limit == 0 {
		return math.MaxInt32
	}
	rounded := 1
	for rounded < limit {
		rounded *= 2
	}
	return rounded
}

func (t *sqlTable) latest(ctx context.Context, threads []string) (found []*Run, err error) {
	s := t.selectRuns(when("true"), &found).add(`id`+t.in+`
		SELECT (
			SELECT id FROM `+t.runs+` WHERE thread = threads.value AND started AND graph <> '' AND state <> 'hidden'
			ORDER BY created DESC LIMIT 1
		)`).add(` FROM (`+t.elements+`) threads`+t.endIn, t.list(threads))
	if err := t.outside(ctx, s); err != nil {
		return nil, err
	}
	return found, nil
}

func (t *sqlTable) tally(ctx context.Context) (tallies []tally, err error) {
	err = t.outside(ctx, sqlOf(`
		SELECT graph, owner, state, gate, count(*), min(updated) FROM `+t.runs+`
		WHERE NOT ended AND `+inStates(tallied)+` GROUP BY state, owner, graph, gate`,
	).scanning(func(source scanner) error {
		var one tally
		var stalest int64
		err := source.Scan(&one.graph, &one.owner, (*string)(&one.state), (*string)(&one.gate), &one.count, &stalest)
		one.stalest = instant(stalest)
		tallies = append(tallies, one)
		return err
	}))
	return tallies, err
}

// counting returns a statement for each gate, which fills in its usage.
func (t *sqlTable) counting(gates []gate) ([]usage, []*statement) {
	usages, statements := make([]usage, len(gates)), make([]*statement, len(gates))
	handedOut := inStates([]State{Ready, Running, Cancelling})
	for i, g := range gates {
		s := sqlOf("SELECT (SELECT count(*) FROM " + t.runs + " WHERE NOT ended AND ")
		switch kind, name, graph := g.parts(); kind {
		case keyGate:
			s.add(handedOut+" AND limit_key <> '' AND limit_key = ?", name)
		case ownerGate:
			s.add(handedOut+" AND graph <> '' AND owner = ?", name)
		default:
			s.add("state = 'ready' AND owner = ? AND graph = ?", name, graph)
		}
		s.add("), EXISTS (SELECT 1 FROM "+t.runs).add(" WHERE gate <> '' AND gate = ?)", string(g))
		statements[i] = s.scanning(func(source scanner) error { return source.Scan(&usages[i].used, &usages[i].waiting) })
	}
	return usages, statements
}

// removing returns the statements for what a transaction deletes.
func (t *sqlTable) removing(w *writes) (statements []*statement) {
	if len(w.remove) > 0 {
		statements = append(statements, t.among(sqlOf("DELETE FROM "+t.runs+" WHERE "), "id", w.remove))
	}
	if ids := slices.Concat(w.remove, w.forget); len(ids) > 0 {
		statements = append(statements, t.among(sqlOf("DELETE FROM "+t.logs+" WHERE "), "run", ids))
	}
	return statements
}

// rows returns the rows that a transaction inserts, and those that it updates.
func (t *sqlTable) rows(w *writes) (inserted, updated []row, err error) {
	all := make([]row, len(w.insert)+len(w.update))
	for i, run := range slices.Concat(w.insert, w.update) {
		if all[i], err = t.rowOf(run, i < len(w.insert)); err != nil {
			return nil, nil, err
		}
	}
	return all[:len(w.insert)], all[len(w.insert):], nil
}

// events sends each place as one text: twenty characters for the ID, and then the run.
func (t *sqlTable) events(ctx context.Context, places []place) ([][]chunk, error) {
	found, where := make([][]chunk, len(places)), map[string][]int{}
	var texts []string
	for i, at := range places {
		id := strconv.FormatInt(at.after, 10)
		text := strings.Repeat(" ", 20-len(id)) + id + at.run
		if where[text] = append(where[text], i); len(where[text]) == 1 {
			texts = append(texts, text)
		}
	}
	s := sqlOf("SELECT places.value, e.last_id, e.data FROM ("+t.elements+") places", t.list(texts)).add(`
		JOIN ` + t.logs + ` e ON e.run = substr(places.value, 21) AND e.last_id` + t.in + `
			SELECT last_id FROM ` + t.logs + `
			WHERE run = substr(places.value, 21) AND last_id > CAST(substr(places.value, 1, 20) AS bigint)
			ORDER BY last_id LIMIT ` + strconv.Itoa(chunksPerLook) + `
		` + t.endIn + ` ORDER BY e.last_id`)
	err := t.outside(ctx, s.scanning(func(source scanner) error {
		var text string
		var last int64
		var data []byte
		if err := source.Scan(&text, &last, &data); err != nil {
			return err
		}
		c, err := t.chunkFrom(text[20:], last, data)
		for _, i := range where[text] {
			found[i] = append(found[i], c)
		}
		return err
	}))
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (t *sqlTable) dropEvents(ctx context.Context, run string, before int64) error {
	return t.outside(ctx, sqlOf("DELETE FROM "+t.logs).add(" WHERE run = ? AND last_id < ?", run, before))
}

func (t *sqlTable) marks(ctx context.Context, runs, threads []string) (map[string]mark, error) {
	marks := make(map[string]mark, len(runs)+len(threads))
	marking := func(topic string, ids []string, first, second string) *statement {
		s := sqlOf("SELECT ids.value, coalesce(("+first+"), 0), coalesce(("+second+"), -1)").add(" FROM ("+t.elements+") ids", t.list(ids))
		return s.scanning(func(source scanner) error {
			var id string
			var m mark
			err := source.Scan(&id, &m[0], &m[1])
			marks[topic+id] = m
			return err
		})
	}
	err := t.outside(ctx,
		marking(runTopic, runs,
			"SELECT updated FROM "+t.runs+" WHERE id = ids.value",
			"SELECT max(last_id) FROM "+t.logs+" WHERE run = ids.value"),
		marking(threadTopic, threads,
			"SELECT max(created) FROM "+t.runs+" WHERE thread = ids.value",
			"SELECT CAST(sum(updated % 1000000000) AS bigint) FROM "+t.runs+" WHERE thread = ids.value AND NOT ended"),
	)
	return marks, err
}

func (t *sqlTable) probing() *statement {
	return sqlOf("UPDATE " + t.probes + " SET checks = checks + 1")
}

// jsonList is a list for SQLite, which has no arrays.
func jsonList(values []string) any {
	if values == nil {
		return "[]"
	}
	encoded, _ := json.Marshal(values) //nolint:errchkjson // strings always encode
	return string(encoded)
}
