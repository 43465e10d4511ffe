package server_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

func TestStreamModes(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		stream := func(rest string) sseEvents {
			return a.stream("POST "+a.thread()+"/runs/stream", `{'input':{'n':1},`+rest+`}`).until("end")
		}
		events := stream(`'assistant_id':'ask','stream_mode':['values','updates']`)
		equal(t, "events", events.names(), "metadata values updates values updates values end")
		events.named("updates").has("0", `{'first':{'log':['first']}}`).has("1.__interrupt__.0.value", `'?'`)
		events.named("values").has("*.log", `[[],['first'],['first']]`).has("2.__interrupt__.0.value", `'?'`)
		events.named("end").has("0.status", `'success'`)

		events = stream(`'assistant_id':'fail','stream_mode':['tasks','checkpoints','debug']`)
		events.named("tasks").has("*.name", `['first','first','fail','fail']`).has("1.result", `{'log':['first']}`).has("3.error", `'out of stock'`)
		events.named("checkpoints").has("*.next", `[['__start__'],['first'],['fail']]`).has("2.values.n", `1`).
			has("1.parent_config.configurable", `%s`, wire.Raw(events.named("checkpoints").at("0.checkpoint")))
		events.named("debug").has("*.type", `['checkpoint','checkpoint','task','task_result','checkpoint','task','task_result']`)
		equal(t, "last events", events[len(events)-2:].names(), "error end")

		equal(t, "events", stream(`'assistant_id':'nested','stream_mode':'updates'`).names(), "metadata updates updates end")
		events = stream(`'assistant_id':'nested','stream_mode':['updates','values'],'stream_subgraphs':true`)
		events.named("updates|sub").has("0", `{'inner-first':{'log':['inner-first']}}`).
			has("1.__interrupt__.0.id", `%q`, events.named("updates").text("1.__interrupt__.0.id"))
		events.named("values|sub").has("*.log", `[['first'],['first','inner-first']]`)
	})
}

func TestMessagesAndApprovals(t *testing.T) {
	a := inMemory(t, server.Config{})
	thread := a.thread()
	say := func(rest string) sseEvents {
		return a.stream("POST "+thread+"/runs/stream", `{'assistant_id':'chat',`+rest+`}`).until("end")
	}
	events := say(`'input':{'messages':[{'type':'human','id':'h','content':'one two three'}]},'stream_mode':['messages-tuple','messages','custom']`)
	state := a.do("GET "+thread+"/state", "").has("values.messages.*.type", `['human','ai']`).has("values.messages.0.id", `'h'`)
	id, content := state.text("values.messages.1.id"), state.text("values.messages.1.content")
	pieces, joined := events.named("messages").at("*.0").([]any), ""
	for _, piece := range pieces {
		equal(t, "a chunk's ID", dig(piece, []string{"id"}), any(id))
		joined += dig(piece, []string{"content"}).(string)
	}
	if len(pieces) < 3 || joined != content {
		t.Errorf("%d chunks make %q, and the message is %q", len(pieces), joined, content)
	}
	events.named("messages/partial").has(fmt.Sprint(len(pieces)-1, ".0.content"), `%q`, content)
	events.named("messages/complete").has("*.0.id", `['h',%q]`, id)
	events.named("custom").has("", `[]`)

	say(`'input':{'messages':'publish this'},'stream_mode':'updates'`)
	a.do("GET "+thread+"/state", "").has("values.messages.3.tool_calls.0.name", `'publish'`).
		has("interrupts.0.value.review_configs.0.allowed_decisions", `['approve','edit','reject']`)
	say(`'command':{'resume':{'decisions':[{'type':'approve'}]}},'stream_mode':'messages-tuple'`).named("messages").
		has("0.0.type", `'tool'`).has("0.0.status", `'success'`)

	a.do("POST "+thread+"/state", `{'values':{'messages':[{'type':'remove','id':'h'}]}}`)
	a.do("GET "+thread+"/state", "").has("values.messages.0.id", `%q`, id)
	a.try("POST "+thread+"/runs", `{'assistant_id':'chat','input':{'messages':[{'role':'wizard','content':''}]}}`).refused(422, wire.CodeInvalidState)
}

func TestAStreamReconnectsWithNoGap(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		for _, ended := range []bool{false, true} {
			first := a.stream("POST "+a.thread()+"/runs/stream", `{'assistant_id':'burst','stream_mode':'custom','stream_subgraphs':true}`)
			events := first.until("metadata")
			for len(events) <= 150 {
				event, err := first.next()
				must(t, err)
				events = append(events, event)
			}
			first.close()
			run := first.response.Header.Get("Content-Location")
			if ended {
				a.do("GET "+run+"/join", "")
			}
			rest := a.with(wire.HeaderLastEventID, events[150].id).stream("GET "+first.response.Header.Get("Location"), "").until("end")
			events = append(events, rest...)
			equal(t, "number of events", len(events), 402)
			for i := 1; i <= 400; i++ {
				equal(t, "event", []any{events[i].id, string(events[i].body), strings.Contains(events[i].name, "|burst:")},
					[]any{strconv.Itoa(i), strconv.Itoa(i), i > 100 && i <= 300})
			}
			events[401].has("status", `'success'`)
		}
	})
}

func TestJoiningAStream(t *testing.T) {
	config := server.Config{StreamTTL: time.Second}
	onEachStore(t, config, func(t *testing.T, a api) {
		run := a.start(a.thread(), `{'assistant_id':'slow','stream_mode':['values','updates']}`)
		<-a.waiting
		live := a.stream("GET "+run+`/stream?stream_mode=["updates"]`, "")
		a.proceed <- struct{}{}
		equal(t, "events", live.until("end").names(), "metadata updates updates updates end")
		equal(t, "events", a.stream("GET "+run+"/stream?stream_mode=", "").until("end").names(), "end")
		a.with(wire.HeaderLastEventID, "soon").try("GET "+run+"/stream", "").refused(422, wire.CodeInvalid)

		eventually(t, "the events expire", func() bool {
			return len(a.with(wire.HeaderLastEventID, "-1").stream("GET "+run+"/stream", "").until("end")) == 1
		})
		a.with(wire.HeaderLastEventID, "1").stream("GET "+run+"/stream", "").until("error").named("error").has("0.error", `'events_expired'`)
		a.do("GET "+run+"/join", "").has("log", `['first','wait','last']`)
	})
}

func TestThreadStream(t *testing.T) {
	onEachStore(t, server.Config{}, func(_ *testing.T, a api) {
		thread := a.thread()
		const run = `{'assistant_id':'ask','stream_mode':'updates',%s}`
		a.do("POST "+thread+"/runs/wait", run, quoted(`'input':{}`))
		stream := a.stream("GET "+thread+"/stream", "")
		a.do("POST "+thread+"/runs/wait", run, quoted(`'command':{'resume':'yes'}`))
		a.do("POST "+thread+"/runs/wait", run, quoted(`'input':{}`))
		stream.until("metadata")
		second := stream.until("metadata")
		second.named("updates").has("0.ask.log", `['ask','yes']`)
		second.named("metadata").has("0.status", `'run_done'`)

		again := a.with(wire.HeaderLastEventID, second[0].id).stream("GET "+thread+"/stream", "")
		again.until("metadata").named("updates").has("", `[{'last':{'log':['last']}}]`)
		again.until("updates").named("updates").has("", `[{'first':{'log':['first']}}]`)
	})
}
