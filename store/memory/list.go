package memory

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

// List implements [store.Store].
func (s *Store) List(ctx context.Context, filter store.Filter) (store.Page, error) {
	if err := contract.CheckFilter(&filter); err != nil {
		return store.Page{}, err
	}
	matches := matcher(&filter)
	best := contract.NewTop(filter.Offset, filter.Limit, ordering(&filter))
	var page store.Page
	err := s.read(ctx, func() {
		for _, t := range slices.Backward(s.candidates(filter.IDs)) { // newest first, as most lists are
			if !matches(t) {
				continue
			}
			best.Add(t)
			if filter.Count {
				page.Total++
			}
		}
		now := time.Now()
		for _, t := range best.Page() {
			page.Threads = append(page.Threads, t.describe(s.leased(t.id, now)))
		}
	})
	return page, err
}

func (s *Store) candidates(ids []string) []*thread {
	if len(ids) == 0 {
		return s.all
	}
	var named []*thread
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if t := s.threads[id]; t != nil {
			named = append(named, t)
		}
	}
	return named
}

func matcher(f *store.Filter) func(*thread) bool {
	var labels []contract.Label
	for key, value := range f.Metadata {
		labels = append(labels, contract.LabelOf(key, value))
	}
	return func(t *thread) bool {
		switch summary := &t.summary; {
		case f.Graph != "" && summary.Graph != f.Graph,
			len(f.Statuses) > 0 && !slices.Contains(f.Statuses, summary.Status),
			f.Asking && len(summary.Interrupts) == 0 && t.tally.Questions == 0,
			len(f.Audience) > 0 && !t.asks(f.Audience),
			!f.DueBy.IsZero() && !t.dueBy(f.DueBy),
			!f.UpdatedBefore.IsZero() && !t.updated.Before(f.UpdatedBefore),
			f.AfterID != "" && t.id <= f.AfterID:
			return false
		}
		for _, label := range labels {
			if !slices.ContainsFunc(t.metadata, func(e entry) bool { return e.label == label }) {
				return false
			}
		}
		return true
	}
}

func ordering(f *store.Filter) func(a, b *thread) int {
	return func(a, b *thread) int {
		if f.Reverse {
			a, b = b, a
		}
		var rank int
		switch f.Order {
		case store.ByUpdated:
			rank = b.updated.Compare(a.updated)
		case store.ByCreated:
			rank = b.created.Compare(a.created)
		}
		if rank != 0 {
			return rank
		}
		return strings.Compare(a.id, b.id)
	}
}
