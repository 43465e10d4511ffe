package server_test

import (
	"net/url"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

func TestThreadLife(t *testing.T) {
	onEachStore(t, server.Config{}, func(_ *testing.T, a api) {
		const id = "orders/42 é?"
		thread := "/threads/" + url.PathEscape(id)
		a.do("POST /threads", `{'thread_id':%q,'metadata':{'team':'a'}}`, id).has("status", `'idle'`).has("values", `{}`)
		a.try("POST /threads", `{'thread_id':%q}`, id).refused(409, wire.CodeExists)
		a.do("POST /threads", `{'thread_id':%q,'if_exists':'do_nothing','metadata':{'team':'b'}}`, id).has("metadata", `{'team':'a'}`)
		a.do("GET "+thread+"/state", "").has("values", `{}`).has("checkpoint.checkpoint_id", `''`).has("tasks", `[]`)
		a.do("POST "+thread+"/history", "").has("", `[]`)

		run := a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask','input':{}}`).header.Get("Content-Location")
		a.do("PATCH "+thread, `{'metadata':{'tier':2}}`).has("metadata.tier", `2`).has("metadata.team", `'a'`).
			has("metadata.graph_id", `'ask'`).has("status", `'interrupted'`).has("values.log", `['first']`)

		copied := "/threads/" + a.do("POST "+thread+"/copy", "").has("status", `'interrupted'`).text("thread_id")
		a.do("POST "+copied+"/runs/wait", `{'assistant_id':'ask','command':{'resume':'yes'}}`).has("log", `['first','ask','yes','last']`)
		a.do("POST /threads/prune", `{'thread_ids':[%q,'absent'],'strategy':'keep_latest'}`, id).has("pruned_count", `1`)
		a.do("GET "+thread+"/history", "").has("*.next", `[['ask']]`)

		a.do("GET "+run, "").has("status", `'success'`)
		a.do("DELETE "+thread, "")
		a.try("GET "+thread, "").refused(404, wire.CodeNotFound)
		a.try("GET "+run, "").refused(404, wire.CodeNotFound)
		a.try("POST "+thread+"/runs", `{'assistant_id':'ask'}`).refused(404, wire.CodeNotFound)
	})
}

func TestDeletingAThreadStopsItsRuns(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		thread := a.thread()
		a.start(thread, `{'assistant_id':'slow','input':{}}`)
		a.start(thread, `{'assistant_id':'slow','input':{}}`)
		<-a.waiting
		a.do("DELETE "+thread, "")
		a.do("POST /threads/count", "").has("", `0`)
		equal(t, "entries", a.entered("first"), 1)
	})
}

func TestThreadSearch(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		for _, graph := range []string{"ask", "fail", "steps"} {
			a.do("POST /threads/"+graph+"/runs/wait", `{'assistant_id':%q,'input':{'text':%[1]q},'if_not_exists':'create'}`, graph)
		}
		a.start("/threads/slow", `{'assistant_id':'slow','input':{},'if_not_exists':'create'}`)
		<-a.waiting
		for search, want := range map[string]string{
			`{}`: ` ['slow','steps','fail','ask']`,
			`{'sort_by':'thread_id','sort_order':'asc','offset':1,'limit':2}`: `['fail','slow']`,
			`{'metadata':{'graph_id':'fail'}}`:                                `['fail']`,
			`{'ids':['ask','steps','absent']}`:                                `['steps','ask']`,
			`{'values':{'text':'steps'}}`:                                     `['steps']`,
			`{'status':'interrupted'}`:                                        `['ask']`,
			`{'status':'error'}`:                                              `['fail']`,
			`{'status':'busy'}`:                                               `['slow']`,
			`{'status':'idle'}`:                                               `['steps']`,
			`{'metadata':{'x) OR 1=1 --':true}}`:                              `[]`,
		} {
			a.do("POST /threads/search", search).has("*.thread_id", want)
		}
		page := a.do("POST /threads/search", `{'limit':1,'select':['thread_id','status']}`).has("", `[{'thread_id':'slow','status':'busy'}]`)
		equal(t, "paging", page.header.Get(wire.HeaderTotal)+" "+page.header.Get(wire.HeaderNext), "4 1")
		a.do("POST /threads/count", `{'status':'error'}`).has("", `1`)
		a.try("POST /threads/search", `{'limit':5000}`).refused(422, wire.CodeInvalid)
	})
}

func TestSupersteps(t *testing.T) {
	a := inMemory(t, server.Config{})
	const create = `{'thread_id':%q,'metadata':{'graph_id':'steps'},'supersteps':[
		{'updates':[{'values':{'log':'in'},'as_node':'__start__'}]},{'updates':[{'values':{'log':'by hand'},'as_node':%q}]}]}`
	a.do("POST /threads", create, "t", "first").has("values.log", `['in','by hand']`)
	a.do("POST /threads/t/runs/wait", `{'assistant_id':'steps'}`).has("log", `['in','by hand','middle','last']`)
	a.try("POST /threads", create, "bad", "absent").refused(422, wire.CodeUnknownNode)
	a.try("GET /threads/bad", "").refused(404, wire.CodeNotFound)
}

func TestStateAndHistory(t *testing.T) {
	onEachStore(t, server.Config{}, func(_ *testing.T, a api) {
		thread := a.thread()
		a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask','input':{'text':'ship'}}`)
		state := a.do("GET "+thread+"/state", "").has("next", `['ask']`).has("tasks.0.interrupts.0.value", `'ship?'`).
			has("interrupts.0.response_schema", `{'type':'string'}`).has("interrupts.0.path", `['ask']`)
		question, paused := state.text("interrupts.0.id"), state.text("checkpoint.checkpoint_id")

		edited := a.do("POST "+thread+"/state", `{'values':{'n':2},'checkpoint':{'thread_id':'x'}}`).text("checkpoint.checkpoint_id")
		a.do("GET "+thread+"/state", "").has("values.n", `2`).has("interrupts.0.id", `%q`, question).has("checkpoint.checkpoint_id", `%q`, edited)
		a.do("GET "+thread+"/state/"+paused, "").has("values.n", `0`)

		history := a.do("POST "+thread+"/history", `{'checkpoint':{'thread_id':'x'}}`).
			has("*.metadata.source", `['update','loop','input','input']`).has("*.metadata.step", `[1,1,0,-1]`).
			has("0.tasks.0.interrupts.0.id", `%q`, question).has("3.parent_checkpoint", `null`)
		for i, before := range []string{`%q`, `{'checkpoint_id':%q}`, `{'configurable':{'checkpoint_id':%q}}`} {
			cursor := history.at("*.checkpoint.checkpoint_id").([]any)
			a.do("POST "+thread+"/history", `{'limit':1,'before':`+before+`}`, cursor[i]).has("*.checkpoint.checkpoint_id", `[%q]`, cursor[i+1])
		}
		a.do("POST "+thread+"/history", `{'metadata':{'source':'loop'}}`).has("*.next", `[['ask']]`)

		a.do("POST "+thread+"/state", `{'values':{'log':'by hand'},'as_node':'ask'}`)
		a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask'}`).has("log", `['first','by hand','last']`)
		a.try("POST "+thread+"/state", `{'values':{'nope':1}}`).refused(422, wire.CodeInvalidState).has("field", `'nope'`)
		a.try("POST "+thread+"/state", `{'values':{'n':'one'}}`).refused(422, wire.CodeInvalidState).has("field", `'n'`)
		a.try("GET "+thread+"/state/999", "").refused(404, wire.CodeNotFound)
	})
}

func TestGoingBack(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		thread := a.thread()
		wait := func(rest string, args ...any) reply {
			t.Helper()
			return a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask',`+rest+`}`, args...)
		}
		first := wait(`'input':{'log':'one'}`).text("__interrupt__.0.id")
		asking := a.do("GET "+thread+"/state", "").text("checkpoint.checkpoint_id")
		wait(`'command':{'resume':'yes'},'checkpoint':{'checkpoint_id':%q}`, asking).has("log", `['one','first','ask','yes','last']`)
		a.do("POST "+thread+"/history", `{'metadata':{'source':'fork'}}`).has("", `[]`)

		if again := wait(`'checkpoint_id':%q`, asking).has("log", `['one','first']`).text("__interrupt__.0.id"); again == "" || again == first {
			t.Fatalf("a replay asked %q, after %q", again, first)
		}
		a.try("POST "+thread+"/runs", `{'assistant_id':'ask','command':{'resume':'no'},'checkpoint_id':%q}`, asking).refused(409, wire.CodeUnknownInterrupt)
		wait(`'checkpoint_id':%q,'command':{'update':[['text','fork']]}`, asking).has("__interrupt__.0.value", `'fork?'`)

		entries := a.entered("ask")
		fork := a.do("POST "+thread+"/state", `{'checkpoint_id':%q,'values':{'text':'held'}}`, asking).text("checkpoint.checkpoint_id")
		equal(t, "entries after a fork of the state", a.entered("ask"), entries)
		a.do("GET "+thread+"/state", "").has("parent_checkpoint.checkpoint_id", `%q`, asking).has("interrupts", `[]`)
		wait(`'config':{'configurable':{'checkpoint_id':%q}}`, fork).has("__interrupt__.0.value", `'held?'`)

		wait(`'checkpoint_id':%q,'input':{'log':'two'}`, asking).has("log", `['one','first','two','first']`)
		wait(`'checkpoint_id':%q,'input':{'log':'anew'}`, wire.CheckpointID(0)).has("log", `['anew','first']`)
		a.do("GET "+thread+"/history?limit=2", "").has("1.parent_checkpoint.checkpoint_id", `%q`, wire.CheckpointID(0))
		a.do("GET "+thread+"/state/"+asking, "").has("values.log", `['one','first']`)
	})
}

func TestInsideASubgraph(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		thread := a.thread()
		a.do("POST "+thread+"/runs/wait", `{'assistant_id':'nested','input':{}}`).has("__interrupt__.0.path", `['sub','ask']`)
		ns := a.do("GET "+thread+"/state", "").has("tasks.0.state", `null`).text("tasks.0.checkpoint.checkpoint_ns")
		a.do("GET "+thread+"/state?subgraphs=1", "").has("tasks.0.state.next", `['ask']`).has("tasks.0.state.checkpoint.checkpoint_ns", `%q`, ns)
		a.do("POST "+thread+"/state/checkpoint", `{'checkpoint':{'checkpoint_ns':%q},'subgraphs':true}`, ns).
			has("values.log", `['first','inner-first']`).has("interrupts.0.value", `'?'`)
		a.do("POST "+thread+"/history", `{'checkpoint':{'checkpoint_ns':%q}}`, ns).has("*.next", `[['ask'],['inner-first'],['__start__']]`)

		forked := a.do("POST "+thread+"/state", `{'checkpoint':{'checkpoint_ns':'sub'},'values':{'text':'inside'}}`)
		a.do("POST "+thread+"/state/checkpoint", `{'checkpoint':%s}`, wire.Raw(forked.at("checkpoint"))).has("values.text", `'inside'`).has("next", `['ask']`)
		a.do("POST "+thread+"/runs/wait", `{'assistant_id':'nested','checkpoint':%s}`, wire.Raw(forked.at("checkpoint"))).has("__interrupt__.0.value", `'inside?'`)
		a.do("POST "+thread+"/runs/wait", `{'assistant_id':'nested','command':{'resume':'ok'}}`).
			has("log", `['first','inner-first','ask','ok','inner-last','last']`)
		equal(t, "entries before the fork's checkpoint", a.entered("inner-first"), 1)
	})
}

func TestAServerWithNoGraphsShowsThreads(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		w := newWorld()
		_, err := w.graph("chat").Thread(f.Open(t), "t").Run(t.Context(), func(v *fermata.Values) {
			(*v)["messages"] = []byte(`{"id":"1","role":"user","text":"publish it"}`)
		})
		must(t, err)
		a := serve(t, f, w, server.Config{Graphs: []fermata.AnyGraph{}})
		a.do("POST /threads/search", "").has("*.status", `['interrupted']`).has("0.values.messages.0.content", `'publish it'`)
		a.do("GET /threads/t/state", "").has("values.messages.*.type", `['human','ai']`).has("interrupts.0.value.action_requests.0.name", `'publish'`)
		a.do("GET /threads/t/history?limit=1", "").has("0.values.messages.*.type", `['human','ai']`)
		a.do("GET /threads/t/runs", "").has("", `[]`)
		a.try("POST /threads/t/runs", `{'assistant_id':'chat'}`).refused(404, wire.CodeNotFound)
		a.try("POST /threads/t/state", `{'values':{}}`).refused(409, wire.CodeIncompatible)
	})
}
