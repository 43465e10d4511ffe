package server_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

// largeThread makes a thread of a graph whose log has 300 entries of 1,000 bytes.
func largeThread(a api, graph string) string {
	entries := wire.Raw(slices.Repeat([]string{strings.Repeat("å", 500)}, 300))
	return "/threads/" + a.do("POST /threads", `{'metadata':{'graph_id':%q},'supersteps':[{'updates':[{'values':{'log':%s},'as_node':'last'}]}]}`,
		graph, entries).text("thread_id")
}

// tails returns, for each state among the events, the entries that a run added to the log of a [largeThread].
func tails(states reply, path string) (tails []string) {
	for _, log := range states.at("*." + path).([]any) {
		tails = append(tails, strings.Trim(fmt.Sprint(log.([]any)[300:]), "[]"))
	}
	return tails
}

func TestEventsCostWhatTheRunWrote(t *testing.T) {
	// The log may hold a tenth of one state, and must keep every event.
	onEachStore(t, server.Config{Limits: server.Limits{StreamBytes: 30_000}}, func(t *testing.T, a api) {
		thread := largeThread(a, "nested")
		run := a.start(thread, `{'assistant_id':'nested','input':{'log':['in']},'stream_mode':['values','checkpoints'],'stream_subgraphs':true}`)
		a.do("GET "+run+"/join", "")
		all := a.with("Last-Event-ID", "-1").stream("GET "+run+"/stream", "").until("end")
		equal(t, "first event", all[0].name, "metadata")
		equal(t, "values", tails(all.named("values"), "log"), []string{"in", "in first", "in first"})
		equal(t, "values inside", tails(all.named("values|sub"), "log"), []string{"in first", "in first inner-first"})
		equal(t, "checkpoints", tails(all.named("checkpoints"), "values.log"), []string{"", "in", "in first"})
		all.named("values").has("2.__interrupt__.*.value", `['?']`).has("0.log.299", "%q", strings.Repeat("å", 500))

		// A reader can begin anywhere.
		for _, i := range []int{1, len(all) / 2, len(all) - 3} {
			rest := a.with("Last-Event-ID", all[i].id).stream("GET "+run+"/stream", "").until("end")
			for j, event := range rest {
				equal(t, "event "+event.id, bytes.Equal(event.body, all[i+1+j].body), true)
			}
		}

		a.do("POST /threads/prune", `{'thread_ids':[%q],'strategy':'keep_latest'}`, path.Base(thread))
		a.with("Last-Event-ID", "-1").stream("GET "+run+"/stream", "").until("error").named("error").has("0.error", `'events_expired'`)
	})
}

func TestTheLastStatesOfALogThatOverflowedCanBeRead(t *testing.T) {
	t.Parallel()
	w := newWorld()
	chatty := w.line("chatty", "talk", func(ctx context.Context, _ *flow) error {
		for range 3000 {
			fermata.Emit(ctx, strings.Repeat("x", 1000))
		}
		return nil
	})
	a := inMemory(t, server.Config{Graphs: []fermata.AnyGraph{chatty}, Limits: server.Limits{StreamBytes: 30_000}})
	run := a.start(largeThread(a, "chatty"), `{'assistant_id':'chatty','input':{},'stream_mode':['values','custom']}`)
	a.do("GET "+run+"/join", "")
	kept := a.with("Last-Event-ID", "-1").stream("GET "+run+"/stream", "").until("end")
	states := tails(kept.named("values"), "log")
	equal(t, "the start was dropped", kept[0].name != "metadata", true)
	equal(t, "last state", states[len(states)-1], "first talk last")
}

// allocated returns the bytes that the process allocates during work. Its test must not be parallel.
func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAHugeListIsRefusedBeforeItIsDecoded(t *testing.T) {
	a := inMemory(t, server.Config{})
	list := func(element string, n int) string { return "[" + strings.Repeat(element+",", n-1) + element + "]" }
	const chat, seeded = `{'assistant_id':'chat','input':{'messages':%s}}`, `{'metadata':{'graph_id':'chat'},'supersteps':%s}`
	for name, request := range map[string][3]string{
		"batch":           {"POST /runs/batch", `%s`, list(`{}`, 300_000)},
		"supersteps":      {"POST /threads", seeded, list(`{}`, 300_000)},
		"updates":         {"POST /threads", `{'SuperSteps':[{'updates':%s}]}`, list(`{}`, 300_000)},
		"targets":         {"POST /runs", `{'assistant_id':'steps','command':{'goto':%s}}`, list(`""`, 300_000)},
		"messages":        {"POST /runs", chat, list(`""`, 300_000)},
		"messages to set": {"POST /runs", chat, `{"$set":` + list(`""`, 300_000) + `}`},
		"tool calls":      {"POST /runs", chat, `{"type":"ai","content":"","tool_calls":` + list(`{}`, 300_000) + `}`},
		"seeded messages": {"POST /threads", seeded, list(`{"updates":[{"values":{"messages":`+list(`""`, 1000)+`}}]}`, 300)},
	} {
		if n := allocated(func() { a.try(request[0], request[1], request[2]).refused(413, wire.CodeTooLarge) }); n > 40<<20 {
			t.Errorf("%s: refusing 1 MB took %d MB", name, n>>20)
		}
	}
	a.do("POST /threads/count", "").has("", `0`)
	a.do("POST /runs/wait", `{'assistant_id':'steps','input':{'free':{'numbers':%s}}}`, list(`1`, 150_000))
}

// piecewise notes the most that a handler had made at once, by the bytes allocated between its writes.
type piecewise struct {
	http.ResponseWriter
	last, most uint64
}

func (p *piecewise) Write(data []byte) (int, error) {
	var now runtime.MemStats
	runtime.ReadMemStats(&now)
	p.last, p.most = now.TotalAlloc, max(p.most, now.TotalAlloc-p.last)
	return len(data), nil
}

func TestHistoryIsSentAsItIsRead(t *testing.T) {
	a := inMemory(t, server.Config{})
	thread := largeThread(a, "steps")
	for range 100 {
		a.do("POST "+thread+"/state", `{'values':{'n':1}}`)
	}
	var start runtime.MemStats
	runtime.ReadMemStats(&start)
	out := &piecewise{ResponseWriter: httptest.NewRecorder(), last: start.TotalAlloc}
	a.server.ServeHTTP(out, httptest.NewRequest(http.MethodGet, "http://localhost"+thread+"/history?limit=100", nil))
	if total := out.last - start.TotalAlloc; total < 30<<20 || out.most > total/4 {
		t.Errorf("of the %d MB that the reply took, %d MB came between two writes", total>>20, out.most>>20)
	}
	a.do("GET "+thread+"/history?limit=5", "").has("*.values.n", `[100,99,98,97,96]`)
}

func TestStreamingUpdatesDoesNotCopyTheStateAtEachStep(t *testing.T) {
	b := fermata.NewBuilder[flow]("loop")
	b.Node("last", func(_ context.Context, s *flow) error {
		s.N.Add(1)
		return nil
	})
	b.Edge(fermata.Start, "last")
	b.Route("last", func(s *flow) string { return map[bool]string{true: "last", false: fermata.End}[s.N.Value()%100 != 0] }, "last", fermata.End)
	a := inMemory(t, server.Config{Graphs: []fermata.AnyGraph{compiled(b.Compile())}, Options: fermata.Options{StepLimit: 100}})
	thread := largeThread(a, "loop")
	n := allocated(func() {
		a.stream("POST "+thread+"/runs/stream", `{'assistant_id':'loop','input':{},'stream_mode':'updates'}`).until("end").named("updates").has("99.last.n", `1`)
	})
	if n > 15<<20 {
		t.Errorf("100 steps on a state of 0.3 MB took %d MB", n>>20)
	}
}
