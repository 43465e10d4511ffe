//go:build unix

package trust

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

const specimen = "specimen"

// specimens are journals with every kind of record: one paused at every depth, one
// that then failed, was edited, forked and rolled back, and that one pruned.
func specimens(t testing.TB) (journals [][]store.Record) {
	t.Helper()
	ctx, s := t.Context(), memory.New()
	thread := workload{tell: ignore}.graph().Thread(s, specimen).With(fermata.Options{Concurrency: 1})
	keep := func(_ fermata.Snapshot[order], err error) {
		must(t, err)
		records, err := s.Read(ctx, specimen, 1, headOf(t, s, specimen))
		must(t, err)
		journals = append(journals, records)
	}
	paused, err := thread.Run(ctx, nil)
	keep(paused, err)

	_, err = thread.Resume(ctx, answerAll(paused.Interrupts[1:]), func(s *order) { s.Said.Set("edit", "one") })
	must(t, err)
	var inner fermata.CheckpointID
	for checkpoint, err := range thread.History(ctx, fermata.HistoryOptions{Subgraphs: true}) {
		if must(t, err); len(checkpoint.Path) == 2 && checkpoint.Step == laps {
			inner = checkpoint.ID
		}
	}
	if _, err := thread.With(fermata.Options{StepLimit: 1}).Replay(ctx, inner); err != nil && !errors.Is(err, fermata.ErrStepLimit) {
		t.Fatal(err)
	}
	_, err = thread.With(fermata.Options{RunID: "undone", BreakBefore: []string{"pack"}, Abandon: true}).Run(ctx, nil)
	must(t, err)
	_, err = thread.Rollback(ctx, "undone")
	must(t, err)
	keep(thread.Edit(ctx, func(s *order) { s.Total.Add(1) }))
	keep(paused, fermata.Prune(ctx, s, specimen, 3))
	return journals
}

func answerAll(open []fermata.Interrupt) fermata.Answers {
	answers := fermata.Answers{}
	for _, interrupt := range open {
		answers[interrupt.ID] = "yes"
	}
	return answers
}

// holding returns a store whose one thread has these records, unchecked.
func holding(t testing.TB, records []store.Record) store.Store {
	t.Helper()
	s, lease := memory.New(), store.Lease{Thread: specimen, Token: "planted", TTL: shortLease}
	_, err := s.Acquire(t.Context(), lease)
	must(t, err)
	must(t, s.Append(t.Context(), lease, store.Batch{Records: records, Summary: &store.Summary{Graph: "order"}, Release: true}))
	return s
}

// exercise does all that can be done to a thread. Any call may fail, but none may
// panic, hang, or leave the thread locked.
func exercise(t *testing.T, s store.Store, id string) {
	ctx := t.Context()
	thread := workload{tell: ignore}.graph().Thread(s, id).With(fermata.Options{StepLimit: 2 * laps})
	check := func(err error) {
		t.Helper()
		if panicked, ok := errors.AsType[*fermata.PanicError](err); ok {
			t.Fatalf("%v\n%s", err, panicked.Stack)
		}
		if errors.Is(err, fermata.ErrBusy) || err != nil && !strings.Contains(err.Error(), "thread ") {
			t.Fatalf("want an error that names the thread and does not find it busy, got %v", err)
		}
	}
	verb := func(_ fermata.Snapshot[order], err error) { t.Helper(); check(err) }

	now, err := fermata.Inspect(s, id).State(ctx)
	check(err)
	verb(thread.State(ctx))
	for _, err := range thread.Trace(ctx) {
		check(err)
	}
	var checkpoints []fermata.CheckpointID
	for _, all := range []bool{false, true} {
		for checkpoint, err := range thread.History(ctx, fermata.HistoryOptions{AllBranches: all, Subgraphs: all}) {
			check(err)
			checkpoints = append(checkpoints, checkpoint.ID)
		}
	}
	check(fermata.Export(ctx, s, id, io.Discard))
	check(fermata.Copy(ctx, s, id, "copy"))
	verb(thread.Continue(ctx))
	verb(thread.Resume(ctx, answerAll(now.Interrupts)))
	verb(thread.Edit(ctx, func(s *order) { s.Log.Append("edited") }))
	if len(checkpoints) > 0 {
		verb(thread.StateAt(ctx, checkpoints[len(checkpoints)/3]))
		verb(thread.Replay(ctx, checkpoints[len(checkpoints)/2]))
	}
	verb(thread.With(fermata.Options{Abandon: true, RunID: "last", BreakBefore: []string{"*"}}).Run(ctx, nil))
	verb(thread.Rollback(ctx, "last"))
	check(fermata.Prune(ctx, s, id, 1))
	verb(thread.State(ctx))
	must(t, fermata.Delete(ctx, s, id))
}

// tryImport checks that Import adds the threads that it names, and no others.
func tryImport(t *testing.T, file []byte) {
	s := memory.New()
	added, importErr := fermata.Import(t.Context(), s, bytes.NewReader(file))
	page, err := s.List(t.Context(), store.Filter{Limit: len(added) + 1})
	if must(t, err); len(page.Threads) != len(added) {
		t.Fatalf("Import returned %q and %v, but the store has %d threads", added, importErr, len(page.Threads))
	}
	for _, id := range added {
		// It promises to have checked them.
		if _, err := fermata.Inspect(s, id).State(t.Context()); err != nil {
			t.Fatalf("an imported thread cannot be read: %v", err)
		}
		exercise(t, s, id)
	}
}

func exportOf(ctx context.Context, s store.Store) []byte {
	var file bytes.Buffer
	_ = fermata.Export(ctx, s, specimen, &file) // a file that it refuses to finish is a test too
	return file.Bytes()
}

func FuzzImport(f *testing.F) {
	for _, records := range specimens(f) {
		f.Add(exportOf(f.Context(), holding(f, records)))
	}
	f.Add([]byte("\uFEFF{\"fermata\":1,\"thread\":\"empty\",\"metadata\":{\"team\":\"red\"}}\r\n\r\n"))
	f.Add([]byte(`{"fermata":1,"thread":"t","records":1}` + "\n" + `{"seq":7,"record":{"v":1,"t":"snapshot","snapshot":{"root":{"graph":"order","tasks":[{"name":"ship"}]}}}}`))
	f.Fuzz(tryImport)
}

func FuzzRecord(f *testing.F) {
	journals := specimens(f)
	for j, records := range journals {
		for i := 0; i < len(records); i += size(25, 1) {
			f.Add(uint8(j), uint16(i), records[i].Data)
		}
	}
	f.Fuzz(func(t *testing.T, journal uint8, index uint16, data []byte) {
		records := slices.Clone(journals[int(journal)%len(journals)])
		records[int(index)%len(records)].Data = data
		exercise(t, holding(t, records), specimen)
	})
}

// Most changes to a record's bytes only spoil its JSON. These keep it well formed,
// and so reach the code that gives records their meaning.
func TestWellFormedNonsense(t *testing.T) {
	t.Parallel()
	journals, r, tries := specimens(t), random(t), size(60, 5000)
	for range tries {
		records := slices.Clone(journals[r.IntN(len(journals))])
		var changes []string
		for range 1 + r.IntN(3) {
			// Snapshots have the most to go wrong, and a pruned journal starts with one.
			i := r.IntN(len(records)) * min(r.IntN(4), 1)
			records[i].Data = distort(t, r, records[i].Data, records[r.IntN(len(records))].Data)
			changes = append(changes, fmt.Sprintf("record %d became %s", records[i].Seq, records[i].Data))
		}
		func() {
			passed := false
			defer func() {
				if !passed {
					t.Log(strings.Join(changes, "\n"))
				}
			}()
			s := holding(t, records)
			tryImport(t, exportOf(t.Context(), s))
			exercise(t, s, specimen)
			passed = true
		}()
	}
	t.Logf("%d journals", tries)
}

var oddities = []any{
	nil, "", "0", "0/0", "0/graph:x#0/0", "__start__", "__end__", "pack", "done", "paused", "branch", "rewind", "snapshot", "merge", "add", "remove",
	0, -1, 1, 1 << 62, 1e300, true, []any{}, []any{nil}, []any{map[string]any{}}, map[string]any{}, map[string]any{"x": nil},
}

// distort changes one part of a record: to an oddity, to a part of another record,
// or to nothing.
func distort(t testing.TB, r *rand.Rand, record, other []byte) []byte {
	t.Helper()
	var tree, donor map[string]any
	must(t, errors.Join(json.Unmarshal(record, &tree), json.Unmarshal(other, &donor)))
	here, there := membersOf(tree), membersOf(donor)
	if len(here) == 0 || len(there) == 0 {
		return other
	}
	target, gift := here[r.IntN(len(here))], there[r.IntN(len(there))]
	switch r.IntN(6) {
	case 0:
		return other
	case 1:
		delete(target.object, target.name)
	case 2:
		target.object[gift.name] = gift.object[gift.name]
	case 3:
		target.object[target.name] = gift.object[gift.name]
	default:
		target.object[target.name] = oddities[r.IntN(len(oddities))]
	}
	data, err := json.Marshal(tree)
	must(t, err)
	return data
}

type member struct {
	object map[string]any
	name   string
}

func membersOf(value any) (members []member) {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			members = append(append(members, member{value, name}), membersOf(value[name])...)
		}
	case []any:
		for _, element := range value {
			members = append(members, membersOf(element)...)
		}
	}
	return members
}
