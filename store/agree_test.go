package store_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
)

func TestFilterKeysAreData(t *testing.T) {
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		s, keys := f.Open(t), []string{"it's", "a.b", "team"}
		for _, key := range keys {
			must(t, s.Annotate(t.Context(), key, store.Metadata{key: []byte("1")}))
		}
		for _, key := range append(keys, "nobody", "x') OR 1=1 --") {
			page, err := s.List(t.Context(), store.Filter{Metadata: store.Metadata{key: []byte("1")}})
			must(t, err)
			var got, want []string
			for _, thread := range page.Threads {
				got = append(got, thread.ID)
			}
			if slices.Contains(keys, key) {
				want = []string{key}
			}
			if !slices.Equal(got, want) {
				t.Errorf("filter on %q found %q, want %q", key, got, want)
			}
		}
	})
}

// A store plans a list differently once a condition has thousands of matches.
func TestStoresAgreeOnLargeLists(t *testing.T) {
	const count = 2100
	s, model := stores.SQLite(t).Open(t), stores.Memory(t).Open(t)
	populate(t, s, count)
	populate(t, model, count)
	common := store.Metadata{"tenant": []byte(`"acme"`)}
	for _, filter := range []store.Filter{
		{Metadata: common},
		{Graph: "chat", Reverse: true},
		{Statuses: []store.Status{"idle"}, Metadata: common, Offset: 995},
		{Metadata: common, Asking: true},
		{UpdatedBefore: time.Now().Add(time.Hour), AfterID: "000010"},
	} {
		filter.Count = true
		agree(t, fmt.Sprintf("%+v", filter), s, model, func(s store.Store) (any, error) { return s.List(t.Context(), filter) })
	}
}

func TestStoresAgreeOnRandomCalls(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		s, model, random := f.Open(t), stores.Memory(t).Open(t), rand.New(rand.NewPCG(1, 2))
		for i := 0; i < 300 && !t.Failed(); i++ {
			lease := store.Lease{Thread: pick(random, "a", "b"), Token: pick(random, "x", "x", "x", "y"), TTL: time.Hour}
			thread, _ := model.Get(t.Context(), lease.Thread)
			what := fmt.Sprint("call ", i)
			agree(t, what, s, model, randomCall(t, random, lease, thread.Head))
			agree(t, what+", journal", s, model, func(s store.Store) (any, error) { return s.Read(t.Context(), lease.Thread, 0, math.MaxInt64) })
			filter := store.Filter{Count: true, Metadata: pick(random, nil, store.Metadata{"k": []byte("1")})}
			agree(t, what+", list", s, model, func(s store.Store) (any, error) { return s.List(t.Context(), filter) })
		}
	})
}

func randomCall(t *testing.T, random *rand.Rand, lease store.Lease, head int64) func(store.Store) (any, error) {
	ctx := t.Context()
	batch := store.Batch{
		Summary:  pick(random, nil, nil, &store.Summary{}, &store.Summary{Status: "paused", Interrupts: []byte("?"), Deadline: time.Unix(0, 0)}),
		Metadata: pick(random, nil, nil, store.Metadata{pick(random, "k", "l"): pick(random, nil, []byte("1"), []byte("1.0"), []byte("2"))}),
		Release:  random.IntN(10) == 0,
	}
	first := max(1, head+pick[int64](random, 1, 1, 1, 0, -2, 2))
	for i := range random.Int64N(4) {
		batch.Records = append(batch.Records, store.Record{Seq: first + i, Data: fmt.Append(nil, first+i)})
	}
	compaction := store.Compaction{Before: random.Int64N(head + 2)}
	for range random.IntN(3) {
		compaction.Replace = append(compaction.Replace, store.Record{Seq: head - random.Int64N(4), Data: fmt.Append(nil, random.Int())})
	}
	choice := random.IntN(30)
	return func(s store.Store) (any, error) {
		switch {
		case choice < 6:
			return s.Acquire(ctx, lease)
		case choice < 20:
			return nil, s.Append(ctx, lease, batch)
		case choice < 25:
			return nil, s.Compact(ctx, lease, compaction)
		case choice < 27:
			return nil, s.Annotate(ctx, lease.Thread, batch.Metadata)
		case choice < 29:
			return nil, s.Release(ctx, lease)
		default:
			return nil, s.Delete(ctx, lease)
		}
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func agree(t *testing.T, what string, s, model store.Store, call func(store.Store) (any, error)) {
	t.Helper()
	got, gotErr := call(s)
	want, wantErr := call(model)
	for errors.Unwrap(wantErr) != nil {
		wantErr = errors.Unwrap(wantErr)
	}
	if !errors.Is(gotErr, wantErr) {
		t.Errorf("%s: got error %v, want %v", what, gotErr, wantErr)
	} else if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(store.Thread{}, "Created", "Updated")); gotErr == nil && diff != "" {
		t.Errorf("%s (-memory +got):\n%s", what, diff)
	}
}
