package server_test

import (
	"context"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/server"
)

// twoApprovals returns a thread whose agent waits for approval to echo "a" and "b".
func twoApprovals(t *testing.T, bundle bool) (a api, thread string, paused reply) {
	type words struct {
		Text string `json:"text"`
	}
	echo := llm.NewTool("echo", "Echo.", func(_ context.Context, w words) (string, error) { return w.Text, nil })
	model := llmtest.Script(llm.Assistant("", llmtest.Call("echo", words{"a"}), llmtest.Call("echo", words{"b"})), llm.Assistant("done"))
	graph := compiled(agent.New(agent.Config{Model: model, Tools: []llm.Tool{agent.Gate(echo)}}))
	a = inMemory(t, server.Config{Graphs: []fermata.AnyGraph{graph}, BundleApprovals: bundle})
	thread = a.thread()
	return a, thread, a.do("POST "+thread+"/runs/wait", `{'assistant_id':'agent','input':{'messages':['go']}}`)
}

const (
	resumeAgent = `{'assistant_id':'agent','command':{'resume':`
	approveCall = `{'type':'approve'}`
	editedCall  = `{'name':'echo','args':{'text':'c'}}`
	editCall    = `{'type':'edit','edited_action':` + editedCall + `,'editedAction':` + editedCall + `}`
)

func TestOneAnswerDecidesOnAllOpenApprovals(t *testing.T) {
	a, thread, paused := twoApprovals(t, false)
	paused.has("__interrupt__.*.value.action_requests.*.args.text", `[['a'],['b']]`)
	wait := "POST " + thread + "/runs/wait"
	a.try(wait, resumeAgent+`{'decisions':[`+approveCall+`]}}}`).refused(422, wire.CodeAmbiguousResume)
	a.try(wait, resumeAgent+`{'decisions':[`+approveCall+`,{'type':'maybe'}]}}}`).refused(422, wire.CodeInvalidAnswer)
	a.try(wait, resumeAgent+`{%q:{'decisions':[`+approveCall+`,`+approveCall+`]}}}}`, paused.text("__interrupt__.1.id")).
		refused(422, wire.CodeInvalidAnswer)

	events := a.stream("POST "+thread+"/runs/stream", resumeAgent+`{'decisions':[`+approveCall+`,`+editCall+`]}},'stream_mode':'tools'}`)
	equal(t, "events", events.until("end").names(), "metadata tools tools tools tools end")
	a.do("GET "+thread+"/state?select=values.messages", "").has("next", `null`).has("values.messages.2.content", `'a'`)
}

func TestBundledApprovals(t *testing.T) {
	a, thread, paused := twoApprovals(t, true)
	const requests, both = ".*.value.action_requests.*.args.text", `[['a','b']]`
	paused.has("__interrupt__"+requests, both)
	a.do("GET "+thread+"/state", "").has("interrupts"+requests, both).has("tasks.0.interrupts"+requests, both).has("tasks.1.interrupts", `[]`)
	a.do("POST "+thread+"/runs/wait", resumeAgent+`{%q:{'decisions':[`+approveCall+`,`+approveCall+`]}}}}`, paused.text("__interrupt__.0.id")).
		has("messages.*.content", `['go','','a','b','done']`)
}
