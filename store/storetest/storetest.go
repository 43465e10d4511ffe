// Package storetest checks that an implementation of [store.Store] keeps the
// whole contract. The stores that come with Fermata pass the same suite.
package storetest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fermata/fermata/store"
)

// Run runs the suite as subtests of t. Each calls open for an empty store, which
// open should arrange to clean up. If the store is an [io.Closer], one of them
// closes it first.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(subject)
	}{
		{"Existence", testExistence},
		{"LeaseExcludes", testLeaseExcludes},
		{"LeaseExpiry", testLeaseExpiry},
		{"LeaseRace", testLeaseRace},
		{"Fencing", testFencing},
		{"ReadRanges", testReadRanges},
		{"RecordsAreOpaque", testRecordsAreOpaque},
		{"AppendFollowsHead", testAppendFollowsHead},
		{"AppendRepeats", testAppendRepeats},
		{"AppendRace", testAppendRace},
		{"ConcurrentThreads", testConcurrentThreads},
		{"Compact", testCompact},
		{"CompactRefusals", testCompactRefusals},
		{"Delete", testDelete},
		{"Summary", testSummary},
		{"Times", testTimes},
		{"Metadata", testMetadata},
		{"AnnotateRace", testAnnotateRace},
		{"ListFilters", testListFilters},
		{"ListMetadata", testListMetadata},
		{"ListOrder", testListOrder},
		{"ListPages", testListPages},
		{"InvalidArguments", testInvalidArguments},
		{"Cancelled", testCancelled},
		{"Closed", testClosed},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(subject{checker{t}, open(t)}) })
	}
}

type checker struct{ *testing.T }

func (c checker) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c checker) fails(what string, err, want error) {
	c.Helper()
	if !errors.Is(err, want) {
		c.Errorf("%s: got error %v, want %v", what, err, want)
	}
}

func (c checker) equal(what string, got, want any) {
	c.Helper()
	if !cmp.Equal(want, got, cmpopts.EquateEmpty()) {
		c.Errorf("%s (-want +got):\n%.4000s", what, cmp.Diff(want, got, cmpopts.EquateEmpty()))
	}
}

// eventually polls, as only the store's own clock can tell when time has passed.
func (c checker) eventually(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

// subject is the store under test, with shorthand for calls that must succeed.
type subject struct {
	checker
	store store.Store
}

func newLease(thread string) store.Lease {
	return store.Lease{Thread: thread, Token: rand.Text(), TTL: time.Hour}
}

func (s subject) acquire(thread string) store.Lease {
	s.Helper()
	lease := newLease(thread)
	_, err := s.store.Acquire(s.Context(), lease)
	s.ok(err)
	return lease
}

func (s subject) append(lease store.Lease, batch store.Batch) {
	s.Helper()
	s.ok(s.store.Append(s.Context(), lease, batch))
}

// start makes a thread with records 1 to head, and keeps its lease.
func (s subject) start(thread string, head int64) store.Lease {
	s.Helper()
	lease := s.acquire(thread)
	s.append(lease, store.Batch{Records: records(1, head)})
	return lease
}

func (s subject) annotate(thread string, patch store.Metadata) {
	s.Helper()
	s.ok(s.store.Annotate(s.Context(), thread, patch))
}

func (s subject) get(thread string) store.Thread {
	s.Helper()
	found, err := s.store.Get(s.Context(), thread)
	s.ok(err)
	return found
}

func (s subject) journal(thread string) []store.Record {
	s.Helper()
	all, err := s.store.Read(s.Context(), thread, 0, math.MaxInt64)
	s.ok(err)
	return all
}

func (s subject) ids(filter store.Filter) []string {
	s.Helper()
	page, err := s.store.List(s.Context(), filter)
	s.ok(err)
	ids := make([]string, len(page.Threads))
	for i, thread := range page.Threads {
		ids[i] = thread.ID
	}
	return ids
}

// tick returns once the store's clock has moved on from the thread's last update.
func (s subject) tick(thread string) {
	s.Helper()
	const clock = "clock"
	since := s.get(thread).Updated
	s.eventually("the clock moves", func() bool {
		s.annotate(clock, store.Metadata{"tick": []byte("1")})
		return s.get(clock).Updated.After(since)
	})
	s.ok(s.store.Delete(s.Context(), s.acquire(clock)))
}

func (c checker) close(subject any) {
	c.Helper()
	closer, ok := subject.(io.Closer)
	if !ok {
		c.Skip("the store has no Close")
	}
	c.ok(closer.Close())
	c.ok(closer.Close())
}

func records(first, last int64) []store.Record {
	var all []store.Record
	for seq := first; seq <= last; seq++ {
		all = append(all, store.Record{Seq: seq, Data: fmt.Appendf(nil, "record %d", seq)})
	}
	return all
}

func errOf[T any](_ T, err error) error { return err }
