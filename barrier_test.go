package fermata_test

import (
	"context"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store/memory"
)

func TestABarrierIsDurableAndHasTheKeyOfADo(t *testing.T) {
	s, keys := memory.New(), []string(nil)
	thread := func(second nodeFunc) *fermata.Thread[job] {
		graph := line(t, "g", map[string]nodeFunc{"a": logs("a"), "b": second}, "a b")
		return graph.With(fermata.Options{Durability: fermata.Exit}).Thread(s, "t")
	}
	_, err := thread(func(ctx context.Context, _ *job) error {
		keys = append(keys, ok(link.Barrier(ctx, "tool"))(t))
		equal(t, ok(fermata.Inspect(s, "t").State(ctx))(t).Next, []string{"b"})
		return errBoom
	}).Run(t.Context(), nil)
	wantIs(t, err, errBoom)
	ok(thread(func(ctx context.Context, _ *job) error {
		return errOf(fermata.Do(ctx, "tool", func(_ context.Context, key string) (bool, error) {
			keys = append(keys, key)
			return true, nil
		}))
	}).Continue(t.Context()))(t)
	equal(t, keys[0], keys[1])
}
