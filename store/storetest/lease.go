package storetest

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/store"
)

func testLeaseExcludes(s subject) {
	ctx := s.Context()
	first := s.start("t", 2)
	s.fails("second writer", errOf(s.store.Acquire(ctx, newLease("t"))), store.ErrBusy)
	s.acquire("other")

	again, err := s.store.Acquire(ctx, first)
	s.ok(err)
	s.equal("thread from a repeated Acquire", again, s.get("t"))
	s.equal("leased", again.Leased, true)

	s.ok(s.store.Release(ctx, newLease("t")))
	s.equal("leased after a stranger's Release", s.get("t").Leased, true)
	s.ok(s.store.Release(ctx, first))
	s.ok(s.store.Release(ctx, first))
	s.equal("leased after Release", s.get("t").Leased, false)

	s.append(s.acquire("t"), store.Batch{Records: records(3, 3), Release: true})
	s.equal("leased after a releasing Append", s.get("t").Leased, false)
	s.acquire("t")
}

// expire makes a lease run out without ending it.
func (s subject) expire(lease store.Lease) {
	s.Helper()
	lease.TTL = time.Millisecond
	s.ok(s.store.Renew(s.Context(), lease))
	s.eventually("the lease expires", func() bool { return !s.get(lease.Thread).Leased })
}

func testLeaseExpiry(s subject) {
	ctx := s.Context()
	lease := s.start("t", 1)
	s.expire(lease)
	s.append(lease, store.Batch{Records: records(2, 2)})
	s.ok(s.store.Renew(ctx, lease))
	s.fails("Acquire after Renew", errOf(s.store.Acquire(ctx, newLease("t"))), store.ErrBusy)

	s.expire(lease)
	brief := store.Lease{Thread: "t", Token: "brief", TTL: time.Millisecond}
	thread, err := s.store.Acquire(ctx, brief)
	s.ok(err)
	s.equal("head at takeover", thread.Head, int64(2))
	s.eventually("the lease from Acquire expires", func() bool { return !s.get("t").Leased })
	s.fails("Renew after a takeover that has itself expired", s.store.Renew(ctx, lease), store.ErrLeaseLost)
}

// race runs several calls at once and checks that exactly one wins.
func (s subject) race(loss error, call func(i int) error) {
	s.Helper()
	var (
		group sync.WaitGroup
		wins  atomic.Int32
	)
	for i := range 8 {
		group.Go(func() {
			if err := call(i); err == nil {
				wins.Add(1)
			} else if !errors.Is(err, loss) {
				s.Errorf("got error %v, want %v", err, loss)
			}
		})
	}
	group.Wait()
	s.equal("winners", wins.Load(), int32(1))
}

func testLeaseRace(s subject) {
	s.expire(s.start("expired", 1))
	s.ok(s.store.Release(s.Context(), s.start("released", 1)))
	for _, thread := range []string{"new", "expired", "released"} {
		s.race(store.ErrBusy, func(int) error { return errOf(s.store.Acquire(s.Context(), newLease(thread))) })
	}
}

func testFencing(s subject) {
	ctx := s.Context()
	overtaken := s.start("overtaken", 3)
	s.expire(overtaken)
	s.acquire("overtaken")
	released := s.start("released", 3)
	s.ok(s.store.Release(ctx, released))
	misplaced := s.start("own", 3)
	misplaced.Thread = "misplaced"
	s.start("misplaced", 3)

	for _, lost := range []store.Lease{overtaken, released, misplaced} {
		name, before := lost.Thread, s.get(lost.Thread)
		summary := &store.Summary{Status: "stale"}
		for _, batch := range []store.Batch{
			{Records: records(4, 4)},
			{Records: records(9, 9)},
			{Summary: summary},
			{Records: records(4, 4), Summary: summary, Metadata: store.Metadata{"k": []byte("1")}, Release: true},
		} {
			s.fails(name+" Append", s.store.Append(ctx, lost, batch), store.ErrLeaseLost)
		}
		s.fails(name+" Renew", s.store.Renew(ctx, lost), store.ErrLeaseLost)
		s.fails(name+" Compact", s.store.Compact(ctx, lost, store.Compaction{Before: 3}), store.ErrLeaseLost)
		s.fails(name+" Delete", s.store.Delete(ctx, lost), store.ErrLeaseLost)
		s.ok(s.store.Release(ctx, lost))
		s.equal(name+" thread", s.get(name), before)
		s.equal(name+" journal", s.journal(name), records(1, 3))
	}
	s.fails("Append with no Acquire", s.store.Append(ctx, newLease("new"), store.Batch{Records: records(1, 1)}), store.ErrLeaseLost)
	s.absent("new")
}
