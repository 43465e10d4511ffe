package storetest

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/fermata/fermata/store"
)

func (s subject) absent(thread string) {
	s.Helper()
	s.fails("Get "+thread, errOf(s.store.Get(s.Context(), thread)), store.ErrNotFound)
	s.equal("journal of "+thread, len(s.journal(thread)), 0)
	s.equal(thread+" is listed", slices.Contains(s.ids(store.Filter{}), thread), false)
}

func testExistence(s subject) {
	ctx := s.Context()
	s.absent("t")
	lease := newLease("t")
	thread, err := s.store.Acquire(ctx, lease)
	s.ok(err)
	s.equal("thread from the first Acquire", thread, store.Thread{ID: "t"})
	s.absent("t")
	s.fails("Acquire of a leased thread that does not exist", errOf(s.store.Acquire(ctx, newLease("t"))), store.ErrBusy)
	s.ok(s.store.Release(ctx, lease))
	s.absent("t")

	s.append(s.acquire("appended"), store.Batch{})
	s.annotate("annotated", nil)
	lease = s.acquire("both")
	s.annotate("both", nil)
	s.ok(s.store.Release(ctx, lease))
	s.equal("threads", s.ids(store.Filter{}), []string{"annotated", "appended", "both"})
	s.equal("head with no records", s.get("appended").Head, int64(0))
}

func testReadRanges(s subject) {
	lease := s.start("t", 3)
	s.append(lease, store.Batch{Records: records(4, 4)})
	s.append(lease, store.Batch{Records: records(5, 3000)})
	s.start("u", 10)
	s.equal("head", s.get("t").Head, int64(3000))
	for _, span := range [][2]int64{
		{1, 1}, {2, 2}, {2, 6}, {4, 4}, {5, 5}, {1000, 2100}, {3000, 3000}, {2999, math.MaxInt64}, {math.MinInt64, 2},
		{0, 0}, {7, 6}, {3001, 4000}, {math.MaxInt64, math.MinInt64},
	} {
		got, err := s.store.Read(s.Context(), "t", span[0], span[1])
		s.ok(err)
		s.equal(fmt.Sprint("records in ", span), got, records(max(span[0], 1), min(span[1], 3000)))
	}
}

func testRecordsAreOpaque(s subject) {
	const id = `it's "a" \ %_? ü 🎵`
	want := []store.Record{
		{Seq: 1},
		{Seq: 2, Data: []byte("\x00\xff\xfe 🎵 \\u0000")},
		{Seq: 3, Data: bytes.Repeat([]byte("large\x00"), 400_000)},
		{Seq: 4, Data: []byte{}},
	}
	s.append(s.acquire(id), store.Batch{Records: want})
	same := func(a, b store.Record) bool { return a.Seq == b.Seq && bytes.Equal(a.Data, b.Data) }
	s.equal("records are the same", slices.EqualFunc(s.journal(id), want, same), true)
	s.equal("ID", s.ids(store.Filter{IDs: []string{id}}), []string{id})
}

func testAppendFollowsHead(s subject) {
	lease := s.start("t", 3)
	before := s.get("t")
	for what, offered := range map[string][]store.Record{
		"gap":        records(5, 5),
		"overlap":    records(3, 4),
		"other data": {{Seq: 3, Data: []byte("other")}},
	} {
		s.fails(what, s.store.Append(s.Context(), lease, store.Batch{Records: offered}), store.ErrConflict)
		batch := store.Batch{Records: offered, Summary: &store.Summary{Status: "x"}, Metadata: store.Metadata{"k": []byte("1")}, Release: true}
		s.fails(what, s.store.Append(s.Context(), lease, batch), store.ErrConflict)
	}
	s.equal("thread", s.get("t"), before)
	s.equal("journal", s.journal("t"), records(1, 3))

	const late = 1 << 40
	lease = s.acquire("late")
	s.append(lease, store.Batch{Records: records(late, late+1)})
	s.append(lease, store.Batch{Records: records(late+2, late+2)})
	s.fails("records before the first", s.store.Append(s.Context(), lease, store.Batch{Records: records(1, 1)}), store.ErrConflict)
	s.equal("journal that begins above 1", s.journal("late"), records(late, late+2))
	s.equal("its head", s.get("late").Head, int64(late+2))
}

func testAppendRepeats(s subject) {
	lease := s.acquire("t")
	first := store.Batch{Records: records(1, 3), Summary: &store.Summary{Status: "first"}, Metadata: store.Metadata{"k": []byte("1")}}
	second := store.Batch{Records: records(4, 5), Summary: &store.Summary{Status: "second"}, Metadata: store.Metadata{"k": []byte("2")}, Release: true}
	s.append(lease, first)
	s.append(lease, first)
	s.append(lease, second)
	s.append(lease, second)

	s.acquire("t")
	before := s.get("t")
	s.append(lease, first)
	s.append(lease, second)
	s.append(lease, store.Batch{Records: records(2, 4)})
	s.fails("a repeat with more", s.store.Append(s.Context(), lease, store.Batch{Records: records(4, 6)}), store.ErrLeaseLost)
	s.equal("thread", s.get("t"), before)
	s.equal("journal", s.journal("t"), records(1, 5))
}

func testAppendRace(s subject) {
	lease := s.acquire("t")
	for seq := range int64(3) {
		s.race(store.ErrConflict, func(i int) error {
			return s.store.Append(s.Context(), lease, store.Batch{Records: []store.Record{{Seq: seq + 1, Data: fmt.Append(nil, i)}}})
		})
	}
	s.equal("records", len(s.journal("t")), 3)
}

func testConcurrentThreads(s subject) {
	const threads, steps = 12, 10
	var group sync.WaitGroup
	for i := range threads {
		lease := s.acquire(fmt.Sprint(i))
		group.Go(func() {
			for head := int64(2); head <= 2*steps; head += 2 {
				s.fails("Append", s.store.Append(s.Context(), lease, store.Batch{Records: records(head-1, head)}), nil)
				s.fails("Renew", s.store.Renew(s.Context(), lease), nil)
				// A refusal must not harm the writes that share its commit.
				s.fails("Append past the head", s.store.Append(s.Context(), lease, store.Batch{Records: records(99, 99)}), store.ErrConflict)
				got, err := s.store.Read(s.Context(), lease.Thread, 1, math.MaxInt64)
				s.fails("Read", err, nil)
				s.equal("journal", got, records(1, head))
			}
		})
	}
	group.Wait()
}

func testCompact(s subject) {
	lease := s.start("t", 5)
	s.append(lease, store.Batch{Records: records(6, 20), Summary: &store.Summary{Status: "idle"}})
	s.append(lease, store.Batch{Records: records(21, 30)})
	s.start("other", 10)
	earlier := s.journal("t")

	want := records(8, 30)
	want[0].Data, want[1].Data, want[22].Data = []byte("snapshot"), nil, []byte("last")
	compaction := store.Compaction{Before: 8, Replace: []store.Record{want[22], want[0], want[1]}}
	for range 2 {
		s.ok(s.store.Compact(s.Context(), lease, compaction))
		s.equal("journal", s.journal("t"), want)
	}
	s.equal("records read earlier", earlier, records(1, 30))
	s.equal("other journal", s.journal("other"), records(1, 10))

	want[5].Data = []byte("middle")
	s.ok(s.store.Compact(s.Context(), lease, store.Compaction{Replace: want[5:6]}))
	s.equal("journal after a replacement alone", s.journal("t"), want)

	s.ok(s.store.Compact(s.Context(), lease, store.Compaction{Before: 30}))
	s.equal("summary", s.get("t").Summary, store.Summary{Status: "idle"})
	s.equal("head", s.get("t").Head, int64(30))
	s.append(lease, store.Batch{Records: records(31, 31)})
	s.equal("journal from the head", s.journal("t"), append(want[22:], records(31, 31)...))
}

func testCompactRefusals(s subject) {
	lease := s.start("t", 5)
	s.ok(s.store.Compact(s.Context(), lease, store.Compaction{Before: 2}))
	before := s.get("t")
	for what, compaction := range map[string]store.Compaction{
		"past the head":               {Before: 6},
		"replacing what it drops":     {Before: 4, Replace: []store.Record{{Seq: 4}, {Seq: 3}}},
		"replacing what was dropped":  {Replace: []store.Record{{Seq: 1}}},
		"replacing what is yet to be": {Before: 3, Replace: []store.Record{{Seq: 3}, {Seq: 6}}},
	} {
		s.fails(what, s.store.Compact(s.Context(), lease, compaction), store.ErrConflict)
	}
	s.equal("thread", s.get("t"), before)
	s.equal("journal", s.journal("t"), records(2, 5))
	s.fails("no such thread", s.store.Compact(s.Context(), s.acquire("none"), store.Compaction{}), store.ErrNotFound)
	s.absent("none")
}

func testDelete(s subject) {
	label := store.Metadata{"k": []byte("1")}
	s.start("other", 2)
	lease := s.start("t", 3)
	s.append(lease, store.Batch{Summary: &store.Summary{Status: "idle"}, Metadata: label})
	s.ok(s.store.Delete(s.Context(), lease))
	s.absent("t")
	s.fails("Append after Delete", s.store.Append(s.Context(), lease, store.Batch{Records: records(1, 3)}), store.ErrLeaseLost)
	s.equal("other journal", s.journal("other"), records(1, 2))

	s.start("t", 1)
	fresh := s.get("t")
	s.equal("thread made again", fresh, store.Thread{ID: "t", Head: 1, Leased: true, Created: fresh.Created, Updated: fresh.Updated})
	s.equal("threads with the old metadata", s.ids(store.Filter{Metadata: label}), []string{})

	s.ok(s.store.Delete(s.Context(), s.acquire("none")))
	s.acquire("none")
}
