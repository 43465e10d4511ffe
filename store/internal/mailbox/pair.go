package mailbox

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fermata/fermata/store"
)

// A topic's signals and waits are read firstDepth at a time, which is enough to take
// one and wait for the next, and then depthGrowth times as many until that suffices.
const (
	firstDepth  = 3
	depthGrowth = 8
)

// horizon is how far a topic has been read: up to the free signal with this Seq, and
// up to this unsettled wait. A zero value means to the end.
type horizon struct {
	signal int64
	wait   *Wait
}

func horizons(selection Selection, rows Rows) map[string]horizon {
	if len(selection.Topics) == 0 {
		return nil
	}
	signals, waits := map[string][]int64{}, map[string][]*Wait{}
	for i := range rows.Entries {
		if e := &rows.Entries[i]; e.State() == Free {
			signals[e.Topic] = append(signals[e.Topic], e.Seq)
		}
	}
	for i := range rows.Waits {
		if w := &rows.Waits[i]; w.Settled == Unsettled {
			waits[w.Topic] = append(waits[w.Topic], w)
		}
	}
	found := map[string]horizon{}
	for _, topic := range selection.Topics {
		var h horizon
		if seqs := slices.Compact(slices.Sorted(slices.Values(signals[topic]))); len(seqs) >= selection.Depth {
			h.signal = seqs[selection.Depth-1]
		}
		queue := slices.SortedFunc(slices.Values(waits[topic]), Older)
		if queue = slices.CompactFunc(queue, func(a, b *Wait) bool { return a.ID == b.ID }); len(queue) >= selection.Depth {
			h.wait = queue[selection.Depth-1]
		}
		found[topic] = h
	}
	return found
}

// pairAnswers lets the answers that are in the mailbox settle the questions that are
// fresh, whatever the time: they have been accepted.
func (d *draft) pairAnswers() error {
	if d.tally.Unread == d.tally.Signals {
		return nil
	}
	var questions []string
	for id, w := range d.waits {
		if w != nil && w.Asks && w.race.fresh && w.race.settled == Unsettled {
			questions = append(questions, id)
		}
	}
	if err := d.seek(questions); err != nil {
		return err
	}
	for _, e := range d.inOrder(Held) {
		if w := d.waits[e.Wait]; e.Kind == store.MailAnswer && w != nil && w.Asks && w.race.settled == Unsettled {
			w.race.settled = e.Seq
		}
	}
	return nil
}

// pairSignals gives each free signal, oldest first, to the oldest wait that will have it.
func (d *draft) pairSignals() error {
	for d.tally.Signals > 0 {
		topics := d.freshTopics()
		unread := slices.ContainsFunc(topics, func(topic string) bool {
			_, read := d.horizons[topic]
			return !read
		})
		if !unread {
			if done := d.pairWithinHorizons(topics); done {
				break
			}
			d.depth *= depthGrowth
		}
		if err := d.read(Selection{Topics: topics, Depth: d.depth}); err != nil {
			return err
		}
	}
	return nil
}

// freshTopics returns the topics on which a new pair is possible.
func (d *draft) freshTopics() []string {
	topics := map[string]bool{}
	for _, e := range d.entries {
		if e != nil && e.fresh && e.State() == Free {
			topics[e.Topic] = true
		}
	}
	for _, w := range d.waits {
		if w != nil && w.Topic != "" && w.race.fresh && w.race.settled == Unsettled {
			topics[w.Topic] = true
		}
	}
	return slices.Sorted(maps.Keys(topics))
}

// pairWithinHorizons pairs what the draft holds. It returns false on reaching a pair
// that a row past a horizon could change. The pairs made until then stand.
func (d *draft) pairWithinHorizons(topics []string) (done bool) {
	queues := map[string][]*wait{}
	for _, w := range d.openWaits() {
		queues[w.Topic] = append(queues[w.Topic], w)
	}
	// Signals that have not been read could come next on these topics, in this order.
	cut := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return d.horizons[topic].signal == 0 })
	slices.SortFunc(cut, func(a, b string) int { return cmp.Compare(d.horizons[a].signal, d.horizons[b].signal) })
	wantsUnread := func(topic string) bool {
		return slices.ContainsFunc(queues[topic], func(w *wait) bool { return w.race.fresh && w.race.settled == Unsettled })
	}
	for _, signal := range d.inOrder(Free) {
		for ; len(cut) > 0 && d.horizons[cut[0]].signal < signal.Seq; cut = cut[1:] {
			if wantsUnread(cut[0]) {
				return false
			}
		}
		queue := queues[signal.Topic]
		for len(queue) > 0 && queue[0].race.settled != Unsettled {
			queue = queue[1:]
		}
		queues[signal.Topic] = queue
		i := slices.IndexFunc(queue, func(w *wait) bool { return w.race.settled == Unsettled && !w.race.overBy(signal.Sent) })
		if last := d.horizons[signal.Topic].wait; signal.fresh && last != nil && (i < 0 || Older(last, &queue[i].Wait) < 0) {
			return false
		}
		if i >= 0 {
			queue[i].race.settled = signal.Seq
			d.pair(signal, queue[i].ID)
		}
	}
	return !slices.ContainsFunc(cut, wantsUnread)
}
