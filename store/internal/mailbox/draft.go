package mailbox

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

// draft is the part of a mailbox that a change has read, with the change applied.
//
// Between commits nothing is left that could be paired. So a new pair needs a signal
// or a race that is fresh: one that this change has added or set free.
type draft struct {
	source Source
	head   int64
	// tally leaves out the waits in the draft, which diff counts back in.
	tally Tally

	// A row that the change has removed stays here as nil, so that a later read does
	// not bring it back.
	entries map[int64]*entry
	waits   map[string]*wait

	keys  map[string]*entry
	races map[string]*race
	// sought holds the IDs that a Selection.Waits has had.
	sought map[string]bool
	// horizons is by topic, for those that a Selection.Topics has had.
	horizons map[string]horizon
	depth    int

	droppedEntries []int64
	droppedWaits   []string
}

type entry struct {
	Entry
	stored, repaired, fresh bool
}

// wait keeps the Settled that it was read with. Its race has the present one.
type wait struct {
	Wait
	race   *race
	stored bool
}

type race struct {
	waits   []*wait
	settled int64
	fresh   bool
}

// overBy reports whether the race's time is up at t.
func (r *race) overBy(t time.Time) bool {
	return slices.ContainsFunc(r.waits, func(w *wait) bool { return !w.Until.IsZero() && !t.Before(w.Until) })
}

// begin starts a draft with its first read, which should pick all that the change is
// likely to need: each further one is a round trip.
func begin(source Source, first Selection) (*draft, error) {
	d := &draft{
		source: source, depth: firstDepth,
		entries: map[int64]*entry{}, waits: map[string]*wait{}, keys: map[string]*entry{},
		races: map[string]*race{}, sought: map[string]bool{}, horizons: map[string]horizon{},
	}
	first.Topics, first.Depth = slices.Compact(slices.Sorted(slices.Values(first.Topics))), d.depth
	rows, err := source(first)
	if err != nil {
		return nil, err
	}
	d.head, d.tally = rows.Head, rows.Tally
	d.merge(first, rows)
	return d, nil
}

func (d *draft) read(selection Selection) error {
	rows, err := d.source(selection)
	if err != nil {
		return err
	}
	d.merge(selection, rows)
	return nil
}

// seek reads those of the waits that it has not yet, with the entries that name them.
func (d *draft) seek(ids []string) error {
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == "" || d.sought[id] })
	if len(ids) == 0 {
		return nil
	}
	return d.read(Selection{Waits: ids})
}

func (d *draft) merge(selection Selection, rows Rows) {
	for _, row := range rows.Entries {
		if _, known := d.entries[row.Seq]; !known {
			d.index(&entry{Entry: row, stored: true})
		}
	}
	for _, row := range rows.Waits {
		if _, known := d.waits[row.ID]; !known {
			d.tally.countWait(&row, -1)
			d.join(&wait{Wait: row, stored: true}).settled = row.Settled
		}
	}
	for _, id := range selection.Waits {
		d.sought[id] = true
	}
	maps.Copy(d.horizons, horizons(selection, rows))
}

func (d *draft) index(e *entry) {
	d.entries[e.Seq] = e
	if e.Key != "" {
		d.keys[e.Key] = e
	}
}

func (d *draft) join(w *wait) *race {
	w.race = d.races[w.RaceKey()]
	if w.race == nil {
		w.race = &race{}
		d.races[w.RaceKey()] = w.race
	}
	d.waits[w.ID], w.race.waits = w, append(w.race.waits, w)
	return w.race
}

// add adds an entry that has its Seq. A signal is free.
func (d *draft) add(mail store.Mail) {
	d.tally.LastMail = max(d.tally.LastMail, mail.Seq)
	switch {
	case mail.Taken && mail.Key == "":
		return
	case mail.Taken:
		mail = store.Mail{Seq: mail.Seq, Kind: mail.Kind, Key: mail.Key, Taken: true}
	case mail.Kind == store.MailSignal:
		mail.Wait = ""
	}
	mail.Sent = contract.Instant(mail.Sent)
	e := &entry{Entry: Entry{Mail: mail, Size: int64(len(mail.Data))}, fresh: true}
	d.index(e)
	d.tally.countEntry(&e.Entry, 1)
}

// remove removes an entry with its key, and unsettles the race that it had settled.
func (d *draft) remove(e *entry) {
	d.entries[e.Seq] = nil
	delete(d.keys, e.Key)
	d.tally.countEntry(&e.Entry, -1)
	if e.stored {
		d.droppedEntries = append(d.droppedEntries, e.Seq)
	}
	if w := d.waits[e.Wait]; w != nil && w.race.settled == e.Seq {
		w.race.settled, w.race.fresh = Unsettled, true
	}
}

// pair gives a signal to a wait, or sets it free if there is no ID.
func (d *draft) pair(signal *entry, wait string) {
	d.tally.countEntry(&signal.Entry, -1)
	signal.Wait, signal.repaired, signal.fresh = wait, true, wait == ""
	d.tally.countEntry(&signal.Entry, 1)
}

// open adds a wait, which is settled if its race is.
func (d *draft) open(opened store.Wait) {
	if d.waits[opened.ID] == nil {
		opened.Until = contract.Instant(opened.Until)
		d.join(&wait{Wait: Wait{Wait: opened, Asks: len(opened.Question) > 0}}).fresh = true
	}
}

// close removes waits that are stored. If an entry had won a race through one of them,
// what is left of that race is unsettled.
func (d *draft) close(closing []*wait) {
	races := map[*race]bool{}
	for _, w := range closing {
		d.waits[w.ID], d.droppedWaits, races[w.race] = nil, append(d.droppedWaits, w.ID), true
		if winner := d.entries[w.race.settled]; winner != nil && winner.Wait == w.ID {
			w.race.settled = Unsettled
			if winner.Kind == store.MailSignal {
				d.pair(winner, "")
			}
		}
	}
	for r := range races {
		r.waits = slices.DeleteFunc(r.waits, func(w *wait) bool { return d.waits[w.ID] == nil })
		r.fresh = true // it may have lost its timer
		if len(r.waits) == 0 {
			r.settled = Unsettled
		}
	}
}

// inOrder returns the draft's entries that are in a state, oldest first.
func (d *draft) inOrder(state State) []*entry {
	var found []*entry
	for _, e := range d.entries {
		if e != nil && e.State() == state {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, func(a, b *entry) int { return cmp.Compare(a.Seq, b.Seq) })
	return found
}

// openWaits returns the draft's waits, oldest first.
func (d *draft) openWaits() []*wait {
	open := slices.DeleteFunc(slices.Collect(maps.Values(d.waits)), func(w *wait) bool { return w == nil })
	slices.SortFunc(open, func(a, b *wait) int { return Older(&a.Wait, &b.Wait) })
	return open
}

func (d *draft) diff() Diff {
	diff := Diff{DropEntries: d.droppedEntries, DropWaits: d.droppedWaits, Tally: d.tally}
	for _, seq := range slices.Sorted(maps.Keys(d.entries)) {
		switch e := d.entries[seq]; {
		case e == nil:
		case !e.stored:
			diff.AddEntries = append(diff.AddEntries, e.Entry)
		case e.repaired:
			diff.PairEntries = append(diff.PairEntries, e.Entry)
		}
	}
	for _, w := range d.openWaits() {
		row := w.Wait
		row.Settled = w.race.settled
		diff.Tally.countWait(&row, 1)
		if !w.stored {
			diff.AddWaits = append(diff.AddWaits, row)
		} else if row.Settled != w.Settled {
			diff.SettleWaits = append(diff.SettleWaits, row)
		}
	}
	return diff
}
