package server_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

func (a api) command(thread, method, params string, args ...any) reply {
	a.t.Helper()
	return a.do("POST "+thread+"/commands", `{'id':7,'method':'`+method+`','params':{`+params+`}}`, args...).has("id", `7`)
}

// commandRun starts a run by a command, and waits for its end.
func (a api) commandRun(thread, method, params string, args ...any) (started, result reply) {
	a.t.Helper()
	started = a.command(thread, method, params, args...).has("type", `'success'`)
	return started, a.do("GET /runs/"+started.text("result.run_id")+"/join", "")
}

func (a api) subscribe(thread, subscription string, args ...any) *sseStream {
	a.t.Helper()
	return a.stream("POST "+thread+"/stream/events", "{"+subscription+"}", args...)
}

// run reads to the end of the next run.
func (s *sseStream) run() (events sseEvents) {
	s.t.Helper()
	for {
		events = append(events, s.until("lifecycle")...)
		if last := events[len(events)-1]; last.at("params.namespace.0") == nil && last.text("params.data.event") != "running" {
			return events
		}
	}
}

// story has each event's method, or its kind where it has one.
func (events sseEvents) story() string {
	var words []string
	for _, event := range events {
		word := event.text("params.data.event")
		if word == "" {
			word = event.name
		}
		if node, _, nested := strings.Cut(event.text("params.namespace.0"), ":"); nested {
			word += "|" + node
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (events sseEvents) ids() (ids []string) {
	for _, event := range events {
		ids = append(ids, event.text("event_id"))
	}
	return ids
}

func (r reply) number(path string) int64 {
	r.t.Helper()
	n, err := strconv.ParseInt(fmt.Sprint(r.at(path)), 10, 54) // as a JavaScript number holds
	must(r.t, err)
	return n
}

func TestChannelsFollowAThreadAcrossRunsAndReplicas(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		const thread, channels = "/threads/new", `'channels':['values','input','lifecycle']`
		a := serve(t, f, newWorld(), server.Config{})
		b := a
		if f.Name == "postgres" {
			b = serve(t, f, a.world, server.Config{})
		}
		live := b.subscribe(thread, channels)
		a.commandRun(thread, "run.start", `'assistant_id':'ask','input':{'text':'go'}`)
		first := live.run()
		equal(t, "first run", first.story(), "running values values values input.requested interrupted")
		first[3].has("params.data.__interrupt__", `null`).has("params.data.log", `['first']`)
		question := first[4].has("params.data.payload", `'go?'`).text("params.data.interrupt_id")

		started, _ := a.commandRun(thread, "input.respond", `'interrupt_id':%q,'response':'yes'`, question)
		second := live.run()
		equal(t, "second run", second.story(), "running input.answered values values values completed")
		before := started.number("meta.applied_through_seq")
		if first[5].number("seq") > before || second[0].number("seq") <= before {
			t.Errorf("applied_through_seq %d is not between the runs", before)
		}

		equal(t, "a late subscriber's events", a.subscribe(thread, channels).run().ids(), second.ids())
		equal(t, "events since the command", a.subscribe(thread, channels+`,'since':%d`, before).run().ids(), second.ids())
		rejoined := a.subscribe(thread, channels+`,'since':%d`, first[2].number("seq"))
		equal(t, "events after a break", append(rejoined.run(), rejoined.run()...).ids(), append(first[3:], second...).ids())

		a.do("DELETE "+thread, "")
		again := a.subscribe(thread, channels+`,'since':%d`, second[5].number("seq"))
		a.commandRun(thread, "run.start", `'assistant_id':'steps'`)
		equal(t, "a new thread's first seq", again.run()[0].number("seq"), first[0].number("seq"))
	})
}

func TestChannelsFollowRunsOfOtherRoutes(t *testing.T) {
	a := inMemory(t, server.Config{})
	thread := a.thread()
	events := a.subscribe(thread, `'channels':['values','input','lifecycle']`)
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask'}`)
	equal(t, "a run that keeps no events", events.run().story(), "running values input.requested interrupted")

	failing := a.thread()
	a.do("POST "+failing+"/runs/wait", `{'assistant_id':'fail','stream_mode':'values'}`)
	end := a.subscribe(failing, `'channels':['lifecycle','custom']`).run()[1].has("params.data.event", `'failed'`)
	if !strings.Contains(end.text("params.data.error"), "out of stock") {
		t.Errorf("the failure is told as %s", end.body)
	}
}

func TestAWaitingRunIsPlacedAfterTheActiveOne(t *testing.T) {
	a := inMemory(t, server.Config{})
	thread := a.thread()
	a.start(thread, `{'assistant_id':'slow'}`)
	<-a.waiting
	before := a.command(thread, "run.start", `'assistant_id':'slow','input':{'text':'second'}`).number("meta.applied_through_seq")
	events := a.subscribe(thread, `'channels':['values','lifecycle'],'since':%d`, before)
	a.proceed <- struct{}{}
	a.proceed <- struct{}{}
	events.run()[1].has("params.data.text", `'second'`)
}

func TestAStatusWatcherIsToldOfAFinishedRunOnce(t *testing.T) {
	const thread, status = "/threads/t", `'channels':['lifecycle','input']`
	a := inMemory(t, server.Config{})
	for range 2 {
		started, _ := a.commandRun(thread, "run.start", `'assistant_id':'steps','input':{}`)
		run := started.text("result.run_id")
		late := a.subscribe(thread, status)
		if id := late.run().ids()[0]; !strings.Contains(id, run) {
			t.Fatalf("the watcher of run %s was sent %s", run, id)
		}
		early := a.subscribe(thread, status)
		started, _ = a.commandRun(thread, "run.start", `'assistant_id':'steps','input':{}`)
		if id := early.run().ids()[0]; !strings.Contains(id, started.text("result.run_id")) {
			t.Fatalf("a watcher from before its run was sent %s", id)
		}
		// A watcher that lingered would be the one to be told of the next round's run.
		early.close()
		late.close()
		eventually(t, "the watchers have gone", func() bool { return a.open.Load() == 0 })
		a.do("DELETE "+thread, "")
	}
}

func TestSubscriptionsFilter(t *testing.T) {
	const thread = "/threads/t"
	a := inMemory(t, server.Config{})
	a.commandRun(thread, "run.start", `'assistant_id':'nested'`)
	equal(t, "all depths", a.subscribe(thread, `'channels':['updates','lifecycle']`).run().story(),
		"running updates started|sub updates|sub interrupted|sub interrupted")
	equal(t, "the root", a.subscribe(thread, `'channels':['updates','lifecycle'],'namespaces':[[]],'depth':0`).run().story(),
		"running updates interrupted")
	a.subscribe(thread, `'channels':['updates'],'namespaces':[['sub']]`).until("updates")[0].has("params.data.node", `'inner-first'`)

	for _, bad := range []string{`{}`, `{'channels':['debug']}`, `{'channels':['values'],'depth':-1}`} {
		a.try("POST "+thread+"/stream/events", bad).refused(422, wire.CodeInvalid)
	}
}

func TestInputOnAPausedThread(t *testing.T) {
	const thread, ask = "/threads/t", `'assistant_id':'ask','input':`
	a := inMemory(t, server.Config{})
	a.commandRun(thread, "run.start", ask+`{}`)
	for _, neither := range []string{`7`, `{}`, `{'colour':'red'}`} {
		a.command(thread, "run.start", ask+neither).has("error", `'invalid_argument'`).has("code", `'invalid_answer'`)
	}
	_, restarted := a.commandRun(thread, "run.start", ask+`{'text':'new'}`)
	restarted.has("__interrupt__.0.value", `'new?'`)
	_, answered := a.commandRun(thread, "run.start", ask+`'yes'`)
	answered.has("log", `['first','first','ask','yes','last']`)
	a.command(thread, "run.start", ask+`'again'`).has("error", `'invalid_argument'`)
}

func TestCommandsThatAreRefused(t *testing.T) {
	const thread, stale = "/threads/t", `'interrupt_id':'00000000000000000000000000000000','response':1`
	a := inMemory(t, server.Config{})
	a.try("POST "+thread+"/commands", `{'method':'input.respond','params':{`+stale+`}}`).refused(404, wire.CodeNotFound)
	a.commandRun(thread, "run.start", `'assistant_id':'ask'`)
	for _, c := range []struct{ method, params, want string }{
		{"run.stop", ``, "unknown_command"},
		{"input.inject", ``, "not_supported"},
		{"run.start", `'assistant_id':'nobody'`, "invalid_argument"},
		{"run.start", `'assistant_id':'ask','multitaskStrategy':'merge'`, "invalid_argument"},
		{"input.respond", stale, "no_such_interrupt"},
		{"input.respond", `'response':'yes'`, "no_such_interrupt"},
		{"input.respond", `'responses':[{` + stale + `},{` + stale + `}]`, "invalid_argument"},
		{"state.fork", ``, "invalid_argument"},
	} {
		a.command(thread, c.method, c.params).has("type", `'error'`).has("error", `%q`, c.want)
	}
	a.do("GET "+thread+"/runs", "").has("*.status", `['success']`)
	a.command(thread, "state.get", `'keys':['log']`).has("result.values", `{'log':['first']}`)
}

func TestASubscriberDoesNotHearAThreadThatAnotherCallerMakesLater(t *testing.T) {
	const thread, channels = "/threads/t", `'channels':['values','lifecycle']`
	a := inMemory(t, server.Config{Authenticate: byHeader})
	ada, bob := a.with("User", "ada"), a.with("User", "bob")
	his := bob.subscribe(thread, channels)
	ada.commandRun(thread, "run.start", `'assistant_id':'steps','input':{'text':'hers'}`)
	bob.try("POST "+thread+"/stream/events", "{"+channels+"}").refused(404, wire.CodeNotFound)
	for _, method := range []string{"run.start", "input.respond", "state.get", "state.listCheckpoints", "state.fork"} {
		bob.try("POST "+thread+"/commands", `{'method':%q,'params':{'assistant_id':'steps','checkpoint_id':'1'}}`, method).refused(404, wire.CodeNotFound)
	}
	ada.do("DELETE "+thread, "")
	bob.commandRun(thread, "run.start", `'assistant_id':'steps','input':{'text':'his'}`)
	his.run()[1].has("params.data.text", `'his'`)
}
