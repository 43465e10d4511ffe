package fermata_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
)

// perUnit reports time and allocations for each of the units that one call does.
func perUnit(b *testing.B, unit string, units int, call func(i int)) {
	b.Helper()
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	for i := 0; b.Loop(); i++ {
		call(i)
	}
	runtime.ReadMemStats(&end)
	total := float64(b.N * units)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/total, "ns/"+unit)
	b.ReportMetric(float64(end.Mallocs-start.Mallocs)/total, "allocs/"+unit)
	b.ReportMetric(float64(end.TotalAlloc-start.TotalAlloc)/total, "B/"+unit)
}

func everywhere(b *testing.B, graph *fermata.Graph[job], unit string, units int) {
	b.Helper()
	b.Run("none", func(b *testing.B) {
		perUnit(b, unit, units, func(int) { ok(graph.Invoke(b.Context(), nil))(b) })
	})
	stores.Each(b, func(b *testing.B, f stores.Fixture) {
		s := f.Open(b)
		for _, mode := range modes {
			b.Run(string(mode), func(b *testing.B) {
				graph := graph.With(fermata.Options{Durability: mode})
				perUnit(b, unit, units, func(i int) { ok(graph.Thread(s, fmt.Sprint(mode, i)).Run(b.Context(), nil))(b) })
			})
		}
	})
}

func BenchmarkLoop(b *testing.B) { everywhere(b, loop(b, 1000, nothing), "step", 1000) }

func BenchmarkFanOut(b *testing.B) {
	everywhere(b, fanOut(b, 1000, func(_ context.Context, s *job, item int) error { s.Total.Add(item); return nil }), "send", 1000)
}

func BenchmarkPauseAndResume(b *testing.B) {
	graph := workflow(b, "gate", asks("q")).With(fermata.Options{Durability: fermata.Sync})
	stores.Each(b, func(b *testing.B, f stores.Fixture) {
		s := f.Open(b)
		perUnit(b, "pause", 1, func(i int) {
			thread := graph.Thread(s, fmt.Sprint(i))
			ok(thread.Resume(b.Context(), answer(b, ok(thread.Run(b.Context(), nil))(b), "yes")))(b)
		})
	})
}
