package server_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func TestATakeoverRepeatsNoInputAndPassesNoBreakpoint(t *testing.T) {
	f, w := stores.Memory(t), newWorld()
	a := serve(t, f, w, server.Config{Limits: server.Limits{Running: 1}})
	a.start("", `{'assistant_id':'slow'}`)
	<-w.waiting
	run := a.do("POST /threads/t/runs", `{'assistant_id':'slow','if_not_exists':'create','input':{'n':1},'interrupt_before':'wait'}`).text("run_id")
	// While the run is queued, do what a worker would have done before it died.
	_, err := w.graph("slow").Thread(f.Open(t), "t").With(fermata.Options{RunID: run, BreakBefore: []string{"wait"}}).
		Run(t.Context(), func(v *fermata.Values) { (*v)["n"] = []byte("1") })
	must(t, err)
	w.proceed <- struct{}{}
	w.proceed <- struct{}{}
	a.do("GET /runs/"+run+"/join", "").has("n", `1`).has("log", `['first']`).has("__interrupt__", `[]`)
}

// abandon stops a server at once, which leaves its runs to the next.
func (a api) abandon() {
	ended, cancel := context.WithCancel(a.t.Context())
	cancel()
	_ = a.server.Shutdown(ended) // it reports the runs that it stopped
}

func TestATakeoverRepeatsNoInputAfterAnotherWriter(t *testing.T) {
	t.Parallel()
	f, w := stores.SQLite(t), newWorld()
	a := serve(t, f, w, server.Config{})
	run := a.start("/threads/t", `{'assistant_id':'slow','if_not_exists':'create','input':{'log':'input'}}`)
	<-w.waiting
	a.abandon()
	_, err := w.graph("slow").Thread(f.Open(t), "t").Edit(t.Context(), func(v *fermata.Values) { (*v)["log"] = []byte(`"edit"`) })
	must(t, err)
	w.proceed <- struct{}{}
	serve(t, f, w, server.Config{}).do("GET "+run+"/join", "").has("log", `['input','first','edit','wait','last']`)
}

// flaky is a store whose appends can take effect and then fail for good.
type flaky struct {
	store.Store
	// after is how many appends succeed first. It strikes once.
	after atomic.Int32
	reads atomic.Bool
}

var errFlaky = errors.New("the database went away")

func (f *flaky) Append(ctx context.Context, lease store.Lease, batch store.Batch) error {
	if err := f.Store.Append(ctx, lease, batch); err != nil || f.after.Add(-1) != -1 {
		return err
	}
	return store.ErrLeaseLost
}

func (f *flaky) Read(ctx context.Context, thread string, from, to int64) ([]store.Record, error) {
	if f.reads.Load() {
		return nil, errFlaky
	}
	return f.Store.Read(ctx, thread, from, to)
}

func TestARunThatIsCutShortAtAnyCommitStopsAtItsBreakpoint(t *testing.T) {
	t.Parallel()
	for request, want := range map[string]string{
		`'input':{},'interrupt_after':'middle'`:                `['first','middle']`,
		`'command':{'goto':'first'},'interrupt_before':'last'`: `['first','middle']`,
	} {
		for commits := range int32(5) {
			threads := &flaky{Store: memory.New()}
			threads.after.Store(-1)
			a := inMemory(t, server.Config{Store: threads, Options: fermata.Options{Durability: fermata.Sync, LeaseTTL: time.Second}})
			thread := a.thread()
			threads.after.Store(commits)
			a.do("POST "+thread+"/runs/wait", `{'assistant_id':'steps',`+request+`}`).has("log", want)
		}
	}
}

func TestAKeyedEditIsNotRepeatedAfterItsReplyWasLost(t *testing.T) {
	threads := &flaky{Store: memory.New()}
	threads.after.Store(-1)
	a := inMemory(t, server.Config{Store: threads})
	thread := a.thread()
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'steps','input':{}}`)
	threads.after.Store(0)
	keyed := a.with(wire.HeaderIdempotencyKey, "k")
	keyed.try("POST "+thread+"/state", `{'values':{'n':1}}`).refused(500, wire.CodeInternal)
	keyed.do("POST "+thread+"/state", `{'values':{'n':1}}`)
	a.do("GET "+thread, "").has("values.n", `1`)
}

func TestAStoreThatFailsDoesNotMakeARunLookFailed(t *testing.T) {
	threads := &flaky{Store: memory.New()}
	threads.after.Store(-1)
	a := inMemory(t, server.Config{Store: threads})
	thread := a.thread()
	run := a.do("POST "+thread+"/runs/wait", `{'assistant_id':'steps','input':{}}`).header.Get("Content-Location")
	a.do("POST "+thread+"/state", `{'values':{'n':1}}`) // so that the run's values have to be read from the journal
	threads.reads.Store(true)
	response, err := a.send(t.Context(), "GET "+run+"/join", "")
	must(t, err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err == nil {
		t.Errorf("got the whole reply %q, so a client would not ask again", body)
	}
}

func TestARunOfAGraphThatIsGoneCanBeCancelled(t *testing.T) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		w := newWorld()
		a := serve(t, f, w, server.Config{})
		thread := a.thread()
		a.start(thread, `{'assistant_id':'slow'}`)
		<-w.waiting
		a.abandon()
		b := serve(t, f, w, server.Config{Graphs: []fermata.AnyGraph{w.graph("steps")}})
		b.do("DELETE "+thread, "")
		b.try("GET "+thread, "").refused(404, wire.CodeNotFound)
	})
}
