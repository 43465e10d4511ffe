package server_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

func TestBackgroundRun(t *testing.T) {
	onEachStore(t, server.Config{}, func(_ *testing.T, a api) {
		thread := a.thread()
		run := a.start(thread, `{'assistant_id':'slow','input':{'log':'one'},'metadata':{'k':1},'unknown':true}`)
		<-a.waiting
		a.do("GET "+run, "").has("status", `'running'`).has("metadata", `{'k':1}`).has("multitask_strategy", `'enqueue'`)
		a.do("GET "+thread, "").has("status", `'busy'`)
		a.try("POST "+thread+"/state", `{'values':{}}`).refused(422, wire.CodeBusy)
		a.try("DELETE "+run, "").refused(409, wire.CodeConflict)

		next := a.start(thread, `{'assistant_id':'slow','input':{'log':'two'}}`)
		a.do("GET "+thread+"/runs", "").has("*.status", `['pending','running']`)
		a.do("GET "+thread+"/runs?status=pending&select=status", "").has("", `[{'status':'pending'}]`)
		a.proceed <- struct{}{}
		a.proceed <- struct{}{}
		a.do("GET "+next+"/join", "").has("log", `['one','first','wait','last','two','first','wait','last']`)
		a.do("GET "+run+"/join", "").has("log", `['one','first','wait','last']`)
		a.do("DELETE "+run, "")
		a.do("GET "+thread+"/runs", "").has("*.status", `['success']`)
		a.try("GET "+run+"/join", "").refused(404, wire.CodeNotFound)
	})
}

func TestRunsWithNoThread(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		waited := a.do("POST /runs/wait", `{'assistant_id':'steps','input':{}}`).has("log", `['first','middle','last']`)
		a.do("GET "+waited.header.Get("Location"), "").has("log", `['first','middle','last']`)
		for _, id := range a.do("POST /runs/batch", `[{'assistant_id':'steps'},{'assistant_id':'steps'}]`).at("*.run_id").([]any) {
			a.do("GET /runs/"+id.(string)+"/join", "").has("log", `['first','middle','last']`)
		}
		a.try("POST /runs/batch", `[{'assistant_id':'steps'},{'assistant_id':'absent'}]`).refused(404, wire.CodeNotFound)
		equal(t, "entries", a.entered("first"), 3)
		eventually(t, "the threads are gone", func() bool { return string(a.do("POST /threads/count", "").body) == "0" })

		a.do("POST /runs/wait", `{'assistant_id':'ask','input':{},'on_completion':'keep'}`)
		a.do("POST /threads/search", "").has("*.status", `['interrupted']`)
	})
}

func TestMultitaskStrategies(t *testing.T) {
	onEachStore(t, server.Config{}, func(_ *testing.T, a api) {
		const second = `{'assistant_id':'slow','input':{'log':'two'},'multitask_strategy':%q}`
		for strategy, want := range map[string]struct{ log, statuses string }{
			"interrupt": {`['one','first','two','first','wait','last']`, `['success','interrupted','interrupted']`},
			"rollback":  {`['two','first','wait','last']`, `['success']`},
		} {
			thread := a.thread()
			a.start(thread, `{'assistant_id':'slow','input':{'log':'one'}}`)
			a.start(thread, `{'assistant_id':'slow','input':{'log':'queued'}}`)
			<-a.waiting
			a.try("POST "+thread+"/runs", second, "reject").refused(422, wire.CodeBusy)
			run := a.start(thread, second, strategy)
			<-a.waiting
			a.proceed <- struct{}{}
			a.do("GET "+run+"/join", "").has("log", want.log)
			a.do("GET "+thread+"/runs", "").has("*.status", want.statuses)
		}
	})
}

func TestCancel(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		thread := a.thread()
		run := a.start(thread, `{'assistant_id':'slow','input':{}}`)
		<-a.waiting
		equal(t, "status", a.do("POST "+run+"/cancel?wait=1", "").status, 204)
		a.do("GET "+run, "").has("status", `'interrupted'`)
		a.do("GET "+thread, "").has("status", `'idle'`).has("values.log", `['first']`)
		a.try("POST "+run+"/cancel?action=rollback", "").refused(409, wire.CodeConflict)

		run = a.start(thread, `{'assistant_id':'slow','command':{'update':{'log':'edit'}}}`)
		<-a.waiting
		equal(t, "status", a.do("POST "+run+"/cancel?action=rollback", "").status, 202)
		a.do("GET "+run+"/join", "").has("log", `['first']`)

		run = a.start(thread, `{'assistant_id':'slow'}`)
		later := a.start(thread, `{'assistant_id':'slow','after_seconds':3600}`)
		<-a.waiting
		a.do("POST /runs/cancel", `{'status':'pending'}`)
		a.do("GET "+later, "").has("status", `'interrupted'`)
		a.proceed <- struct{}{}
		a.do("GET "+run+"/join", "").has("log", `['first','wait','last']`)
		equal(t, "entries of the step that had finished", a.entered("first"), 1)
	})
}

func TestDisconnecting(t *testing.T) {
	a := inMemory(t, server.Config{})
	for choice, want := range map[string]string{"cancel": "interrupted", "continue": "success"} {
		for _, route := range []string{"/stream", "/wait"} {
			response, err := a.send(t.Context(), "POST /runs"+route, `{'assistant_id':'slow','on_disconnect':%q}`, choice)
			must(t, err)
			<-a.waiting
			must(t, response.Body.Close())
			if choice == "continue" {
				a.proceed <- struct{}{}
			}
			run := response.Header.Get("Content-Location")
			a.do("GET "+run+"/join", "")
			a.do("GET "+run, "").has("status", `%q`, want)
		}
	}
}

func TestADelayedRunLetsOthersPass(t *testing.T) {
	onEachStore(t, server.Config{}, func(_ *testing.T, a api) {
		thread := a.thread()
		a.start(thread, `{'assistant_id':'steps','input':{'text':'never'},'after_seconds':3600}`)
		a.do("POST "+thread+"/runs/wait", `{'assistant_id':'steps','input':{'text':'soon'},'after_seconds':0.05}`).has("text", `'soon'`)
		a.do("GET "+thread+"/runs", "").has("*.status", `['success','pending']`)
	})
}

func TestAnswers(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		thread := a.thread()
		resume := func(answer string, args ...any) reply {
			t.Helper()
			return a.try("POST "+thread+"/runs/wait", `{'assistant_id':'pair','command':{'goto':[],'resume':`+answer+`}}`, args...)
		}
		paused := a.do("POST "+thread+"/runs/wait", `{'assistant_id':'pair','input':{}}`).has("__interrupt__.*.path", `[['left'],['right']]`)
		left := paused.text("__interrupt__.0.id")
		resume(`7`).refused(422, wire.CodeAmbiguousResume)
		resume(`{%q:'seven'}`, left).refused(422, wire.CodeInvalidAnswer).has("interrupt_id", `%q`, left)
		resume(`{%q:7,%q:1}`, left, strings.Repeat("0", 32)).refused(409, wire.CodeUnknownInterrupt)
		resume(`{%q:0}`, left).has("log", `['left','0']`).has("__interrupt__.*.id", `[%q]`, paused.text("__interrupt__.1.id"))
		a.do("GET "+thread+"/state", "").has("next", `['right']`).has("tasks.0.result", `{'log':['left','0']}`)
		resume(`{%q:1}`, left).refused(409, wire.CodeUnknownInterrupt)
		resume(`null`).has("log", `['left','0','right','<nil>']`).has("__interrupt__", `null`)
		resume(`1`).refused(409, wire.CodeUnknownInterrupt)
	})
}

func TestASecondClickDoesNotAnswerTheNextQuestion(t *testing.T) {
	t.Parallel()
	a := inMemory(t, server.Config{})
	thread := a.thread()
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'twice','input':{}}`)
	const click = `{'assistant_id':'twice','command':{'resume':'yes'},'after_seconds':4}`
	first := a.start(thread, click)
	a.try("POST "+thread+"/runs", click).refused(409, wire.CodeUnknownInterrupt)
	a.do("GET "+first+"/join", "").has("__interrupt__.*.path", `[['ask']]`)
	a.do("GET "+thread, "").has("status", `'interrupted'`)
}

func TestSteering(t *testing.T) {
	a := inMemory(t, server.Config{})
	thread := a.thread()
	wait := func(rest string) reply {
		t.Helper()
		return a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask',`+rest+`}`)
	}
	wait(`'input':{},'interrupt_before':'*'`).has("log", `[]`).has("__interrupt__", `[]`)
	a.do("GET "+thread, "").has("status", `'interrupted'`)
	wait(`'input':null`).has("__interrupt__.0.value", `'?'`)
	wait(`'input':{'log':'again'}`).has("log", `['first','again','first']`)
	wait(`'command':{'resume':'yes','update':{'n':1}},'interrupt_after':['ask']`).has("n", `1`).has("log.4", `'yes'`).has("__interrupt__", `[]`)
	wait(`'command':{'goto':{'node':'first'},'update':{'log':{'$set':[]}}}`).has("log", `['first']`)
	wait(`'command':{'goto':'__end__','resume':null}`).has("log", `['first']`).has("__interrupt__", `null`)
	a.do("GET "+thread, "").has("status", `'idle'`)
}

func TestTypedErrors(t *testing.T) {
	a := inMemory(t, server.Config{})
	for body, want := range map[string]string{
		`'fail'`:                                 `{'error':'node_failed','node':'fail'}`,
		`'panic'`:                                `{'error':'node_failed','node':'panic'}`,
		`'conflict'`:                             `{'error':'write_conflict','field':'text'}`,
		`'steps','config':{'recursion_limit':2}`: `{'error':'step_limit'}`,
		`'steps','input':{'big':-1}`:             `{'error':'invalid_state','field':'big'}`,
		`'steps','command':{'goto':'absent'}`:    `{'error':'unknown_node','node':'absent'}`,
		`'steps','interrupt_before':['absent']`:  `{'error':'invalid_argument'}`,
	} {
		thread := a.thread()
		waited := a.do("POST "+thread+"/runs/wait", `{'assistant_id':`+body+`}`)
		got, _ := waited.at("__error__").(map[string]any)
		run := waited.header.Get("Content-Location")
		a.do("GET "+run, "").has("status", `'error'`).has("error", `%s`, wire.Raw(got))
		a.stream("GET "+run+"/stream", "").until("end").named("error").has("0", `%s`, wire.Raw(got))
		if shown := string(waited.body) + string(a.do("GET "+thread+"/state", "").body); strings.Contains(shown, ".go:") {
			t.Errorf("a stack is shown: %s", shown)
		}
		delete(got, "message")
		equal(t, body, any(got), decode(t, []byte(quoted(want))))
	}

	thread := a.thread()
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'steps'}`)
	a.try("POST "+thread+"/runs", `{'assistant_id':'ask'}`).refused(409, wire.CodeIncompatible)
	for body, code := range map[string]wire.Code{
		`'input':{'nope':1}`:                            wire.CodeInvalidState,
		`'input':'hello'`:                               wire.CodeBadRequest,
		`'input':`:                                      wire.CodeBadRequest,
		`'durability':'eventual'`:                       wire.CodeInvalid,
		`'config':{'recursion_limit':'many'}`:           wire.CodeInvalid,
		`'stream_mode':'colours'`:                       wire.CodeUnsupported,
		`'feedback_keys':['score']`:                     wire.CodeUnsupported,
		`'command':{'goto':{'node':'last','input':{}}}`: wire.CodeUnsupported,
		`'checkpoint_id':'1f0e-not-ours'`:               wire.CodeNotFound,
		`'webhook':'` + a.url + `/hook'`:                wire.CodeForbidden,
	} {
		a.try("POST "+thread+"/runs/stream", `{'assistant_id':'steps',`+body+`}`).refused(code.Status(), code)
	}
	a.do("GET "+thread+"/runs", "").has("*.status", `['success']`)
}

func TestAwkwardTextAndBigNumbersRoundTrip(t *testing.T) {
	const (
		text    = `'a\u0000b😀\\u0000<\u2028>'`
		numbers = `{'odd':9007199254740993,'max':18446744073709551615,'long':123456789012345678901234567890}`
	)
	check := func(r reply, at string) {
		r.t.Helper()
		r.has(at+".text", text).has(at+".free", numbers).has(at+".big", `18446744073709551615`).has(at+".huge", `123456789012345678901234567890`)
	}
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		a := serve(t, f, newWorld(), server.Config{})
		thread := a.do("POST /threads", `{'thread_id':'t','metadata':{'note':`+text+`,'n':`+numbers+`}}`).has("metadata.note", text).has("metadata.n", numbers)
		events := a.stream("POST /threads/t/runs/stream", `{'assistant_id':'ask','input':
			{'text':`+text+`,'free':`+numbers+`,'big':18446744073709551615,'huge':123456789012345678901234567890}}`).until("end")
		check(events.named("values").has("2.__interrupt__.0.value", text[:len(text)-1]+`?'`), "2")
		must(t, a.server.Shutdown(t.Context()))

		a = serve(t, f, newWorld(), server.Config{})
		check(a.do("POST /threads/t/runs/wait", `{'assistant_id':'ask','command':{'resume':`+text+`}}`).has("log.2", text), "")
		check(a.do("GET /threads/t/state", "").has("values.log.2", text), "values")
		check(a.do("GET /threads/t/history", ""), "2.values")
		a.do("POST /threads/search", `{'metadata':{'note':`+text+`}}`).has("*.thread_id", `[%q]`, thread.text("thread_id"))
	})
}

func TestIdempotencyKeys(t *testing.T) {
	onEachStore(t, server.Config{}, func(t *testing.T, a api) {
		// same sends one request several times at once, and wants the same answer each time.
		same := func(key, request, body, path string) string {
			var all sync.WaitGroup
			answers := make([]string, 4)
			for i := range answers {
				all.Go(func() { answers[i] = a.with(wire.HeaderIdempotencyKey, key).try(request, body).text(path) })
			}
			all.Wait()
			if answers[0] == "" {
				t.Fatalf("%s gave %q", request, answers)
			}
			equal(t, request, answers, []string{answers[0], answers[0], answers[0], answers[0]})
			return answers[0]
		}
		thread := "/threads/" + same("k", "POST /threads", "", "thread_id")
		same("k", "POST "+thread+"/runs/wait", `{'assistant_id':'twice','input':{}}`, "__interrupt__.0.id")
		same("k2", "POST "+thread+"/runs/wait", `{'assistant_id':'twice','command':{'resume':'yes'}}`, "__interrupt__.0.id")
		same("k", "POST "+thread+"/state", `{'values':{'n':1}}`, "checkpoint.checkpoint_id")
		a.do("GET "+thread, "").has("values.n", `1`).has("status", `'interrupted'`)
		same("k", "POST /runs/wait", `{'assistant_id':'who'}`, "free.run")
		equal(t, "entries", []int{a.entered("first"), a.entered("ask")}, []int{2, 2})

		keyed := a.with(wire.HeaderIdempotencyKey, "k")
		keyed.try("POST "+thread+"/runs", `{'assistant_id':'twice'}`).refused(422, wire.CodeKeyReused)
		keyed.try("POST "+thread+"/state", `{'values':{'n':2}}`).refused(422, wire.CodeKeyReused)
	})
}

func TestNodesSeeTheirRun(t *testing.T) {
	onEachStore(t, server.Config{Authenticate: byHeader}, func(_ *testing.T, a api) {
		const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
		a = a.with("User", "ada").with("Traceparent", "00-"+trace+"-00f067aa0ba902b7-01")
		assistant := a.do("POST /assistants", `{'graph_id':'who','config':{'configurable':{'a':1,'b':1}},'context':{'c':1}}`).text("assistant_id")
		a.do("POST /runs/wait", `{'assistant_id':%q,'config':{'configurable':{'b':2}},'context':{'d':2}}`, assistant).
			has("free.caller", `'ada'`).has("free.configurable", `{'a':1,'b':2}`).has("free.context", `{'c':1,'d':2}`).has("free.trace", `%q`, trace)
	})
	if _, ok := server.CurrentRun(context.Background()); ok {
		t.Error("there is a run outside any")
	}
}

func TestAThreadOutlivesTheThreadlessRunThatHadItsID(t *testing.T) {
	t.Parallel()
	a := inMemory(t, server.Config{StreamTTL: 4 * time.Second, Options: fermata.Options{LeaseTTL: time.Second}})
	run := a.do("POST /runs", `{'assistant_id':'steps','input':{}}`)
	thread := "/threads/" + run.text("thread_id")
	record := thread + "/runs/" + run.text("run_id")
	a.do("GET "+record+"/join", "")
	eventually(t, "its thread is gone", func() bool { return a.try("GET "+thread, "").status == 404 })
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask','input':{},'if_not_exists':'create'}`)
	eventually(t, "the first run is forgotten", func() bool { return a.try("GET "+record, "").status == 404 })
	a.do("GET "+thread, "").has("status", `'interrupted'`)
}

func TestAnEmptyListClearsTheServersBreakpoints(t *testing.T) {
	onEachStore(t, server.Config{Options: fermata.Options{BreakBefore: []string{"middle"}}}, func(_ *testing.T, a api) {
		thread := a.thread()
		a.do("POST "+thread+"/runs/wait", `{'assistant_id':'steps','input':{},'interrupt_before':[]}`)
		a.do("GET "+thread, "").has("status", `'idle'`)
	})
}

func TestACronsSettingsCanBeCleared(t *testing.T) {
	a := inMemory(t, server.Config{})
	const create = `{'assistant_id':'steps','schedule':'@yearly','stream_subgraphs':true,'input':{'text':'kept'},'end_time':%q}`
	a.try("POST /runs/crons", create, "2999-01-01T00:00:00+24:00").refused(422, wire.CodeInvalid)
	cron := a.do("POST /runs/crons", create, "2999-01-01T00:00:00Z").text("cron_id")
	a.do("PATCH /runs/crons/"+cron, `{'end_time':null,'stream_subgraphs':false,'input':null}`).
		has("end_time", `null`).has("payload.stream_subgraphs", `null`).has("payload.input.text", `'kept'`)
}
