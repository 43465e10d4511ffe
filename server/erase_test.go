package server_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

// leaveTraces has a caller put a marker into every kind of data that a server keeps.
func leaveTraces(a api, marker, webhook string) {
	keyed := a.with(wire.HeaderIdempotencyKey, "once")
	labels := fmt.Sprintf(`'metadata':{'note':'%s'}`, marker)
	run := fmt.Sprintf(`'input':{'text':'%s'},'context':{'note':'%[1]s'},'webhook':'%s',%s`, marker, webhook, labels)

	assistant := keyed.do("POST /assistants", `{'graph_id':'ask','name':%q}`, marker).text("assistant_id")
	keyed.with("User", "root").do("PATCH /assistants/"+assistant, `{`+labels+`}`)
	thread := "/threads/" + keyed.do("POST /threads", `{`+labels+`}`).text("thread_id")
	a.stream("POST "+thread+"/runs/stream", `{'assistant_id':%q,`+run+`}`, assistant).until("values")
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask',`+run+`}`)
	a.do("POST "+thread+"/runs", `{'assistant_id':'ask','command':{'resume':%q},'after_seconds':3600}`, marker)
	a.do("POST "+thread+"/copy", "")
	a.do("POST "+a.thread()+"/commands", `{'id':1,'method':'run.start','params':{'assistant_id':'ask','input':{'text':%q}}}`, marker)
	keyed.do("POST /runs/wait", `{'assistant_id':'steps',`+run+`}`)
	a.do("POST /runs", `{'assistant_id':'steps','after_seconds':3600,`+run+`}`)
	for _, runs := range []string{"/runs", a.thread() + "/runs"} {
		a.do("POST "+runs, `{'assistant_id':'slow',`+run+`}`)
		<-a.waiting
		keyed.do("POST "+runs+"/crons", `{'assistant_id':'steps','schedule':'@yearly',`+run+`}`)
	}
	a.do("PUT /store/items", `{'namespace':['notes',%q],'key':%[1]q,'value':{'note':%[1]q}}`, marker)
	parent := a.thread()
	a.do("POST "+parent+"/runs/wait", `{'assistant_id':'parent','input':{'text':%q}}`, marker)
	a.do("POST /fermata"+parent+"/signals/note", "%q", marker)
	a.do("POST /runs/wait", `{'assistant_id':'parent','input':{'text':%q}}`, marker)
	eventually(a.t, "both children ask their owner", func() bool { return a.do("GET /fermata/inbox?graph=child", "").at("entries.1") != nil })
	a.a2a("ask").say(a2a.TaskInfo{ContextID: marker}, marker)
	a.mcp().call("ask", fmt.Sprintf(`{'text':%q}`, marker))
}

// spawning is a graph that hands its text to a child, which asks.
func spawning(w *world) fermata.AnyGraph {
	child, b := w.line("child", "ask", asking[string]), fermata.NewBuilder[flow]("parent")
	b.Node("spawn", func(ctx context.Context, s *flow) error {
		_, err := fermata.Spawn(ctx, child, func(c *flow) { c.Text = s.Text }, fermata.SpawnOptions{Detached: true})
		return err
	})
	b.Configure("spawn", fermata.NodeConfig[flow]{Calls: []fermata.AnyGraph{child}})
	b.Edge(fermata.Start, "spawn")
	b.Topics(noteTopic)
	return compiled(b.Compile())
}

func openDatabase(t *testing.T, f stores.Fixture) *sql.DB {
	t.Helper()
	driver, address := "pgx", strings.Replace(f.URL, "schema=", "search_path=", 1)
	if path, ok := strings.CutPrefix(f.URL, "sqlite:"); ok {
		driver, address = "sqlite", path+"?_pragma=busy_timeout(60000)"
	}
	db, err := sql.Open(driver, address)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

// copyReceiptsAsFirstRelease stores each receipt again as the first release did, with no owner and no thread.
func copyReceiptsAsFirstRelease(t *testing.T, f stores.Fixture) {
	t.Helper()
	db := openDatabase(t, f)
	rows, err := db.QueryContext(t.Context(), "SELECT data FROM fermata_server_records WHERE kind = 'receipt'")
	must(t, err)
	defer rows.Close()
	var receipts []wire.Object
	for rows.Next() {
		var data []byte
		var receipt wire.Object
		must(t, rows.Scan(&data))
		must(t, json.Unmarshal(data, &receipt))
		receipts = append(receipts, receipt)
	}
	must(t, rows.Err())
	for _, receipt := range receipts {
		delete(receipt, "owner")
		delete(receipt, "thread")
		receipt["id"] = wire.Raw("old " + receipt.Text("id"))
		_, err := db.ExecContext(t.Context(), "INSERT INTO fermata_server_records (kind, id, created, version, data) VALUES ('receipt', $1, 0, 1, $2)",
			receipt.Text("id"), []byte(wire.Raw(receipt)))
		must(t, err)
	}
}

// tablesWith returns the tables that have the text anywhere.
func tablesWith(t *testing.T, f stores.Fixture, text string) (found []string) {
	t.Helper()
	if f.Name == "postgres" {
		return f.TablesInDump(t, text)
	}
	db := openDatabase(t, f)
	cells := func(query string) (all [][]byte) {
		rows, err := db.QueryContext(t.Context(), query)
		must(t, err)
		defer rows.Close()
		columns, err := rows.Columns()
		must(t, err)
		for rows.Next() {
			row := make([]any, len(columns))
			for i := range row {
				row[i] = new(any)
			}
			must(t, rows.Scan(row...))
			for _, cell := range row {
				all = append(all, fmt.Appendf(nil, "%s", *cell.(*any)))
			}
		}
		must(t, rows.Err())
		return all
	}
	for _, table := range cells("SELECT name FROM sqlite_schema WHERE type = 'table'") {
		if slices.ContainsFunc(cells(fmt.Sprintf("SELECT * FROM %q", table)), func(cell []byte) bool { return bytes.Contains(cell, []byte(text)) }) {
			found = append(found, string(table))
		}
	}
	slices.Sort(found)
	return found
}

func TestErasingACallerLeavesItInNoTable(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
		t.Cleanup(down.Close)
		w := newWorld()
		a := serve(t, f, w, server.Config{Graphs: append(w.graphs(), spawning(w)), Authenticate: byHeader, Webhooks: []string{down.URL}})
		// The one ID begins with the other, and both need escaping in a path and a namespace.
		const name = "ann.x/y"
		ann, other, root := a.with("User", name), a.with("User", name+"2"), a.with("User", "root")
		leaveTraces(ann, "marker-of-ann", down.URL)
		leaveTraces(other, "marker-of-other", down.URL)
		// It comes last, since a later write would sweep it out.
		ann.do("PUT /store/items", `{'namespace':['brief'],'key':'k','value':{'note':'marker-of-ann'},'ttl':0.00001}`)
		eventually(t, "the item expires", func() bool { return ann.do("GET /store/items?namespace=brief&key=k", "").at("") == nil })
		holdings := func(of api) (counts []int) {
			for _, search := range []string{"/threads/search", "/runs/crons/search", "/store/namespaces", "/assistants/search"} {
				counts = append(counts, strings.Count(string(of.do("POST "+search, `{'limit':100}`).body), "marker-of-"))
			}
			return counts
		}
		others := holdings(other)
		var before []string
		if f.Name != "memory" {
			copyReceiptsAsFirstRelease(t, f)
			if before = tablesWith(t, f, "marker-of-ann"); len(before) < 6 {
				t.Fatalf("the marker is only in %v, so its absence would prove little", before)
			}
		}

		ann.try("DELETE /fermata/callers/ann.x%2Fy", "").refused(403, wire.CodeForbidden)
		root.do("DELETE /fermata/callers/ann.x%2Fy", "").has("", `{'threads':9,'assistants':1,'crons':2,'items':2}`)

		equal(t, "what is left of hers", holdings(ann), []int{0, 0, 0, 0})
		equal(t, "what the other has", holdings(other), others)
		if f.Name != "memory" {
			equal(t, "tables with her marker", tablesWith(t, f, "marker-of-ann"), nil)
			equal(t, "tables with the other's", tablesWith(t, f, "marker-of-other"), before)
			var old int
			must(t, openDatabase(t, f).QueryRowContext(t.Context(), "SELECT count(*) FROM fermata_server_records WHERE id LIKE 'old %'").Scan(&old))
			equal(t, "receipts of the first release that are left, all the other's", old, 5)
		}
		erased, err := a.server.Erase(t.Context(), name+"2")
		must(t, err)
		equal(t, "erased from Go", erased, server.Erased{Threads: 9, Assistants: 1, Crons: 2, Items: 1})
		if f.Name != "memory" {
			equal(t, "tables with either ID", tablesWith(t, f, name), nil)
		}
		if _, err := a.server.Erase(t.Context(), ""); err == nil {
			t.Error("it erased the caller with no ID")
		}
	})
}
