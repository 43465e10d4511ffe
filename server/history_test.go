package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

func TestHistoryHasAStateBeforeEachInput(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		thread := a.thread()
		a.do("POST "+thread+"/runs/wait", `{'assistant_id':'steps','input':{'n':1}}`)
		events := a.stream("POST "+thread+"/runs/stream", `{'assistant_id':'steps','input':{'n':2},'metadata':{'turn':2},'stream_mode':'checkpoints'}`).
			until("end").named("checkpoints")
		history := a.do("GET "+thread+"/history?limit=20", "").has("*.values.n", `[3,3,3,3,1,1,1,1,1,0]`).
			has("*.metadata.source", `['loop','loop','loop','input','input','loop','loop','loop','input','input']`).has("4.next", `['__start__']`)
		ids := history.at("*.checkpoint.checkpoint_id").([]any)
		history.has("*.parent_checkpoint.checkpoint_id", "%s", wire.Raw(append(slices.Clone(ids[1:]), nil)))
		equal(t, "sorted as text", slices.IsSortedFunc(ids, func(a, b any) int { return strings.Compare(b.(string), a.(string)) }), true)
		events.has("0.checkpoint.checkpoint_id", "%q", ids[4]).has("*.values.n", `[1,3,3,3,3]`).
			has("*.metadata.source", `['input','loop','loop','loop','loop']`)
		a.do("POST "+thread+"/history", `{'metadata':{'turn':2}}`).has("*.checkpoint.checkpoint_id", "%s", wire.Raw(ids[:5]))
		for i, id := range ids {
			a.do("POST "+thread+"/history", `{'before':%q,'limit':1}`, id).has("*.checkpoint.checkpoint_id", "%s", wire.Raw(wire.List[any](ids[i+1:min(i+2, len(ids))])))
		}

		a.do(fmt.Sprint("GET ", thread, "/state/", ids[4]), "").has("", "%s", wire.Raw(history.at("4")))
		a.try(fmt.Sprint("GET ", thread, "/state/", ids[0], "-input"), "").refused(404, wire.CodeNotFound)
		const from = `{'assistant_id':'steps','checkpoint_id':%q%s}`
		a.do("POST "+thread+"/runs/wait", from, ids[4], `,"input":{"n":10}`).has("n", `11`)
		a.do("POST "+thread+"/runs/wait", from, ids[4], "").has("n", `3`).has("log", `['first','middle','last','first','middle','last']`)
	})
}

func TestAStateNamesItsThreadGraphAndSubgraphs(t *testing.T) {
	t.Parallel()
	a := inMemory(t, server.Config{})
	thread, assistant := a.thread(), a.do("POST /assistants", `{'graph_id':'nested'}`).text("assistant_id")
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':%q}`, assistant)
	state := a.do("GET "+thread+"/state?subgraphs=true", "").
		has("metadata.thread_id", "%q", strings.TrimPrefix(thread, "/threads/")).has("metadata.graph_id", `'nested'`).has("metadata.assistant_id", "%q", assistant)
	inner := wire.Raw(state.at("tasks.0.checkpoint"))
	paused := state.text("tasks.0.checkpoint.checkpoint_id")
	state.has("tasks.0.state.checkpoint.checkpoint_id", "%q", paused)

	// Sent back whole, a task's checkpoint means its subgraph as that stands. Its ID alone stays put.
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'nested','command':{'resume':'yes'}}`)
	a.do("GET "+thread+"/state/"+paused, "").has("next", `['ask']`)
	last := a.do("POST "+thread+"/state/checkpoint", `{'checkpoint':%s}`, inner).has("next", `[]`).text("checkpoint.checkpoint_id")
	a.do("POST "+thread+"/history", `{'checkpoint':%s}`, inner).has("*.next", `[[],['inner-last'],['ask'],['inner-first'],['__start__']]`)
	a.do("GET "+thread+"/history", "").has("2.tasks.0.checkpoint.checkpoint_id", "%q", last).has("2.metadata.assistant_id", "%q", assistant)
}

func TestSuperstepsApplyAnInputOnce(t *testing.T) {
	t.Parallel()
	a := inMemory(t, server.Config{})
	for _, again := range []string{`{"n":1}`, `null`} {
		id := a.do("POST /threads", `{'metadata':{'graph_id':'steps'},'supersteps':[{'updates':[{'as_node':'__input__','values':{'n':1}}]},`+
			`{'updates':[{'as_node':'__start__','values':%s}]},{'updates':[{'as_node':'first'}]}]}`, again).has("values.n", `1`).text("thread_id")
		a.do("GET /threads/"+id+"/history", "").has("*.next", `[['middle'],['first'],['__start__']]`)
	}
}

func TestOnlyNamedFieldsPassThatTheStateLacks(t *testing.T) {
	t.Parallel()
	a := inMemory(t, server.Config{IgnoredInput: []string{"tools", "text"}})
	thread := a.thread()
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'steps','input':{'tools':[1],'text':'kept'}}`).has("text", `'kept'`).has("tools", `null`)
	a.do("POST "+thread+"/state", `{'values':{'tools':[]}}`)
	a.try("POST "+thread+"/runs", `{'assistant_id':'steps','input':{'tools':[],'txet':''}}`).refused(422, wire.CodeInvalidState).has("field", `'txet'`)
}

func TestTheModeEventsCoversEveryDepth(t *testing.T) {
	t.Parallel()
	a := inMemory(t, server.Config{})
	events := a.stream("POST /runs/stream", `{'assistant_id':'nested','input':{'n':1},'stream_mode':'events'}`).until("end").named("events")
	events.has("*.name", `['nested','first','first','sub','inner-first','inner-first','ask','ask','sub','nested']`).
		has("0.data.input", `{'n':1}`).has("1.event", `'on_chain_start'`).has("1.data.input.n", `1`).
		has("2.event", `'on_chain_end'`).has("2.data.output", `{'log':['first']}`).has("9.data.output.n", `1`).
		has("4.parent_ids", `[%q,%q]`, events.text("0.run_id"), events.text("3.run_id"))
	a.stream("POST /runs/stream", `{'assistant_id':'burst','stream_mode':'events'}`).until("end").named("events").
		has("4.event", `'on_custom_event'`).has("4.data", `1`)
}

func TestAResumedRunStreamsTheCheckpointThatItBeginsAt(t *testing.T) {
	t.Parallel()
	a := inMemory(t, server.Config{})
	thread := a.thread()
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask'}`)
	a.stream("POST "+thread+"/runs/stream", `{'assistant_id':'ask','command':{'resume':'yes'},'stream_mode':'checkpoints'}`).
		until("end").named("checkpoints").has("*.next", `[['ask'],['last'],[]]`)
}
