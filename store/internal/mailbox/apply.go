package mailbox

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

// Reach says when a batch concerns a mailbox. Most concern none, and a store writes
// those without a look at it.
type Reach int

// The reaches of a batch.
const (
	Never Reach = iota
	// UnlessEmpty leaves a mailbox as it is if its tally is [Tally.Empty].
	UnlessEmpty
	Always
)

// ReachOf returns the reach of a batch.
func ReachOf(batch store.Batch) Reach {
	switch c := batch.Mail; {
	case c == nil && batch.Summary == nil:
		return Never
	case c == nil:
		return UnlessEmpty
	case len(c.Take)+len(c.Close)+len(c.Open)+len(c.Settle)+len(c.Put) > 0:
		return Always
	case c.Guard || c.Replace:
		return UnlessEmpty
	default:
		return Never
	}
}

// Concerns reports whether a batch with this reach must be decided by [Apply].
func (r Reach) Concerns(tally Tally) bool {
	return r == Always || r == UnlessEmpty && !tally.Empty()
}

// Apply decides what a batch that has been checked does to a mailbox.
func Apply(source Source, batch store.Batch) (Diff, error) {
	blind := batch.Mail == nil && batch.Summary != nil
	change := cmp.Or(batch.Mail, &store.MailChange{Replace: blind})
	d, err := begin(source, selectionFor(change))
	if err != nil {
		return Diff{}, err
	}
	if blind && d.tally.Unread > d.tally.Signals {
		return Diff{}, fmt.Errorf("%w: the writer cannot see the mailbox, which holds an answer or a cancellation; give the store's wrapper an Unwrap method", store.ErrConflict)
	}
	taking, allThere := d.taking(change)
	if err := d.seek(waitsOf(taking)); err != nil {
		return Diff{}, err
	}
	closing := d.closing(change)
	if change.Guard && !allThere {
		return Diff{}, store.ErrMailChanged
	}
	for _, e := range taking {
		d.remove(e)
		d.add(store.Mail{Seq: e.Seq, Kind: e.Kind, Key: e.Key, Taken: true})
	}
	if change.Guard {
		if err := d.guard(change.Seen, closing); err != nil {
			return Diff{}, err
		}
	}
	d.close(closing)
	for _, w := range change.Open {
		d.open(w)
	}
	if len(change.Settle) > 0 { // the mail that is there came before this commit
		if err := d.pairAll(); err != nil {
			return Diff{}, err
		}
	}
	for _, key := range change.Settle {
		if r := d.races[key]; r != nil && len(r.waits) > 0 && r.settled == Unsettled {
			r.settled = ByHolder
		}
	}
	_, last := contract.Span(batch.Records)
	for _, mail := range change.Put {
		if mail.Seq == 0 {
			mail.Seq, mail.Head = d.tally.LastMail+1, cmp.Or(mail.Head, last, d.head)
		}
		d.put(mail)
	}
	return d.finish()
}

func selectionFor(change *store.MailChange) Selection {
	s := Selection{
		Seqs: slices.Clone(change.Take), Waits: slices.Clone(change.Close), Races: slices.Clone(change.Settle),
		AllHeld: change.Replace, AllWaits: change.Replace,
	}
	for _, w := range change.Open {
		s.Waits, s.Races = append(s.Waits, w.ID), append(s.Races, cmp.Or(w.Race, w.ID))
		if w.Topic != "" {
			s.Topics = append(s.Topics, w.Topic)
		}
	}
	for _, mail := range change.Put {
		if mail.Seq != 0 {
			s.Seqs = append(s.Seqs, mail.Seq)
		}
	}
	s.pickFor(change.Put)
	return s
}

// taking returns those of the entries to take that are there.
func (d *draft) taking(change *store.MailChange) (found []*entry, all bool) {
	seqs := slices.Compact(slices.Sorted(slices.Values(change.Take)))
	for _, seq := range seqs {
		if e := d.entries[seq]; e != nil && !e.Taken {
			found = append(found, e)
		}
	}
	return found, len(found) == len(seqs)
}

// closing returns the waits to close.
func (d *draft) closing(change *store.MailChange) []*wait {
	named, kept := map[string]bool{}, map[string]bool{}
	for _, id := range change.Close {
		named[id] = true
	}
	for _, w := range change.Open {
		kept[w.ID] = true
	}
	return slices.DeleteFunc(d.openWaits(), func(w *wait) bool { return !named[w.ID] && (!change.Replace || kept[w.ID]) })
}

// guard refuses a change that mail above seen has overtaken. What the change takes is
// gone by now, and does not count.
func (d *draft) guard(seen int64, closing []*wait) error {
	if slices.ContainsFunc(closing, func(w *wait) bool { return w.race.settled > seen }) {
		return store.ErrMailChanged
	}
	if d.tally.Cancels == 0 || d.tally.LastMail <= seen {
		return nil
	}
	if err := d.read(Selection{AllHeld: true}); err != nil {
		return err
	}
	if slices.ContainsFunc(d.inOrder(Held), func(e *entry) bool { return e.Kind == store.MailCancel && e.Seq > seen }) {
		return store.ErrMailChanged
	}
	return nil
}

// put adds an entry in place of the taken ones with its Seq or Key. If one of those has
// not been taken, that stays instead.
func (d *draft) put(mail store.Mail) {
	rivals := slices.Compact([]*entry{d.entries[mail.Seq], d.keys[mail.Key]})
	rivals = slices.DeleteFunc(rivals, func(e *entry) bool { return e == nil })
	if slices.ContainsFunc(rivals, func(e *entry) bool { return !e.Taken }) {
		return
	}
	for _, e := range rivals {
		d.remove(e)
	}
	d.add(mail)
}
