package memory

import (
	"cmp"
	"context"
	"iter"
	"maps"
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
		for t := range s.candidates(filter.IDs) {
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
			page.Threads = append(page.Threads, t.view(s.leased(t.id, now)))
		}
	})
	return page, err
}

func (s *Store) candidates(ids []string) iter.Seq[*thread] {
	if len(ids) == 0 {
		return maps.Values(s.threads)
	}
	named := make(map[string]*thread, len(ids))
	for _, id := range ids {
		if t := s.threads[id]; t != nil {
			named[id] = t
		}
	}
	return maps.Values(named)
}

func matcher(f *store.Filter) func(*thread) bool {
	labels := make(map[string]contract.Label, len(f.Metadata))
	for key, value := range f.Metadata {
		labels[key] = contract.LabelOf(key, value)
	}
	return func(t *thread) bool {
		switch summary := &t.summary; {
		case f.Graph != "" && summary.Graph != f.Graph,
			len(f.Statuses) > 0 && !slices.Contains(f.Statuses, summary.Status),
			f.Asking && len(summary.Interrupts) == 0,
			!f.DueBy.IsZero() && (summary.Deadline.IsZero() || summary.Deadline.After(f.DueBy)),
			!f.UpdatedBefore.IsZero() && !t.updated.Before(f.UpdatedBefore),
			t.id <= f.AfterID:
			return false
		}
		for key, label := range labels {
			if t.metadata[key].label != label {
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
		switch f.Order {
		case store.ByUpdated:
			return cmp.Or(b.updated.Compare(a.updated), strings.Compare(a.id, b.id))
		case store.ByCreated:
			return cmp.Or(b.created.Compare(a.created), strings.Compare(a.id, b.id))
		default:
			return strings.Compare(a.id, b.id)
		}
	}
}
