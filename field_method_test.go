package fermata_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

// screens is a stack, whose Merge panics when it is told to pop an empty one.
type screens []string

func (s screens) Merge(write screens) screens {
	if write[0] == "pop" {
		return s[:len(s)-1]
	}
	return append(s, write...)
}

type navigation struct {
	Screens fermata.Reduced[screens] `json:"screens"`
}

func TestMergeSeesOnlyValuesThatTheFieldHad(t *testing.T) {
	type node = func(context.Context, *navigation) error
	pop := func(_ context.Context, s *navigation) error { s.Screens.Write(screens{"pop"}); return nil }
	ask := func(ctx context.Context, _ *navigation) error { return errOf(fermata.Ask[string](ctx, "sure?")) }
	home := func(s *navigation) { s.Screens.Write(screens{"home"}) }
	for name, build := range map[string]func() *fermata.Graph[navigation]{
		"in a node":            func() *fermata.Graph[navigation] { return workflow(t, "g", pop) },
		"beside a paused task": func() *fermata.Graph[navigation] { return abreast(t, map[string]node{"pop": pop, "ask": ask}) },
		"in and before a subgraph": func() *fermata.Graph[navigation] {
			inner := workflow(t, "inner", pop)
			return workflow(t, "g", func(ctx context.Context, s *navigation) error {
				home(s)
				s.Screens.Write(screens{"pop"})
				return fermata.CallShared(ctx, inner)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := memory.New()
			last := ok(build().Thread(s, "t").Run(t.Context(), home))(t)
			if last.Status == fermata.StatusPaused {
				last = ok(build().Thread(s, "t").Resume(t.Context(), answer(t, last, "yes")))(t)
			}
			equal(t, last.Status, fermata.StatusDone)
			equal(t, len(last.State.Screens.Value()), 0)
		})
	}
}

// touchy has a Key that panics once touchyBroken is set, as after a bad deploy.
type touchy struct{ ID string }

var touchyBroken atomic.Bool

func (e touchy) Key() string {
	if touchyBroken.Load() {
		panic("no key today")
	}
	return e.ID
}

func TestAKeyThatPanicsOutsideANodeIsAnError(t *testing.T) {
	type rows struct {
		Rows fermata.Keyed[touchy] `json:"rows"`
	}
	touchyBroken.Store(false)
	s := memory.New()
	build := func() *fermata.Thread[rows] {
		return workflow(t, "g", func(_ context.Context, s *rows) error {
			s.Rows.Reset(touchy{"b"})
			touchyBroken.Store(true)
			return nil
		}).Thread(s, "t")
	}
	_, err := build().Run(t.Context(), func(s *rows) { s.Rows.Put(touchy{"a"}) })
	equal(t, wantAs[*fermata.StateError](t, err).Field, "rows")
	wantText(t, err, "Key method panicked: no key today")

	_, err = build().State(t.Context())
	wantIs(t, err, fermata.ErrIncompatible)
	wantText(t, err, "Key method panicked: no key today")
}
