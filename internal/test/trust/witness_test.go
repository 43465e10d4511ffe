//go:build unix

package trust

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// event is something that the workload or its driver did.
type event struct {
	What, Thread string
	// Name is the workload's own name for it, and Key is Fermata's.
	Name, Key string
	// Frame tells the calls of graphs apart.
	Frame string
	Step  int
}

const (
	entered  = "entered"  // a task began
	acted    = "acted"    // an effect happened
	returned = "returned" // Do returned the effect's result
	found    = "found"    // the driver found a question open
	accepted = "accepted" // Resume returned, or a node saw the answer
)

func ignore(event) {}

// witness holds events to the promise. It is safe for concurrent use.
type witness struct {
	report func(format string, args ...any)
	mode   fermata.Durability

	mu sync.Mutex
	// past has each event without its key, and recorded the keys of finished work.
	past, recorded map[event]bool
	keys           map[event]string
	names          map[string]event
	steps          map[event]int
	// repeats counts the effects that happened again.
	repeats int
}

func newWitness(t testing.TB, mode fermata.Durability) *witness {
	return &witness{
		report: t.Errorf, mode: mode, past: map[event]bool{}, recorded: map[event]bool{},
		keys: map[event]string{}, names: map[string]event{}, steps: map[event]int{},
	}
}

func (w *witness) see(e event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	as := func(what string) event { return event{What: what, Thread: e.Thread, Name: e.Name} }
	if w.recorded[event{Thread: e.Thread, Key: e.Key}] {
		w.report("recorded work ran again: %+v", e)
	}
	switch e.What {
	case entered:
		frame := event{Thread: e.Thread, Frame: e.Frame}
		if w.mode == fermata.Sync && e.Step < w.steps[frame] {
			w.report("a Sync run went back from step %d: %+v", w.steps[frame], e)
		}
		w.steps[frame] = e.Step
	case acted:
		if w.past[as(returned)] {
			w.report("an effect happened again after Do had returned: %+v", e)
		}
		if w.past[as(acted)] {
			w.repeats++
		}
		w.pair(as(acted), e.Key)
	case found:
		if w.past[as(accepted)] {
			w.report("an accepted answer was lost: %+v", e)
		}
		w.pair(as(found), e.Key)
	}
	w.past[as(e.What)] = true
}

// pair checks that an effect or a question has one key, which stands for no other.
func (w *witness) pair(thing event, key string) {
	if before, ok := w.keys[thing]; ok && before != key {
		w.report("%+v had the key %s, and now has %s", thing, before, key)
	}
	if before, ok := w.names[key]; ok && before != thing {
		w.report("the key %s stood for %+v, and now stands for %+v", key, before, thing)
	}
	w.keys[thing], w.names[key] = key, thing
}

// survey notes the work that the store has recorded, while none is running.
func (w *witness) survey(t testing.TB, s store.Store, thread string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for action, err := range fermata.Inspect(s, thread).Trace(t.Context()) {
		if errors.Is(err, fermata.ErrNotFound) {
			return
		}
		must(t, err)
		if action.Outcome != fermata.OutcomeDone || action.Kind == fermata.KindAsk {
			continue
		}
		key := action.Key
		if action.Kind == fermata.KindTask {
			key = action.Path[len(action.Path)-1].Task
		}
		w.recorded[event{Thread: thread, Key: key}] = true
	}
}

// outcome is all that a finished thread shows, but for what is random.
type outcome struct {
	State  string
	Listed fermata.Status
	// Done counts the finished actions of the trace, so none can be there twice.
	Done, Checkpoints int
}

func outcomeOf(ctx context.Context, s store.Store, thread string) (o outcome, err error) {
	reader := fermata.Inspect(s, thread)
	if o.State, err = stateOf(ctx, s, thread); err != nil {
		return o, err
	}
	for action, err := range reader.Trace(ctx) {
		if err != nil {
			return o, err
		}
		if action.Outcome == fermata.OutcomeDone {
			o.Done++
		}
	}
	for _, err := range reader.History(ctx, fermata.HistoryOptions{Subgraphs: true}) {
		if o.Checkpoints++; err != nil {
			return o, err
		}
	}
	entry, err := s.Get(ctx, thread)
	o.Listed = entry.Status
	return o, err
}

func stateOf(ctx context.Context, s store.Store, thread string) (string, error) {
	now, err := fermata.Inspect(s, thread).State(ctx)
	if err != nil {
		return "", err
	}
	state, err := json.Marshal(now.State)
	return string(state), err
}

// calm is a run with no fault: its outcome, and how many events it has.
type calm struct {
	outcome outcome
	events  int
}

var undisturbed = sync.OnceValue(func() (c calm) {
	var mu sync.Mutex
	ctx, s := context.Background(), memory.New()
	err := newDriver(s, "calm", fermata.Options{}, func(event) {
		mu.Lock()
		defer mu.Unlock()
		c.events++
	}, 0).finish(ctx)
	if err == nil {
		c.outcome, err = outcomeOf(ctx, s, "calm")
	}
	if err != nil {
		panic(err)
	}
	return c
})

// verify checks a finished thread against an undisturbed one.
func verify(t testing.TB, s store.Store, thread string) {
	t.Helper()
	got, err := outcomeOf(t.Context(), s, thread)
	must(t, err)
	if want := undisturbed().outcome; got != want {
		t.Fatalf("thread %q ended as\n%+v\nand an undisturbed one as\n%+v", thread, got, want)
	}
}

func TestUndisturbedRunIsRight(t *testing.T) {
	var got order
	must(t, json.Unmarshal([]byte(undisturbed().outcome.State), &got))
	const want = "{2 [did 1/prepare did yes to 1/books/box did yes to 1/books/label did yes to 1/tools/box did yes to 1/tools/label " +
		"did yes to 1/ship/5/210 did 2/prepare did yes to 2/books/box did yes to 2/books/label did yes to 2/tools/box " +
		"did yes to 2/tools/label did yes to 2/ship/11/620] " +
		"map[1/legal:did yes to 1/legal/6 1/risk:did yes to 1/risk/6 2/legal:did yes to 2/legal/6 2/risk:did yes to 2/risk/6] 620}"
	if fmt.Sprint(got) != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestWorkloadTakesSnapshots(t *testing.T) {
	s := memory.New()
	newDriver(s, "t", fermata.Options{}, ignore, 0).pause(t, 1)
	if entry, err := s.Get(t.Context(), "t"); err != nil || entry.Snapshot <= 1 {
		t.Errorf("no fault would meet a snapshot: it is at record %d, %v", entry.Snapshot, err)
	}
}

func TestWitnessCatchesAStoreThatForgets(t *testing.T) {
	s, w := memory.New(), newWitness(t, fermata.Sync)
	broken := map[string]bool{}
	w.report = func(format string, _ ...any) { broken[format] = true }
	d := newDriver(s, "t", fermata.Options{Durability: fermata.Sync}, w.see, 0)
	d.pause(t, 1)
	must(t, fermata.Copy(t.Context(), s, "t", "backup"))
	must(t, d.finish(t.Context()))
	w.survey(t, s, "t")
	if len(broken) > 0 {
		t.Fatalf("a sound run broke the rules %v", broken)
	}

	must(t, fermata.Delete(t.Context(), s, "t"))
	must(t, fermata.Copy(t.Context(), s, "backup", "t"))
	must(t, d.finish(t.Context()))
	if len(broken) != 5 {
		t.Errorf("going back to a backup breaks five rules, but the witness reported %v", broken)
	}
}
