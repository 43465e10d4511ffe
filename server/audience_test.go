package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/server"
)

const answerRoute = "POST /fermata/threads/%s/answers"

// answer answers the first question in the caller's inbox that the thread has.
func (a api) answer(thread string, value any) reply {
	a.t.Helper()
	var id string
	eventually(a.t, "the thread asks", func() bool {
		id = a.do("GET /fermata/inbox?thread_id="+thread, "").text("entries.0.questions.0.id")
		return id != ""
	})
	return a.try(fmt.Sprintf(answerRoute, thread), `{'answers':{%q:%s}}`, id, wire.Raw(value))
}

// finished returns a thread's state once it is done.
func (a api) finished(thread string) reply {
	a.t.Helper()
	eventually(a.t, "the thread is done", func() bool { return a.do("GET /fermata/threads/"+thread, "").text("status") == "done" })
	return a.do("GET /threads/"+thread+"/state", "")
}

// ask runs a graph on a new thread until it pauses, and returns the thread's ID.
func (a api) ask(graph, input string) string {
	a.t.Helper()
	thread := a.thread()
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':%q,'input':`+input+`}`, graph)
	return strings.TrimPrefix(thread, "/threads/")
}

func TestAnApproverSeesItsQuestionsAndNothingElse(t *testing.T) {
	onEachStore(t, guardedRefunds(), func(t *testing.T, a api) {
		owner, approver := a.with("User", "owner"), a.with("User", "approver")
		first := owner.ask("refund", `{'amount':1}`)
		own := approver.ask("strict", `{'amount':2}`)
		c := fileClaim(a)
		a.with("User", "root").do("PATCH /threads/"+c.thread, `{'metadata':{'note':'secret'}}`)

		approver.do("GET /fermata/inbox", "").has("total", "3").
			has("entries.*.thread.thread_id", "[%q,%q,%q]", c.thread, own, first).has("entries.*.answer_only", "[true,null,true]").
			has("entries.*.questions.0.for_others", "[null,true,null]").has("entries.0.questions.0.question", `'Refund 9000?'`).
			has("entries.0.thread.metadata", `{'fermata:owner':'owner'}`)
		approver.do("GET /fermata/inbox?limit=1&offset=1", "").has("total", "3").has("entries.*.thread.thread_id", "[%q]", own)
		owner.do("GET /fermata/inbox", "").has("entries.*.questions.0.for_others", "[true,true]")
		owner.do("GET /fermata/inbox?assigned=true", "").has("total", "0")
		a.with("User", "stranger").do("GET /fermata/inbox", "").has("total", "0")

		before := c.standing(a)
		for _, operation := range openAPISpec().operations() {
			body := c.ids.Replace(`{'assistant_id':'refund','thread_id':'{thread_id}','thread_ids':['{thread_id}'],'run_ids':['{run_id}'],'keep':1}`)
			if status, text := approver.peek(c.ids.Replace(operation), body); strings.Contains(text, "secret") || status >= 500 {
				t.Errorf("%s: %d %s", operation, status, text)
			}
		}
		equal(t, "the thread", c.standing(a), before)

		for range 2 { // the first reply was lost
			r := approver.with(wire.HeaderIdempotencyKey, "k").do(fmt.Sprintf(answerRoute, c.thread), c.ids.Replace(`{'answers':{'{question}':true}}`))
			equal(t, "the reply", fmt.Sprint(r.status, " ", string(r.body)), "202 ")
		}
		owner.finished(c.thread).has("values.paid", "true").has("values.approver", `'approver'`)
		approver.do("GET /fermata/inbox?assigned=true&thread_id="+c.thread, "").has("total", "0")
		owner.a2a("refund").get(a2aTask{TaskInfo: c.task}).is(a2a.TaskStateCompleted)
	})
}

func TestAnApproverNeitherSeesNorAnswersTheOwnersQuestion(t *testing.T) {
	w := newWorld()
	graph := w.beside("both", asking[bool], func(ctx context.Context, _ *flow) error {
		_, err := fermata.AskWith(ctx, "pay?", fermata.AskOptions[bool]{Audience: []string{"finance"}})
		return err
	})
	a := inMemory(t, server.Config{Graphs: []fermata.AnyGraph{graph}, Guarded: map[string][]string{"both": nil}, Authenticate: withRoles})
	owner, approver := a.with("User", "owner"), a.with("User", "approver")
	thread := owner.ask("both", `{}`)
	hers := owner.do("GET /fermata/inbox", "").has("entries.0.questions.*.for_others", "[null,true]").text("entries.0.questions.0.id")
	approver.do("GET /fermata/inbox", "").has("entries.0.questions.*.question", `['pay?']`).has("entries.0.thread.questions", "1")
	approver.try(fmt.Sprintf(answerRoute, thread), `{'answers':{%q:true}}`, hers).refused(409, wire.CodeUnknownInterrupt)
	owner.do(fmt.Sprintf(answerRoute, thread), `{'answers':{%q:true}}`, hers)
}

func TestNobodyApprovesTheirOwnRequest(t *testing.T) {
	a := inMemory(t, guardedRefunds())
	for _, requester := range []string{"approver", "root"} {
		own := a.with("User", requester)
		thread := own.ask("strict", `{'amount':1}`)
		own.answer(thread, true).refused(403, wire.CodeForbidden).mentions("message", "someone other than "+requester)
		own.try("POST /threads/"+thread+"/runs", `{'assistant_id':'strict','command':{'resume':true}}`).refused(403, wire.CodeForbidden)
		a.with("User", "approver2").answer(thread, true)
		own.finished(thread).has("values.approver", `'approver2'`)
	}
}

func TestAnAudienceNeedsAGuardedGraph(t *testing.T) {
	a := inMemory(t, guardedRefunds())
	thread := a.with("User", "owner").ask("unguarded", `{}`)
	a.with("User", "approver").answer(thread, true).refused(403, wire.CodeForbidden).mentions("message", "Config.Guarded")
}

func TestAnAudienceBindsOverMCPAndA2A(t *testing.T) {
	a := inMemory(t, guardedRefunds())
	owner := a.with("User", "owner")
	waiting := owner.mcp().call("refund", `{'amount':5}`).has("structuredContent.status", `'waiting'`).mentions("content.0.text", "someone else")
	thread := waiting.text("structuredContent.thread_id")
	// It was not asked, but can make up the round that would have followed.
	owner.mcp().send(&mcp.CallToolParams{
		Name: "refund", RequestState: owner.do("GET /threads/"+thread+"/runs", "").text("0.run_id"),
		InputResponses: mcp.InputResponseMap{
			waiting.text("structuredContent.questions_for_others.0.id"): &mcp.ElicitResult{Action: "accept", Content: map[string]any{"answer": true}},
		},
	}).has("isError", "true").mentions("content.0.text", "for finance to answer")

	c := fileClaim(a)
	owner.a2a("refund").get(a2aTask{TaskInfo: c.task}).is(a2a.TaskStateWorking).mentions("status.message.parts.0.text", "Refund 9000?")
	owner.a2a("refund").refuses(c.task, "yes", a2a.ErrUnauthorized, "for finance to answer")
	for _, other := range []string{"approver", "stranger"} {
		a.with("User", other).a2a("refund").refuses(c.task, "yes", a2a.ErrTaskNotFound, "there is no task")
	}
	a.with("User", "root").a2a("refund").say(c.task, "yes").has("artifacts.0.parts.0.data.approver", `'root'`)
}

func TestAnAnswerCannotLieInWaitForItsQuestion(t *testing.T) {
	w := newWorld()
	graph := w.line("late", "ask", func(ctx context.Context, s *flow) error {
		if err := w.wait(ctx, s); err != nil {
			return err
		}
		_, err := fermata.AskWith(ctx, "pay?", fermata.AskOptions[bool]{Audience: []string{"finance"}})
		return err
	})
	config := server.Config{Graphs: []fermata.AnyGraph{graph}, Guarded: map[string][]string{"late": nil}, Authenticate: withRoles}
	a := serve(t, stores.Memory(t), w, config)
	owner := a.with("User", "owner")
	thread := owner.thread()
	owner.start(thread, `{'assistant_id':'late','input':{}}`)
	<-w.waiting
	foreseen := strings.Repeat("0", 32) // any ID that is not open yet gets the same refusal
	owner.try("POST "+thread+"/runs", `{'assistant_id':'late','command':{'resume':{%q:true}}}`, foreseen).refused(409, wire.CodeUnknownInterrupt)
	owner.try("POST /fermata"+thread+"/answers", `{'answers':{%q:true}}`, foreseen).refused(409, wire.CodeUnknownInterrupt)
	// A delayed run carries its answer, so the mailbox is not there to refuse it.
	const delayed = `{'assistant_id':'late','after_seconds':3600,'command':{'resume':{%q:true}},`
	owner.try("POST "+thread+"/runs", delayed+`'config':{}}`, foreseen).refused(409, wire.CodeUnknownInterrupt)
	a.with("User", "root").try("POST "+thread+"/runs", delayed+fromParent+`}`, foreseen).refused(409, wire.CodeUnknownInterrupt)
}

func TestAnAudienceBindsThroughARemoteGraph(t *testing.T) {
	config := guardedRefunds()
	config.APIKeys = []string{"key"}
	far := inMemory(t, config)
	client, err := remote.NewClient(remote.Config{URL: far.url, APIKey: "key", HTTPClient: &http.Client{Transport: far}})
	must(t, err)
	b := fermata.NewBuilder[refund]("desk")
	b.Subgraph("refund", compiled(remote.NewGraph[refund](client, remote.GraphConfig{Assistant: "strict"})))
	b.Edge(fermata.Start, "refund")
	near := inMemory(t, server.Config{
		Graphs: []fermata.AnyGraph{compiled(b.Compile())}, Guarded: map[string][]string{"desk": {"amount"}}, Authenticate: withRoles,
	})

	// The near server holds a key to the far one, so it must keep the far one's rules for it.
	customer, colleague := near.with("User", "owner"), near.with("User", "approver")
	hers, his := customer.ask("desk", `{'amount':1}`), colleague.ask("desk", `{'amount':2}`)
	customer.answer(hers, true).refused(403, wire.CodeForbidden)
	customer.do("GET /fermata/inbox", "").has("entries.0.questions.0.audience", `['finance']`)
	colleague.answer(his, true).refused(403, wire.CodeForbidden).mentions("message", "someone other than approver")
	colleague.answer(hers, true)
	customer.finished(hers).has("values.paid", "true").has("values.approver", `'approver'`)
}

func TestALangGraphParentAnswersOnlyForItsOwnRoles(t *testing.T) {
	config := guardedRefunds()
	config.APIKeys = []string{"key"}
	a := inMemory(t, config)
	begin := func(parent api) (thread string, resume func() reply) {
		path := parent.thread()
		id := parent.do("POST "+path+"/runs/wait", `{'assistant_id':'refund','input':{'amount':1},`+fromParent+`}`).text("__interrupt__.0.id")
		return strings.TrimPrefix(path, "/threads/"), func() reply {
			return parent.try("POST "+path+"/runs/wait", `{'assistant_id':'refund','input':{'amount':1},'config':{
				'metadata':{'langgraph_checkpoint_ns':'refund:1'},'configurable':{'__pregel_resuming':true,'__pregel_resume_map':{%q:true}}}}`, id)
		}
	}
	for _, parent := range []api{a.with(wire.HeaderAPIKey, "key"), a.with("User", "gateway")} {
		thread, resume := begin(parent)
		resume().refused(403, wire.CodeForbidden).mentions("message", "finance")
		a.with("User", "approver").answer(thread, true)
		resume().has("paid", "true").has("approver", `'approver'`)
	}
	_, resume := begin(a.with("User", "approver-gateway"))
	resume().has("approver", `'approver-gateway'`)
}

func TestWhoeverSignalsIsARequesterAlsoInAChildOrARemoteGraph(t *testing.T) {
	listen := func(ctx context.Context, _ *refund) error {
		_, err := noteTopic.Receive(ctx)
		return err
	}
	inOrder := func(name string, first func(context.Context, *refund) error, next func(*fermata.Builder[refund])) *fermata.Graph[refund] {
		b := fermata.NewBuilder[refund](name)
		b.Topics(noteTopic)
		b.Node("first", first)
		next(b)
		b.Edge(fermata.Start, "first")
		b.Edge("first", "next")
		return compiled(b.Compile())
	}
	reviews := func(b *fermata.Builder[refund]) { b.Node("next", review) }
	child := refunds("child", review)
	far := inMemory(t, server.Config{Graphs: []fermata.AnyGraph{child, inOrder("listens", listen, reviews)}})
	client, err := remote.NewClient(remote.Config{URL: far.url, HTTPClient: &http.Client{Transport: far}})
	must(t, err)
	calls := func(assistant string) func(*fermata.Builder[refund]) {
		return func(b *fermata.Builder[refund]) {
			b.Subgraph("next", compiled(remote.NewGraph[refund](client, remote.GraphConfig{Assistant: assistant})))
		}
	}
	for _, graph := range []*fermata.Graph[refund]{
		inOrder("here", listen, reviews),
		inOrder("before-a-call", listen, calls("child")),
		inOrder("in-a-call", func(context.Context, *refund) error { return nil }, calls("listens")),
		inOrder("before-a-spawn", listen, func(b *fermata.Builder[refund]) {
			b.Node("next", func(ctx context.Context, _ *refund) error {
				_, err := fermata.Spawn(ctx, child, nil, fermata.SpawnOptions{})
				return err
			})
			b.Configure("next", fermata.NodeConfig[refund]{Calls: []fermata.AnyGraph{child}})
		}),
	} {
		near := inMemory(t, server.Config{Graphs: []fermata.AnyGraph{graph}, Guarded: map[string][]string{graph.Name(): nil}, Authenticate: withRoles})
		root := near.with("User", "root")
		root.do("POST /fermata/threads/"+near.with("User", "owner").ask(graph.Name(), `{}`)+"/signals/note", `'make it 9000'`)
		var inbox reply
		eventually(t, graph.Name()+" asks", func() bool {
			inbox = root.do("GET /fermata/inbox", "")
			return inbox.at("entries.0.questions.0") != nil
		})
		inbox.has("entries.0.questions.0.excluded", `['owner','root']`)
	}
}

func TestOnlyAnAdminsGraphCanVouchForPeople(t *testing.T) {
	a := inMemory(t, guardedRefunds())
	for who, requester := range map[string]string{"owner": "owner", "root": "someone"} {
		caller := a.with("User", who)
		thread := caller.thread()
		caller.do("POST "+thread+"/runs/wait", `{'assistant_id':'unguarded','fermata_call':{'requester':'someone','state':{'amount':1}}}`)
		caller.do("GET /fermata"+thread+"/exit", "").has("questions.0.excluded", "[%q]", requester)
	}
}

func TestWhatAnOwnersGraphBringsIsTheOwnersDoing(t *testing.T) {
	w := newWorld()
	config := guardedRefunds()
	config.Graphs = append(config.Graphs, w.line("ask", "ask", asking[bool]))
	owner := inMemory(t, config).with("User", "owner")
	bring := func(graph, state, delivery string) (thread string, _ reply) {
		thread = owner.thread()
		const call = `{'assistant_id':%q,'fermata_call':{%s}}`
		owner.do("POST "+thread+"/runs/wait", call, graph, quoted(`'state':`+state))
		id := owner.do("GET /fermata"+thread+"/exit", "").text("questions.0.id")
		return thread, owner.try("POST "+thread+"/runs/wait", call, graph, quoted(strings.ReplaceAll(delivery, "ID", id)))
	}
	const settled = `'settled':{'ID':{'value':true,'by':'approver'}}`
	_, refusal := bring("unguarded", `{'amount':1}`, settled)
	refusal.refused(403, wire.CodeForbidden)
	for kind, delivery := range map[string]string{"answer": settled, "cancel": `'cancel':{'value':'no','by':'approver'}`} {
		thread, _ := bring("ask", `{'text':'t'}`, delivery)
		if decisions := string(owner.do("GET /fermata"+thread+"/decisions", "").body); !strings.Contains(decisions, `"`+kind+`"`) || strings.Contains(decisions, "approver") {
			t.Errorf("the %s is recorded as %s", kind, decisions)
		}
	}
}

func TestTwoDifferentPeopleApprove(t *testing.T) {
	b := fermata.NewBuilder[refund]("large")
	b.Node("review", reviewTwice)
	b.Edge(fermata.Start, "review")
	a := inMemory(t, server.Config{
		Graphs: []fermata.AnyGraph{compiled(b.Compile())}, Guarded: map[string][]string{"large": {"amount"}}, Authenticate: withRoles,
	})
	owner, first := a.with("User", "owner"), a.with("User", "approver1")
	thread := owner.ask("large", `{'amount':9000}`)
	began := time.Now().Add(-time.Second)
	first.answer(thread, true)
	first.answer(thread, true).refused(403, wire.CodeForbidden)
	a.with("User", "approver2").answer(thread, true)
	owner.finished(thread).has("values.approved", "true").has("values.approver", `'approver1, approver2'`)

	root := a.with("User", "root")
	eventually(t, "the run lets go", func() bool {
		return root.try("POST /threads/"+thread+"/state", `{'values':{'note':'seen'}}`).status == 200
	})
	root.do("POST /fermata/threads/"+thread+"/prune", `{'keep':1}`)
	var page wire.DecisionPage
	must(t, json.Unmarshal(owner.do("GET /fermata/threads/"+thread+"/decisions", "").body, &page))
	var deeds []string
	for _, e := range page.Decisions {
		if e.Kind == "answer" && (e.Time.Before(began) || string(e.Question) != `"Refund 9000?"`) {
			t.Errorf("an answer is recorded as %+v", e)
		}
		if e.Kind != "verb" || e.Name == "run" {
			deeds = append(deeds, e.Kind+" by "+e.By)
		}
	}
	equal(t, "deeds after pruning", deeds, []string{"verb by owner", "answer by approver1", "answer by approver2", "edit by root"})
}
