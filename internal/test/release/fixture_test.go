package release

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

var record = flag.Bool("record", false, "write the fixtures of the current format, which must not exist yet")

type highest int

func (h highest) Merge(other highest) highest { return max(h, other) }

// kept has a field of every kind. Like the graph below, it must not change.
type kept struct {
	Title    string                   `json:"title"`
	Log      fermata.List[string]     `json:"log"`
	Messages llm.History              `json:"messages"`
	Seen     fermata.Map[uint64]      `json:"seen"`
	Count    fermata.Sum[int]         `json:"count"`
	Cost     fermata.Sum[float64]     `json:"cost"`
	Peak     fermata.Reduced[highest] `json:"peak"`
}

// must is for building fixtures, where nothing is expected to fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// keptGraph logs each effect's key, so the log shows that addresses have not moved.
func keptGraph(effects *int) *fermata.Graph[kept] {
	gate := func(ctx context.Context, s *kept) error {
		if _, err := fermata.Do(ctx, "reserve", func(context.Context, string) (bool, error) { *effects++; return true, nil }); err != nil {
			return err
		}
		far := time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)
		answer, err := fermata.AskWith(ctx, "Ship "+s.Title+"?", fermata.AskOptions[string]{Bind: true, Deadline: far})
		if err != nil {
			return err
		}
		key, err := fermata.Do(ctx, "ship", func(_ context.Context, key string) (string, error) { return key, nil })
		s.Log.Append(answer + " " + key)
		return err
	}
	turns := must(fermata.Workflow("turns", func(_ context.Context, s *kept) error { s.Count.Add(1); return nil }))

	b := fermata.NewBuilder[kept]("kept")
	fermata.NewWorker(b, "write", func(_ context.Context, s *kept, n int) error {
		s.Messages.Append(llm.Message{ID: fmt.Sprint("m", n), Role: llm.RoleAssistant, Text: "nul \x00 🎼"})
		s.Seen.Set(fmt.Sprint(n), 1<<64-1)
		s.Cost.Add(0.1)
		s.Peak.Write(highest(n))
		return nil
	}).FanOut(fermata.Start, func(*kept) []int { return []int{2, 1} })
	b.Node("recall", func(ctx context.Context, s *kept) error {
		final, err := fermata.CallWith(ctx, turns, nil, fermata.CallOptions{Remember: true})
		s.Count.Reset(final.Count.Value())
		return err
	})
	b.Node("gate", gate)
	b.Subgraph("nested", must(fermata.Workflow("inner", gate)))
	b.Node("last", func(_ context.Context, s *kept) error { s.Messages.Remove("m2"); s.Seen.Delete("2"); return nil })
	b.Edge("write", "recall")
	b.Route("write", func(s *kept) string {
		if strings.Contains(s.Title, "nested") {
			return "nested"
		}
		return "gate"
	}, "gate", "nested")
	b.Join([]string{"recall", "gate"}, "last")
	b.Edge("nested", "gate")
	return must(b.Compile())
}

func answerAll(ctx context.Context, thread *fermata.Thread[kept]) fermata.Snapshot[kept] {
	res := must(thread.State(ctx))
	for len(res.Interrupts) > 0 {
		res = must(thread.Resume(ctx, fermata.Answers{res.Interrupts[0].ID: "yes"}))
	}
	return res
}

func populate(ctx context.Context, s storeurl.Store) {
	graph := keptGraph(new(int)).With(fermata.Options{Metadata: store.Metadata{"team": []byte(`"ops"`)}})
	start := func(id string) *fermata.Thread[kept] {
		thread := graph.Thread(s, id)
		must(thread.Run(ctx, func(s *kept) { s.Title = id }))
		return thread
	}
	answerAll(ctx, start("finished"))
	must(start("paused").Edit(ctx, func(s *kept) { s.Log.Append("edited") }))
	start("nested")
	forked := start("forked nested")
	from := must(forked.State(ctx)).Tasks[0].Subgraphs[0].Checkpoint.ID
	answerAll(ctx, forked)
	must(forked.Fork(ctx, from, func(s *kept) { s.Log.Append("forked") }))
	start("pruned nested")
	must(0, fermata.Prune(ctx, s, "pruned nested", 1))
}

// observe reads every thread, finishes it, and reads it again.
func observe(ctx context.Context, s storeurl.Store) map[string][]string {
	seen := map[string][]string{}
	for info, err := range fermata.Threads(ctx, s, store.Filter{Metadata: store.Metadata{"team": []byte(`"ops"`)}}) {
		say := func(values ...any) { seen[info.ID] = append(seen[info.ID], string(must(json.Marshal(values)))) }
		say(must(info, err).Status, info.Graph, len(info.Interrupts))
		effects := 0
		thread := keptGraph(&effects).Thread(s, info.ID)
		for c, err := range thread.History(ctx, fermata.HistoryOptions{AllBranches: true, Subgraphs: true}) {
			say(must(c, err).ID, c.Parent, c.Source, c.Path.String(), c.Next, c.Values())
		}
		for action, err := range thread.Trace(ctx) {
			say(must(action, err).Address, action.Key, action.Outcome)
		}
		for _, interrupt := range must(thread.State(ctx)).Interrupts {
			say(interrupt.ID, interrupt.Question, interrupt.Schema, interrupt.Deadline.UTC())
		}
		say(answerAll(ctx, thread).State, effects)
		say("remembered", must(thread.Run(ctx, nil)).State.Count)
	}
	return seen
}

func compare(t *testing.T, s storeurl.Store, file string) {
	t.Helper()
	got, file := observe(t.Context(), s), file+".json"
	if _, err := os.Stat(file); err != nil && *record {
		must(0, os.WriteFile(file, must(json.MarshalIndent(got, "", "\t")), 0o600))
	}
	var want map[string][]string
	must(0, json.Unmarshal(must(os.ReadFile(file)), &want))
	if diff := cmp.Diff(want, got); diff != "" || len(got) != 5 {
		t.Errorf("the threads %v no longer read or resume as they did (-then +now):\n%s", maps.Keys(got), diff)
	}
}

func formats(t *testing.T, name string, since int, write func(file string)) []string {
	t.Helper()
	if current := fmt.Sprintf("testdata/format%d/%s", journal.Format, name); *record {
		if _, err := os.Stat(current); err == nil {
			t.Fatalf("%s has been released, and must not change", current)
		}
		must(0, os.MkdirAll(filepath.Dir(current), 0o750))
		write(current)
	}
	files := must(filepath.Glob("testdata/format*/" + name))
	if len(files) != journal.Format-since+1 {
		t.Fatalf("there are %d fixtures called %s for the formats %d to %d", len(files), name, since, journal.Format)
	}
	return files
}

// fixture is a kind of stored data: how a release wrote it, and what must still be true of it.
type fixture struct {
	since    int // the first format that has it
	populate func(context.Context, storeurl.Store)
	check    func(t *testing.T, s storeurl.Store, file string)
}

var fixtures = map[string]fixture{
	"threads": {1, populate, compare},
	"server":  {1, populateServer, checkServer},
	"waits":   {2, populateWaits, checkWaits},
}

func TestSQLiteFixturesOpenAndResume(t *testing.T) {
	for name, fixture := range fixtures {
		for _, file := range formats(t, name+".db", fixture.since, func(file string) {
			s := must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "new.db"), sqlite.Config{}))
			defer s.Close()
			fixture.populate(t.Context(), s)
			must(s.DB().ExecContext(t.Context(), "VACUUM INTO ?", file))
		}) {
			scratch := filepath.Join(t.TempDir(), "copy.db")
			must(0, os.WriteFile(scratch, must(os.ReadFile(file)), 0o600))
			s := must(sqlite.Open(t.Context(), scratch, sqlite.Config{MustExist: true}))
			defer s.Close()
			fixture.check(t, s, file)
		}
	}
}

func TestPostgresFixturesOpenAndResume(t *testing.T) {
	config := postgres.Config{Schema: "fixture"}
	for name, fixture := range fixtures {
		for _, file := range formats(t, name+".sql", fixture.since, func(file string) {
			url := testenv.Database(t)
			s := must(postgres.Open(t.Context(), url, config))
			defer s.Close()
			fixture.populate(t.Context(), s)
			dump := must(exec.CommandContext(t.Context(), "pg_dump", "--schema=fixture", "--inserts", "--no-owner", url).Output())
			onlyForPsql := regexp.MustCompile(`(?m)^(\\|--|SET |$).*\n`)
			must(0, os.WriteFile(file, onlyForPsql.ReplaceAll(dump, nil), 0o600))
		}) {
			url := testenv.Database(t)
			conn := must(pgx.Connect(t.Context(), url))
			defer conn.Close(t.Context())
			must(conn.Exec(t.Context(), string(must(os.ReadFile(file)))))
			s := must(postgres.Open(t.Context(), url, config))
			defer s.Close()
			fixture.check(t, s, file)
		}
	}
}
