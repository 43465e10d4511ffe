package memory

import (
	"cmp"
	"time"

	"github.com/fermata/fermata/store/internal/mailbox"
)

// box is the rows of one thread's mailbox, with their indexes.
type box struct {
	entries map[int64]*mailbox.Entry
	keys    map[string]*mailbox.Entry
	byState index[mailbox.State, *mailbox.Entry]
	byWait  index[string, *mailbox.Entry]
	free    index[string, *mailbox.Entry] // by topic

	waits  map[string]*mailbox.Wait
	byRace index[string, *mailbox.Wait]
	// The rest hold only unsettled waits.
	listening index[string, *mailbox.Wait] // by topic
	questions index[struct{}, *mailbox.Wait]
	timers    index[struct{}, *mailbox.Wait] // soonest first
	audience  map[string]int
}

func newBox() *box {
	bySeq := func(a, b *mailbox.Entry) int { return cmp.Compare(a.Seq, b.Seq) }
	sooner := func(a, b *mailbox.Wait) int { return cmp.Or(a.Until.Compare(b.Until), mailbox.Older(a, b)) }
	return &box{
		entries: map[int64]*mailbox.Entry{}, keys: map[string]*mailbox.Entry{},
		byState: newIndex[mailbox.State](bySeq), byWait: newIndex[string](bySeq), free: newIndex[string](bySeq),
		waits: map[string]*mailbox.Wait{}, byRace: newIndex[string](mailbox.Older), listening: newIndex[string](mailbox.Older),
		questions: newIndex[struct{}](mailbox.Older), timers: newIndex[struct{}](sooner), audience: map[string]int{},
	}
}

func (b *box) pickEntries(s mailbox.Selection) (found []mailbox.Entry) {
	add := func(entries ...*mailbox.Entry) {
		for _, e := range entries {
			if e != nil {
				found = append(found, *e)
			}
		}
	}
	for _, seq := range s.Seqs {
		add(b.entries[seq])
	}
	for _, key := range s.Keys {
		add(b.keys[key])
	}
	for _, id := range s.Waits {
		add(b.byWait.groups[id]...)
	}
	for _, topic := range s.Topics {
		add(b.free.first(topic, s.Depth)...)
	}
	if s.AllHeld {
		add(b.byState.groups[mailbox.Held]...)
	}
	return found
}

func (b *box) pickWaits(s mailbox.Selection) (found []mailbox.Wait) {
	races := map[string]bool{}
	for _, race := range s.Races {
		races[race] = true
	}
	for _, id := range s.Waits {
		if w := b.waits[id]; w != nil {
			races[w.RaceKey()] = true
		}
	}
	for _, topic := range s.Topics {
		for _, w := range b.listening.first(topic, s.Depth) {
			races[w.RaceKey()] = true
		}
	}
	if s.AllWaits {
		for race := range b.byRace.groups {
			races[race] = true
		}
	}
	for race := range races {
		for _, w := range b.byRace.groups[race] {
			found = append(found, *w)
		}
	}
	return found
}

// save writes a diff, and returns when the mailbox is then due.
func (b *box) save(diff mailbox.Diff) time.Time {
	for _, seq := range diff.DropEntries {
		b.setEntry(b.entries[seq], false)
	}
	for _, e := range diff.AddEntries {
		b.setEntry(&e, true)
	}
	for _, e := range diff.PairEntries {
		b.setEntry(b.entries[e.Seq], false)
		b.setEntry(&e, true)
	}
	for _, id := range diff.DropWaits {
		b.setWait(b.waits[id], false)
	}
	for _, w := range diff.AddWaits {
		b.setWait(new(mailbox.Wait{Wait: cloneWait(w.Wait), Asks: w.Asks, Settled: w.Settled}), true)
	}
	for _, w := range diff.SettleWaits {
		b.setWait(b.waits[w.ID], false)
		b.setWait(&w, true)
	}
	if diff.Tally.Ready > 0 {
		return mailbox.AtOnce
	}
	if timers := b.timers.groups[struct{}{}]; len(timers) > 0 {
		return timers[0].Until
	}
	return time.Time{}
}

// setEntry adds an entry to all its indexes, or removes it from them.
func (b *box) setEntry(e *mailbox.Entry, present bool) {
	set(b.entries, e.Seq, e, present)
	b.byState.set(e.State(), e, present)
	if e.Key != "" {
		set(b.keys, e.Key, e, present)
	}
	if e.Wait != "" {
		b.byWait.set(e.Wait, e, present)
	}
	if e.State() == mailbox.Free {
		b.free.set(e.Topic, e, present)
	}
}

// setWait adds a wait to all its indexes, or removes it from them.
func (b *box) setWait(w *mailbox.Wait, present bool) {
	set(b.waits, w.ID, w, present)
	b.byRace.set(w.RaceKey(), w, present)
	if w.Settled != mailbox.Unsettled {
		return
	}
	if w.Topic != "" {
		b.listening.set(w.Topic, w, present)
	}
	if !w.Until.IsZero() {
		b.timers.set(struct{}{}, w, present)
	}
	if !w.Asks {
		return
	}
	b.questions.set(struct{}{}, w, present)
	for _, name := range w.Audience {
		count := b.audience[name] - 1
		if present {
			count = b.audience[name] + 1
		}
		set(b.audience, name, count, count > 0)
	}
}

func set[K comparable, V any](m map[K]V, key K, value V, present bool) {
	if present {
		m[key] = value
	} else {
		delete(m, key)
	}
}
