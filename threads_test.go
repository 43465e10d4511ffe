package fermata_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func listed(t *testing.T, s store.Store, filter store.Filter) []string {
	t.Helper()
	return each(collect(t, fermata.Threads(t.Context(), s, filter)), func(info fermata.ThreadInfo) string { return info.ID })
}

func TestFilterKeysAreData(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		s, keys := open(), []string{"it's", "a.b", "team"}
		for _, key := range keys {
			thread := workflow(t, "g", nothing).Thread(s, key).With(fermata.Options{Metadata: store.Metadata{key: []byte("1")}})
			ok(thread.Run(t.Context(), nil))(t)
		}
		for _, key := range keys {
			equal(t, listed(t, s, store.Filter{Metadata: store.Metadata{key: []byte("1")}}), []string{key})
		}
		for _, key := range []string{"nobody", "x') OR 1=1 --"} {
			equal(t, listed(t, s, store.Filter{Metadata: store.Metadata{key: []byte("1")}}), nil)
		}
		ok(workflow(t, "gate", asks("q")).Thread(s, "paused").Run(t.Context(), nil))(t)
		equal(t, listed(t, s, store.Filter{Statuses: []fermata.Status{fermata.StatusPaused}}), []string{"paused"})
		equal(t, listed(t, s, store.Filter{Graph: "g", Limit: 2}), []string{"a.b", "it's"})
	})
}

func TestThreadsPagesThroughALongList(t *testing.T) {
	s := memory.New()
	for i := range 1100 {
		must(t, s.Annotate(t.Context(), fmt.Sprint(i), nil))
	}
	equal(t, len(listed(t, s, store.Filter{})), 1100)
	equal(t, len(listed(t, s, store.Filter{Order: store.ByCreated, Offset: 50, Limit: 1020})), 1020)
}

func TestStorageGrowsWithWritesAndPruningKeepsTheState(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		thread := func() *fermata.Thread[job] {
			inner := line(t, "inner", map[string]nodeFunc{"x": c.logs("x"), "gate": c.asks("gate")}, "x gate")
			b := fermata.NewBuilder[job]("chat")
			b.Subgraph("talk", workflow(t, "say", func(_ context.Context, s *job) error {
				s.Level++
				s.Log.Append(strings.Repeat("m", 1024))
				return nil
			}))
			b.Subgraph("inner", inner)
			chain(b, "talk")
			b.Route("talk", func(s *job) string { return map[bool]string{true: "talk", false: "inner"}[s.Level < 500] }, "talk", "inner")
			return compile(t, b).Thread(open(), "t")
		}
		paused := ok(thread().Run(t.Context(), func(s *job) { s.Name = strings.Repeat("d", 1<<20) }))(t)
		if size := len(stored(t, open(), "t")); size > 3<<20 {
			t.Errorf("1.5 MB of writes take %d bytes", size)
		}
		all := history(t, thread(), fermata.HistoryOptions{})
		must(t, fermata.Prune(t.Context(), open(), "t", 3))
		equal(t, history(t, thread(), fermata.HistoryOptions{}), all[:3])
		wantIs(t, errOf(thread().StateAt(t.Context(), all[3].ID)), fermata.ErrNotFound)
		pruned := ok(thread().State(t.Context()))(t)
		if jsonOf(t, pruned.State) != jsonOf(t, paused.State) {
			t.Error("pruning changed the state")
		}
		equal(t, ok(thread().Resume(t.Context(), answer(t, paused, "yes")))(t).State.Log.Len(), 502)
		c.want(t, map[string]int{"x": 1, "gate": 2})
	})
}

func TestPruningKeepsABranchThatLeftFromThePrunedPast(t *testing.T) {
	s := memory.New()
	thread := func() *fermata.Thread[job] { return shipping(t).Thread(s, "t") }
	ok(thread().Resume(t.Context(), answer(t, ok(thread().Run(t.Context(), note("in")))(t), "yes")))(t)
	forked := ok(thread().Fork(t.Context(), before(t, thread(), "ask"), note("fork")))(t)
	must(t, fermata.Prune(t.Context(), s, "t", 2))
	equal(t, len(history(t, thread(), fermata.HistoryOptions{AllBranches: true})), 2)
	equal(t, len(history(t, thread(), fermata.HistoryOptions{})), 1)
	equal(t, len(collect(t, thread().Trace(t.Context()))), 2)
	wantLog(t, ok(thread().Resume(t.Context(), answer(t, forked, "no")))(t), "in", "fork", "held")
}

func TestCopyAndDelete(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		s, graph := open(), shipping(t)
		paused := ok(graph.Thread(s, "t").Run(t.Context(), nil))(t)
		must(t, fermata.Copy(t.Context(), s, "t", "copy"))
		wantIs(t, fermata.Copy(t.Context(), s, "t", "copy"), fermata.ErrExists)
		wantLog(t, ok(graph.Thread(s, "copy").Resume(t.Context(), answer(t, paused, "no")))(t), "held")
		only(t, ok(graph.Thread(s, "t").State(t.Context()))(t))

		must(t, fermata.Delete(t.Context(), s, "t"))
		wantIs(t, fermata.Delete(t.Context(), s, "t"), fermata.ErrNotFound)
		wantIs(t, errOf(graph.Thread(s, "t").Resume(t.Context(), answer(t, paused, "no"))), fermata.ErrNotFound)
		equal(t, listed(t, s, store.Filter{}), []string{"copy"})
	})
}

func TestImportTakesFilesAsPeopleSaveThem(t *testing.T) {
	from := memory.New()
	var file strings.Builder
	for _, id := range []string{"a", "b"} {
		thread := shipping(t).Thread(from, id).With(fermata.Options{Metadata: store.Metadata{"team": []byte(`"é"`)}})
		ok(thread.Run(t.Context(), note("é<\x00>")))(t)
		must(t, fermata.Export(t.Context(), from, id, &file))
	}
	plain := file.String()
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + plain)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, variant := range []string{
		"\uFEFF" + plain, strings.ReplaceAll(plain, "\n", "\r\n\r\n"), strings.TrimSpace(plain), string(wide),
	} {
		to := memory.New()
		equal(t, ok(fermata.Import(t.Context(), to, strings.NewReader(variant)))(t), []string{"a", "b"})
		equal(t, stored(t, to, "a")+stored(t, to, "b"), plain)
		equal(t, listed(t, to, store.Filter{Asking: true}), []string{"a", "b"})
	}
	lines := strings.SplitAfter(plain, "\n")
	for damage, want := range map[string]error{
		strings.Join(lines[:3], ""):                              store.ErrInvalid,
		strings.Join(lines[1:], ""):                              store.ErrInvalid,
		strings.Replace(plain, `"at":"0"`, `"at":"7"`, 1):        store.ErrCorrupt,
		strings.Replace(plain, `"fermata":1`, `"fermata":3`, 1):  store.ErrNewerFormat,
		strings.Replace(plain, `{"v":1,"t":`, `{"v":99,"t":`, 1): store.ErrNewerFormat,
	} {
		to := memory.New()
		wantIs(t, errOf(fermata.Import(t.Context(), to, strings.NewReader(damage))), want)
		equal(t, listed(t, to, store.Filter{}), nil)
	}
}

func TestImportChecksPendingWrites(t *testing.T) {
	const file = `{"fermata":1,"thread":"t","records":1}
{"seq":1,"record":{"v":1,"t":"snapshot","snapshot":{"root":{"graph":"g","tasks":[{"name":"a","outcome":"done","writes":[{"f":"x","op":"what"}]}]}}}}`
	wantIs(t, errOf(fermata.Import(t.Context(), memory.New(), strings.NewReader(file))), store.ErrCorrupt)
}
