package recall_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/recall"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

var ada = recall.Namespace{"users", "ada"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func keys[T any](t *testing.T, m *recall.Memory[T], query recall.Query) (keys []string) {
	t.Helper()
	items, err := m.Search(t.Context(), query)
	must(t, err)
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	return keys
}

func TestSearchByMeaningAfterReopening(t *testing.T) {
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		config := recall.Config{Embedder: recall.EmbedderFunc(countWords), Index: []string{"text"}}
		notes := recall.New[Note](f.Open(t), config)
		must(t, notes.Put(t.Context(), ada, "drink", Note{"takes tea with lemon", 5}))
		must(t, notes.Put(t.Context(), ada, "travel", Note{"takes the train", 2}))
		must(t, notes.PutWith(t.Context(), ada, "private", Note{"tea tea tea", 5}, recall.PutOptions{NoIndex: true}))

		notes = recall.New[Note](f.Open(t), config)
		if got := keys(t, notes, recall.Query{Text: "tea"}); !slices.Equal(got, []string{"drink", "travel"}) {
			t.Errorf("found %q", got)
		}
		if got := keys(t, notes, recall.Query{Text: "tea", Filter: recall.Filter{"stars": recall.Filter{"$lt": 3}}}); !slices.Equal(got, []string{"travel"}) {
			t.Errorf("with a filter, found %q", got)
		}
	})
}

func TestFilters(t *testing.T) {
	m := recall.New[json.RawMessage](memory.New(), recall.Config{})
	must(t, m.Put(t.Context(), ada, "a", []byte(`{"n": 9007199254740993, "by": {"name": "Ada", "age": 36}, "tags": ["x"]}`)))
	must(t, m.Put(t.Context(), ada, "b", []byte(`{"n": 9007199254740992, "by": {}}`)))
	for _, c := range []struct {
		filter recall.Filter
		want   string
	}{
		{nil, "a b"},
		{recall.Filter{"n": 9007199254740993}, "a"},
		{recall.Filter{"n": json.RawMessage(`{"$gt": 1, "$lte": 9007199254740992}`)}, "b"},
		{recall.Filter{"by": map[string]string{"name": "Ada"}}, "a"},
		{recall.Filter{"by": recall.Filter{"age": recall.Filter{"$ne": 36}}}, "b"},
		{recall.Filter{"by": recall.Filter{"$eq": recall.Filter{"name": "Ada"}}}, ""},
		{recall.Filter{"by": recall.Filter{}}, "b"},
		{recall.Filter{"tags": []string{"x"}}, "a"},
		{recall.Filter{"tags": nil}, "b"},
		{recall.Filter{"by.name": "Ada"}, ""},
	} {
		got := keys(t, m, recall.Query{Filter: c.filter})
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%v found %q, want %q", c.filter, got, c.want)
		}
	}
	deep := json.RawMessage(strings.Repeat(`{"a":`, 100) + "1" + strings.Repeat("}", 100))
	for _, filter := range []recall.Filter{{"n": recall.Filter{"$in": 1}}, {"n": func() {}}, {"n": deep}} {
		if _, err := m.Search(t.Context(), recall.Query{Filter: filter}); !errors.Is(err, store.ErrInvalid) {
			t.Errorf("got %v, want ErrInvalid", err)
		}
	}
}

func TestWhatIsEmbedded(t *testing.T) {
	const value = `{"title": "Tea", "n": 12345678901234567890, "none": null, "parts": [{"body": "one"}, {"body": "two"}]}`
	for index, want := range map[string]string{
		"":                 "n: 12345678901234567890\nbody: one\nbody: two\ntitle: Tea",
		"title parts.body": "Tea\none\ntwo",
		"$.parts[*].body":  "one\ntwo",
		"none title.x gap": "",
	} {
		var got string
		m := recall.New[json.RawMessage](memory.New(), recall.Config{Embedder: recall.EmbedderFunc(func(_ context.Context, text string) ([]float32, error) {
			got = text
			return []float32{1}, nil
		})})
		must(t, m.PutWith(t.Context(), ada, "k", []byte(value), recall.PutOptions{Index: strings.Fields(index)}))
		if got != want {
			t.Errorf("index %q embedded %q, want %q", index, got, want)
		}
	}
}

func TestTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := recall.New[int](memory.New(), recall.Config{TTL: time.Hour})
		for key, ttl := range map[string]time.Duration{"default": 0, "day": 24 * time.Hour, "for ever": -1} {
			must(t, m.PutWith(t.Context(), ada, key, 1, recall.PutOptions{TTL: ttl}))
		}
		for _, want := range []string{"day,for ever", "for ever"} {
			time.Sleep(12 * time.Hour)
			if got := strings.Join(keys(t, m, recall.Query{}), ","); got != want {
				t.Errorf("left with %q, want %q", got, want)
			}
		}
	})
}

func TestErrors(t *testing.T) {
	ctx, s, down := t.Context(), memory.New(), errors.New("model is down")
	plain := recall.New[any](s, recall.Config{})
	must(t, plain.Put(ctx, ada, "k", uint64(1<<64-1)))
	if _, err := plain.Search(ctx, recall.Query{Text: "tea"}); !errors.Is(err, recall.ErrNoEmbedder) {
		t.Errorf("got %v, want ErrNoEmbedder", err)
	}
	if _, err := recall.New[Note](s, recall.Config{}).Get(ctx, ada, "k"); err == nil || !strings.Contains(err.Error(), `"k"`) {
		t.Errorf("got %v, want an error that names the item", err)
	}
	failing := recall.New[string](s, recall.Config{Embedder: recall.EmbedderFunc(func(context.Context, string) ([]float32, error) { return nil, down })})
	if err := failing.Put(ctx, ada, "k", "new"); !errors.Is(err, down) {
		t.Errorf("got %v, want the embedder's error", err)
	}
	if item, err := plain.Get(ctx, ada, "k"); item.Value != json.Number("18446744073709551615") {
		t.Errorf("the old value became %v: %v", item.Value, err)
	}
	must(t, plain.Delete(ctx, ada, "k"))
	if _, err := plain.Get(ctx, ada, "k"); !errors.Is(err, recall.ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
}

func TestValueThatWouldBeLostIsRefused(t *testing.T) {
	type fact struct{ text string }
	err := recall.New[fact](memory.New(), recall.Config{}).Put(t.Context(), ada, "k", fact{text: "takes tea"})
	if !errors.Is(err, store.ErrInvalid) || !strings.Contains(err.Error(), "export it") {
		t.Errorf("got %v", err)
	}
}

func TestMissingItemIsNoMissingThread(t *testing.T) {
	_, err := recall.New[string](memory.New(), recall.Config{}).Get(t.Context(), ada, "k")
	if !errors.Is(err, recall.ErrNotFound) || errors.Is(err, store.ErrNotFound) || !strings.Contains(err.Error(), `"k"`) {
		t.Errorf("got %v", err)
	}
}
