package server_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server"
)

type a2aClient struct {
	*a2aclient.Client
	t *testing.T
}

// a2a returns a client that has found a graph by its card.
func (a api) a2a(graph string) a2aClient {
	a.t.Helper()
	web := &http.Client{Transport: a, Timeout: patient.Timeout}
	card, err := agentcard.NewResolver(web).Resolve(a.t.Context(), a.url+"/a2a/"+graph+"/.well-known/agent-card.json")
	must(a.t, err)
	client, err := a2aclient.NewFromCard(a.t.Context(), card, a2aclient.WithJSONRPCTransport(web))
	must(a.t, err)
	return a2aClient{client, a.t}
}

// saying makes a message of text, or of data, for a task or a context or neither.
func saying(to a2a.TaskInfo, content any) *a2a.SendMessageRequest {
	part := a2a.NewDataPart(content)
	if text, ok := content.(string); ok {
		part = a2a.NewTextPart(text)
	}
	return &a2a.SendMessageRequest{Message: a2a.NewMessageForTask(a2a.MessageRoleUser, to, part)}
}

// a2aTask can be checked as its JSON.
type a2aTask struct {
	reply
	a2a.TaskInfo
}

func (c a2aClient) task(event a2a.Event, err error) a2aTask {
	c.t.Helper()
	must(c.t, err)
	return a2aTask{reply{t: c.t, body: wire.Raw(event)}, event.TaskInfo()}
}

func (c a2aClient) say(to a2a.TaskInfo, content any) a2aTask {
	c.t.Helper()
	return c.task(c.SendMessage(c.t.Context(), saying(to, content)))
}

func (c a2aClient) get(task a2aTask) a2aTask {
	c.t.Helper()
	return c.task(c.GetTask(c.t.Context(), &a2a.GetTaskRequest{ID: task.TaskID}))
}

func (c a2aClient) refuses(to a2a.TaskInfo, content any, want error, words string) {
	c.t.Helper()
	if _, err := c.SendMessage(c.t.Context(), saying(to, content)); !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		c.t.Fatalf("got %v, want %v and %q", err, want, words)
	}
}

func (task a2aTask) is(state a2a.TaskState) a2aTask {
	task.t.Helper()
	task.has("status.state", "%q", state)
	return task
}

var newTask a2a.TaskInfo

func TestAnA2ATaskOutlivesItsServer(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		w := newWorld()
		a := serve(t, f, w, server.Config{})
		asked := a.a2a("twice").say(newTask, "name").is(a2a.TaskStateInputRequired)
		asked.mentions("status.message.parts.0.text", "name?").has("status.message.parts.1.data.questions.0.schema.type", `'string'`)
		if f.Name != "memory" {
			must(t, a.server.Shutdown(t.Context()))
			a = serve(t, f, w, server.Config{})
		}
		c := a.a2a("twice")
		equal(t, "the task", string(c.get(asked).body), string(asked.body))
		// A message that comes twice must not answer the second question too.
		one := saying(asked.TaskInfo, "one")
		c.task(c.SendMessage(t.Context(), one)).is(a2a.TaskStateInputRequired)
		c.task(c.SendMessage(t.Context(), one)).is(a2a.TaskStateInputRequired)
		c.say(asked.TaskInfo, "two").is(a2a.TaskStateCompleted).
			has("artifacts.0.parts.0.data.log", `['first','ask','one','two','last']`).has("history.*.parts.0.text", `['name','one','two']`)
		equal(t, "entries of the first node", w.entered("first"), 1)

		a.do("DELETE /threads/"+asked.text("metadata.thread_id"), "")
		list, err := c.ListTasks(t.Context(), &a2a.ListTasksRequest{})
		must(t, err)
		equal(t, "tasks of a deleted thread", list.TotalSize, 0)
	})
}

func TestTheTasksOfAnA2AContextAreTurnsOfOneThread(t *testing.T) {
	c := inMemory(t, server.Config{}).a2a("ask")
	context := a2a.TaskInfo{ContextID: "ours"}
	start := saying(context, map[string]any{"n": 1})
	first := c.task(c.SendMessage(t.Context(), start))
	equal(t, "the task of a repeated message", c.task(c.SendMessage(t.Context(), start)).TaskID, first.TaskID)
	c.refuses(context, "yes", a2a.ErrUnsupportedOperation, string(first.TaskID))
	c.say(first.TaskInfo, "yes").is(a2a.TaskStateCompleted)
	c.refuses(first.TaskInfo, "again", a2a.ErrUnsupportedOperation, "has ended")

	second := c.say(context, map[string]any{"n": 2}).is(a2a.TaskStateInputRequired)
	c.get(first).is(a2a.TaskStateCompleted).has("artifacts.0.parts.0.data.n", "1")
	for _, test := range []struct {
		request a2a.ListTasksRequest
		want    a2a.TaskID
		next    string
	}{
		{a2a.ListTasksRequest{ContextID: "ours", PageSize: 1}, second.TaskID, "1"},
		{a2a.ListTasksRequest{PageSize: 1, PageToken: "1"}, first.TaskID, ""},
		{a2a.ListTasksRequest{Status: a2a.TaskStateCompleted}, first.TaskID, ""},
	} {
		page, err := c.ListTasks(t.Context(), &test.request)
		must(t, err)
		reply{t: t, body: wire.Raw(page)}.has("tasks.*.id", "[%q]", test.want).has("nextPageToken", "%q", test.next)
	}
	c.say(second.TaskInfo, "yes").has("artifacts.0.parts.0.data.n", "3")
}

func TestA2ARefusesWhatDoesNotFitAndKeepsTheQuestion(t *testing.T) {
	a := inMemory(t, server.Config{})
	c := a.a2a("pair")
	c.refuses(newTask, map[string]any{"txet": ""}, a2a.ErrInvalidParams, "txet")
	c.refuses(newTask, []int{1}, a2a.ErrInvalidParams, "must be an object")
	asked := c.say(newTask, "n")
	number, other := asked.text("status.message.parts.1.data.questions.0.id"), asked.text("status.message.parts.1.data.questions.1.id")
	c.refuses(asked.TaskInfo, "3", a2a.ErrInvalidParams, "2 questions are open")
	c.say(asked.TaskInfo, map[string]any{other: []int{1}}).is(a2a.TaskStateInputRequired).mentions("status.message.parts.0.text", number)
	c.refuses(asked.TaskInfo, "many", a2a.ErrInvalidParams, "many")
	c.say(asked.TaskInfo, " 3\r\n").has("artifacts.0.parts.0.data.log", `['left','3','right','[1]']`)

	a.a2a("fail").say(newTask, "x").is(a2a.TaskStateFailed).mentions("status.message.parts.0.text", "out of stock")
	a.try("POST /a2a", `{}`).refused(404, wire.CodeNotFound).mentions("message", "/a2a/NAME", "pair")
}

func TestA2AStreamsTheReplyAsItIsWritten(t *testing.T) {
	type talk struct {
		Messages llm.History `json:"messages"`
	}
	b := fermata.NewBuilder[talk]("echo")
	b.Node("model", func(ctx context.Context, s *talk) error {
		heard := s.Messages.Last()
		for _, chunk := range []llm.Chunk{{Text: "oops"}, {Discard: true}, {Text: heard.Text}, {Text: heard.Files[0].Name}} {
			chunk.ID = "m"
			fermata.Emit(ctx, chunk)
		}
		s.Messages.Append(llm.Message{ID: "m", Role: llm.RoleAssistant, Text: heard.Text + heard.Files[0].Name})
		return nil
	})
	b.Edge(fermata.Start, "model")
	c := inMemory(t, server.Config{Graphs: []fermata.AnyGraph{compiled(b.Compile())}}).a2a("echo")
	request := saying(newTask, "read ")
	request.Message.Parts = append(request.Message.Parts, &a2a.Part{Content: a2a.Raw("1,2"), Filename: "a.csv", MediaType: "text/csv"})
	var seen []string
	for event, err := range c.SendStreamingMessage(t.Context(), request) {
		must(t, err)
		switch e := event.(type) {
		case *a2a.Task:
			seen = append(seen, "task")
		case *a2a.TaskStatusUpdateEvent:
			seen = append(seen, string(e.Status.State))
		case *a2a.TaskArtifactUpdateEvent:
			seen = append(seen, map[bool]string{true: "+", false: "="}[e.Append]+e.Artifact.Parts[0].Text())
		}
	}
	equal(t, "events", seen, []string{"task", "TASK_STATE_WORKING", "=oops", "=", "+read ", "+a.csv", "=read a.csv", "TASK_STATE_COMPLETED"})
}

func TestAnA2ATaskCanBeRejoinedOrCancelled(t *testing.T) {
	a := inMemory(t, server.Config{})
	c := a.a2a("slow")
	begin := func() a2aTask {
		request := saying(newTask, "go")
		request.Config = &a2a.SendMessageConfig{ReturnImmediately: true}
		task := c.task(c.SendMessage(t.Context(), request)).is(a2a.TaskStateWorking)
		<-a.waiting
		return task
	}
	cancelled := begin()
	c.task(c.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: cancelled.TaskID})).is(a2a.TaskStateCanceled)
	c.get(cancelled).is(a2a.TaskStateCanceled)
	equal(t, "entries of the last node", a.entered("last"), 0)

	rejoined := begin()
	var last a2aTask
	for event, err := range c.SubscribeToTask(t.Context(), &a2a.SubscribeToTaskRequest{ID: rejoined.TaskID}) {
		if last.t == nil {
			a.proceed <- struct{}{}
		}
		last = c.task(event, err)
	}
	last.is(a2a.TaskStateCompleted)
	if _, err := c.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: rejoined.TaskID}); !errors.Is(err, a2a.ErrTaskNotCancelable) {
		t.Errorf("cancelling a completed task: %v", err)
	}

	c = a.a2a("ask")
	asked := c.say(newTask, "x")
	c.task(c.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: asked.TaskID})).is(a2a.TaskStateCanceled)
	a.do("GET /fermata/inbox", "").has("total", "0")
	c.refuses(asked.TaskInfo, "yes", a2a.ErrUnsupportedOperation, "has ended")
	c.say(a2a.TaskInfo{ContextID: asked.ContextID}, "y").is(a2a.TaskStateInputRequired).mentions("status.message.parts.0.text", "y?")
}

func TestOneCallerCannotReachAnothersA2ATasks(t *testing.T) {
	a := inMemory(t, server.Config{Authenticate: byHeader})
	ann, bob := a.with("User", "ann").a2a("ask"), a.with("User", "bob").a2a("ask")
	hers := ann.say(a2a.TaskInfo{ContextID: "shared"}, map[string]any{"log": []string{"secret"}})

	bob.refuses(hers.TaskInfo, "yes", a2a.ErrTaskNotFound, "there is no task")
	_, getting := bob.GetTask(t.Context(), &a2a.GetTaskRequest{ID: hers.TaskID})
	_, cancelling := bob.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: hers.TaskID})
	_, elsewhere := a.with("User", "ann").a2a("steps").GetTask(t.Context(), &a2a.GetTaskRequest{ID: hers.TaskID})
	failures := []error{getting, cancelling, elsewhere}
	for _, err := range bob.SubscribeToTask(t.Context(), &a2a.SubscribeToTaskRequest{ID: hers.TaskID}) {
		failures = append(failures, err)
	}
	for i, err := range failures {
		if !errors.Is(err, a2a.ErrTaskNotFound) {
			t.Errorf("request %d: %v", i, err)
		}
	}
	list, err := bob.ListTasks(t.Context(), &a2a.ListTasksRequest{})
	must(t, err)
	equal(t, "the tasks that a stranger lists", list.TotalSize+len(list.Tasks), 0)
	for _, context := range []string{"shared", hers.text("metadata.thread_id")} {
		his := bob.say(a2a.TaskInfo{ContextID: context}, "x")
		bob.say(his.TaskInfo, "yes").has("artifacts.0.parts.0.data.log", `['first','ask','yes','last']`)
	}
	ann.get(hers).is(a2a.TaskStateInputRequired)
}

func TestAnAgentCardPointsToWhereItWasFound(t *testing.T) {
	a := inMemory(t, server.Config{Graphs: []fermata.AnyGraph{newWorld().graph("steps")}, APIKeys: []string{"key"}})
	request := httptest.NewRequest(http.MethodGet, "https://agents.example/api/.well-known/agent-card.json", nil)
	request.Header.Set(wire.HeaderAPIKey, "key")
	recorder := httptest.NewRecorder()
	http.StripPrefix("/api", a.server).ServeHTTP(recorder, request)
	reply{t: t, body: recorder.Body.Bytes()}.has("supportedInterfaces.0.url", `'https://agents.example/api/a2a/steps'`).
		has("capabilities.streaming", "true").has("securitySchemes.apiKey.apiKeySecurityScheme.name", "%q", wire.HeaderAPIKey)
}
