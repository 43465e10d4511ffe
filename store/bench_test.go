package store_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

var payload = bytes.Repeat([]byte("x"), 120)

// writer appends to one thread as the engine does: two records for each step.
type writer struct {
	t     testing.TB
	store store.Store
	lease store.Lease
	head  int64
}

func acquire(t testing.TB, s store.Store, id string) *writer {
	t.Helper()
	w := &writer{t: t, store: s, lease: store.Lease{Thread: id, Token: rand.Text(), TTL: time.Hour}}
	thread, err := s.Acquire(t.Context(), w.lease)
	must(t, err)
	w.head = thread.Head
	return w
}

func (w *writer) steps(count int, batch store.Batch) {
	for range 2 * count {
		w.head++
		batch.Records = append(batch.Records, store.Record{Seq: w.head, Data: payload})
	}
	if err := w.store.Append(w.t.Context(), w.lease, batch); err != nil {
		w.t.Error(err)
	}
}

// inParallel calls work for 0 to count-1, on several goroutines.
func inParallel(goroutines, count int, work func(i int)) {
	var group sync.WaitGroup
	for start := range goroutines {
		group.Go(func() {
			for i := start; i < count; i += goroutines {
				work(i)
			}
		})
	}
	group.Wait()
}

// bareInsert returns a function that commits one prepared insert of a step's size.
func bareInsert(b *testing.B, f stores.Fixture) func() {
	b.Helper()
	row := bytes.Repeat(payload, 2)
	if s, ok := f.Open(b).(*postgres.Store); ok {
		table := pgx.Identifier{s.Schema(), "bare"}.Sanitize()
		_, err := s.Pool().Exec(b.Context(), "CREATE TABLE "+table+" (id bigserial PRIMARY KEY, data bytea)")
		must(b, err)
		return func() {
			_, err := s.Pool().Exec(b.Context(), "INSERT INTO "+table+" (data) VALUES ($1)", row)
			must(b, err)
		}
	}
	db := stores.SQLite(b).Open(b).(*sqlite.Store).DB()
	_, err := db.Exec("CREATE TABLE bare (id INTEGER PRIMARY KEY, data BLOB)")
	must(b, err)
	insert, err := db.Prepare("INSERT INTO bare (data) VALUES (?)")
	must(b, err)
	return func() {
		_, err := insert.Exec(row)
		must(b, err)
	}
}

// BenchmarkSyncStep takes turns with a bare insert, so that both meet the same disk.
func BenchmarkSyncStep(b *testing.B) {
	stores.EachDurable(b, func(b *testing.B, f stores.Fixture) {
		w, insert := acquire(b, f.Open(b), "t"), bareInsert(b, f)
		var step, bare time.Duration
		for b.Loop() {
			start := time.Now()
			w.steps(1, store.Batch{})
			middle := time.Now()
			insert()
			step, bare = step+middle.Sub(start), bare+time.Since(middle)
		}
		b.ReportMetric(float64(step)/float64(b.N), "ns/op")
		b.ReportMetric(float64(bare)/float64(b.N), "bare-ns/op")
		b.ReportMetric(float64(step)/float64(bare), "x-bare")
	})
}

func BenchmarkBatchOf200Steps(b *testing.B) {
	stores.Each(b, func(b *testing.B, f stores.Fixture) {
		w := acquire(b, f.Open(b), "t")
		for b.Loop() {
			w.steps(200, store.Batch{})
		}
	})
}

func BenchmarkStepsOf50Threads(b *testing.B) {
	stores.Each(b, func(b *testing.B, f stores.Fixture) {
		s, writers := f.Open(b), make([]*writer, 50)
		for i := range writers {
			writers[i] = acquire(b, s, fmt.Sprint(i))
		}
		b.ResetTimer()
		inParallel(len(writers), b.N, func(i int) { writers[i%len(writers)].steps(1, store.Batch{}) })
	})
}

func BenchmarkPauseAndResume(b *testing.B) {
	stores.Each(b, func(b *testing.B, f stores.Fixture) {
		s := f.Open(b)
		for b.Loop() {
			id := rand.Text()
			for _, end := range []store.Summary{{Graph: "g", Status: "paused", Interrupts: payload}, {Graph: "g", Status: "idle"}} {
				w := acquire(b, s, id)
				_, err := s.Read(b.Context(), id, 1, math.MaxInt64)
				must(b, err)
				w.steps(1, store.Batch{Summary: &store.Summary{Graph: "g", Status: "running"}})
				w.steps(1, store.Batch{Summary: &end, Release: true})
			}
		}
	})
}

// populate makes count threads, of which one in a thousand is paused.
func populate(t testing.TB, s store.Store, count int) {
	inParallel(64, count, func(i int) {
		summary := store.Summary{Graph: "chat", Status: "idle"}
		if i%1000 == 0 {
			summary = store.Summary{Graph: "gate", Status: "paused", Interrupts: payload, Deadline: time.Unix(int64(i), 0)}
		}
		metadata := store.Metadata{"user": fmt.Append(nil, i/10), "tenant": []byte(`"acme"`)}
		acquire(t, s, fmt.Sprintf("%06d", i)).steps(0, store.Batch{Summary: &summary, Metadata: metadata, Release: true})
	})
}

func BenchmarkListOf100000(b *testing.B) {
	stores.Each(b, func(b *testing.B, f stores.Fixture) {
		s := f.Open(b)
		populate(b, s, 100_000)
		if pg, ok := s.(*postgres.Store); ok { // as autovacuum would, within a minute
			_, err := pg.Pool().Exec(b.Context(), "VACUUM ANALYZE "+pgx.Identifier{pg.Schema(), "fermata_threads"}.Sanitize())
			must(b, err)
		}
		for _, c := range []struct {
			name   string
			filter store.Filter
		}{
			{"all", store.Filter{}},
			{"count", store.Filter{Count: true}},
			{"asking", store.Filter{Asking: true, Count: true}},
			{"due", store.Filter{DueBy: time.Unix(5000, 0)}},
			{"rare status", store.Filter{Statuses: []store.Status{"paused"}}},
			{"common status", store.Filter{Statuses: []store.Status{"idle"}}},
			{"rare graph", store.Filter{Graph: "gate"}},
			{"rare metadata", store.Filter{Metadata: store.Metadata{"user": []byte("77")}}},
			{"common metadata", store.Filter{Metadata: store.Metadata{"tenant": []byte(`"acme"`)}}},
			{"count common metadata", store.Filter{Metadata: store.Metadata{"tenant": []byte(`"acme"`)}, Count: true}},
		} {
			c.filter.Order = store.ByUpdated
			b.Run(c.name, func(b *testing.B) {
				for b.Loop() {
					_, err := s.List(b.Context(), c.filter)
					must(b, err)
				}
			})
		}
	})
}

// BenchmarkShortRunsOf50Callers makes the calls of a server's one-step run on a new thread.
func BenchmarkShortRunsOf50Callers(b *testing.B) {
	stores.Each(b, func(b *testing.B, f stores.Fixture) {
		s := f.Open(b)
		b.ResetTimer()
		inParallel(50, b.N, func(int) {
			id := rand.Text()
			_, _ = s.Get(b.Context(), id)
			must(b, s.Annotate(b.Context(), id, store.Metadata{"owner": []byte(`"ada"`)}))
			w := acquire(b, s, id)
			w.steps(1, store.Batch{Summary: &store.Summary{Graph: "g", Status: "running"}, Mail: &store.MailChange{}})
			w.steps(1, store.Batch{Summary: &store.Summary{Graph: "g", Status: "idle"}, Mail: &store.MailChange{}, Release: true})
		})
	})
}

// BenchmarkAnswer opens, answers and closes one question beside many that stay open.
func BenchmarkAnswer(b *testing.B) {
	stores.Each(b, func(b *testing.B, f stores.Fixture) {
		s := f.Open(b)
		for _, open := range []int{200, 20_000} {
			w, others := acquire(b, s, fmt.Sprint(open)), make([]store.Wait, open)
			for i := range others {
				others[i] = store.Wait{ID: fmt.Sprint(i), Question: []byte(`"Ship?"`), Until: time.Unix(1<<33+int64(i), 0)}
			}
			start := time.Now()
			w.steps(1, store.Batch{Mail: &store.MailChange{Open: others}})
			opening, seq := time.Since(start), int64(0)
			b.Run(fmt.Sprint(open), func(b *testing.B) {
				for b.Loop() {
					seq++
					w.steps(1, store.Batch{Mail: &store.MailChange{Open: []store.Wait{{ID: "q", Question: []byte(`"Ship?"`)}}}})
					must(b, s.Post(b.Context(), w.lease.Thread, store.Mail{Kind: store.MailAnswer, Wait: "q"}))
					w.steps(1, store.Batch{Mail: &store.MailChange{Take: []int64{seq}, Close: []string{"q"}}})
				}
				b.ReportMetric(float64(opening.Milliseconds()), "ms-to-open-all")
			})
		}
	})
}

func BenchmarkNewestTenOf200000Items(b *testing.B) {
	stores.EachDurable(b, func(b *testing.B, f stores.Fixture) {
		s := f.Open(b)
		fillItems(b, f, s, 200_000)
		for b.Loop() {
			_, err := s.SearchItems(b.Context(), store.ItemQuery{Prefix: []string{"n1"}, Limit: 10})
			must(b, err)
		}
	})
}
