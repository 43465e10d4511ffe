package storetest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/fermata/fermata/store"
)

func testSummary(s subject) {
	want := store.Summary{
		Graph: "deploy", Status: "paused", Snapshot: 1<<53 + 1, Stamp: "stamp", Interrupts: []byte("\x00\xff?"),
		Deadline: time.Date(2400, 2, 3, 4, 5, 6, 123456000, time.FixedZone("", 3600)),
	}
	lease := s.acquire("t")
	s.append(lease, store.Batch{Records: records(1, 1), Summary: new(want)})
	s.append(lease, store.Batch{Records: records(2, 2)})
	s.append(lease, store.Batch{Metadata: store.Metadata{"k": []byte("1")}})
	s.annotate("t", store.Metadata{"k": []byte("2")})
	thread := s.get("t")
	s.equal("summary", thread.Summary, want)
	page, err := s.store.List(s.Context(), store.Filter{})
	s.ok(err)
	s.equal("listed thread", page.Threads, []store.Thread{thread})

	s.append(lease, store.Batch{Summary: &store.Summary{Interrupts: []byte{}}})
	s.equal("replaced summary", s.get("t").Summary, store.Summary{})
	s.equal("head", s.get("t").Head, int64(2))
	s.equal("threads asking", s.ids(store.Filter{Asking: true}), []string{})
}

func testTimes(s subject) {
	lease := s.start("t", 1)
	start := s.get("t")
	if start.Created.IsZero() || start.Updated.Before(start.Created) {
		s.Errorf("created %v, updated %v", start.Created, start.Updated)
	}
	ctx, summary, patch := s.Context(), &store.Summary{Status: "idle"}, store.Metadata{"k": []byte("1")}
	for _, write := range []struct {
		what  string
		moves bool
		do    func() error
	}{
		{"records", false, func() error { return s.store.Append(ctx, lease, store.Batch{Records: records(2, 2)}) }},
		{"Renew", false, func() error { return s.store.Renew(ctx, lease) }},
		{"summary", true, func() error { return s.store.Append(ctx, lease, store.Batch{Summary: summary}) }},
		{"metadata", true, func() error { return s.store.Append(ctx, lease, store.Batch{Metadata: patch}) }},
		{"Annotate", true, func() error { return s.store.Annotate(ctx, "t", patch) }},
		{"Compact", false, func() error { return s.store.Compact(ctx, lease, store.Compaction{Before: 2}) }},
		{"Release", false, func() error { return s.store.Release(ctx, lease) }},
	} {
		before := s.get("t")
		s.tick("t")
		s.ok(write.do())
		s.equal("Updated moved by "+write.what, s.get("t").Updated.After(before.Updated), write.moves)
	}
	s.equal("Created", s.get("t").Created, start.Created)
}

func testMetadata(s subject) {
	want := store.Metadata{
		"nul":    []byte(`"a\u0000b \\u0000 🎵 <&>"`),
		"big":    []byte(`123456789012345678901234567890`),
		"nested": []byte(`{"z": 1.10, "a\u0000": [1e400, null]}`),
		"null":   []byte(`null`),
		`a."b"`:  []byte(`true`),
	}
	s.annotate("t", want)
	s.equal("metadata", s.get("t").Metadata, want)

	lease := s.acquire("t")
	s.append(lease, store.Batch{Metadata: store.Metadata{"big": nil, "new": []byte("1"), "never": {}}})
	s.annotate("t", store.Metadata{"null": {}, "nul": []byte("2")})
	delete(want, "big")
	delete(want, "null")
	want["new"], want["nul"] = []byte("1"), []byte("2")
	clear(s.get("t").Metadata)
	s.equal("patched metadata", s.get("t").Metadata, want)
	s.ok(s.store.Renew(s.Context(), lease))
}

func testAnnotateRace(s subject) {
	lease, want := s.acquire("t"), store.Metadata{}
	var group sync.WaitGroup
	for i := range 12 {
		key, value := fmt.Sprint("k", i), fmt.Append(nil, i)
		want[key] = value
		group.Go(func() {
			if patch := (store.Metadata{key: value}); i%2 == 0 {
				s.fails("Annotate", s.store.Annotate(s.Context(), "t", patch), nil)
			} else {
				s.fails("Append", s.store.Append(s.Context(), lease, store.Batch{Metadata: patch}), nil)
			}
		})
	}
	group.Wait()
	s.equal("metadata", s.get("t").Metadata, want)
	s.equal("threads with all of it", s.ids(store.Filter{Metadata: want}), []string{"t"})
}

// callAll calls every method that names a thread, and returns the errors.
func (s subject) callAll(ctx context.Context, lease store.Lease) map[string]error {
	return map[string]error{
		"Acquire":  errOf(s.store.Acquire(ctx, lease)),
		"Renew":    s.store.Renew(ctx, lease),
		"Append":   s.store.Append(ctx, lease, store.Batch{Records: records(2, 2)}),
		"Read":     errOf(s.store.Read(ctx, lease.Thread, 1, 1)),
		"Get":      errOf(s.store.Get(ctx, lease.Thread)),
		"Annotate": s.store.Annotate(ctx, lease.Thread, store.Metadata{"k": []byte("1")}),
		"Compact":  s.store.Compact(ctx, lease, store.Compaction{}),
		"Delete":   s.store.Delete(ctx, lease),
		"Release":  s.store.Release(ctx, lease),
	}
}

func testInvalidArguments(s subject) {
	ctx, longest := s.Context(), strings.Repeat("x", store.MaxIDBytes)
	lease := s.start(longest, 1)
	before := s.get(longest)
	for _, id := range []string{"", "a\x00b", "\xff", longest + "x"} {
		for method, err := range s.callAll(ctx, newLease(id)) {
			s.fails(fmt.Sprintf("%s %.9q", method, id), err, store.ErrInvalid)
		}
	}
	for what, patch := range map[string]store.Metadata{
		"empty key":  {"": []byte("1")},
		"NUL in key": {"a\x00": []byte("1")},
		"not JSON":   {"k": []byte("{")},
		"not UTF-8":  {"k": []byte("\"\xff\"")},
		"too large":  {"k": []byte(strings.Repeat("1", store.MaxMetadataBytes))},
	} {
		s.fails("Annotate: "+what, s.store.Annotate(ctx, longest, patch), store.ErrInvalid)
		s.fails("Append: "+what, s.store.Append(ctx, lease, store.Batch{Records: records(2, 2), Metadata: patch}), store.ErrInvalid)
		s.fails("List: "+what, errOf(s.store.List(ctx, store.Filter{Metadata: patch})), store.ErrInvalid)
	}
	for what, err := range map[string]error{
		"no token":        errOf(s.store.Acquire(ctx, store.Lease{Thread: "t", TTL: time.Hour})),
		"no TTL":          errOf(s.store.Acquire(ctx, store.Lease{Thread: "t", Token: "token"})),
		"record 0":        s.store.Append(ctx, lease, store.Batch{Records: records(0, 1)}),
		"skipped record":  s.store.Append(ctx, lease, store.Batch{Records: []store.Record{{Seq: 2}, {Seq: 4}}}),
		"NUL in summary":  s.store.Append(ctx, lease, store.Batch{Summary: &store.Summary{Graph: "\x00"}}),
		"negative limit":  errOf(s.store.List(ctx, store.Filter{Limit: -1})),
		"negative offset": errOf(s.store.List(ctx, store.Filter{Offset: -1})),
		"unknown order":   errOf(s.store.List(ctx, store.Filter{Order: 99})),
		"no filter value": errOf(s.store.List(ctx, store.Filter{Metadata: store.Metadata{"k": nil}})),
	} {
		s.fails(what, err, store.ErrInvalid)
	}
	s.equal("thread", s.get(longest), before)
}

func testCancelled(s subject) {
	lease := s.start("t", 1)
	before := s.get("t")
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	for method, err := range s.callAll(ctx, lease) {
		s.fails(method, err, context.Canceled)
	}
	s.fails("List", errOf(s.store.List(ctx, store.Filter{})), context.Canceled)
	s.equal("thread", s.get("t"), before)
}

func testClosed(s subject) {
	lease := s.start("t", 1)
	s.close(s.store)
	for method, err := range s.callAll(s.Context(), lease) {
		s.fails(method, err, store.ErrClosed)
	}
	s.fails("List", errOf(s.store.List(s.Context(), store.Filter{})), store.ErrClosed)
}
