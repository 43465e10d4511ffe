package server_test

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func TestAnAdminFindsOneCallersCronsAndAssistants(t *testing.T) {
	config := server.Config{APIKeys: []string{"key"}, Authenticate: func(r *http.Request) (server.Caller, error) {
		return server.Caller{ID: r.Header.Get("User")}, nil
	}}
	onEachStore(t, config, func(_ *testing.T, a api) {
		admin, ann, bob := a.with("X-Api-Key", "key"), a.with("User", "ann"), a.with("User", "bob")
		for name, caller := range map[string]api{"ann": ann, "bob": bob} {
			// What a caller writes in the metadata does not change whose it is.
			const metadata = `'metadata':{'by':%q,'fermata:owner':'ann'}`
			caller.do("POST /assistants", `{'graph_id':'steps',`+metadata+`}`, name)
			caller.do("POST /runs/crons", `{'assistant_id':'steps','schedule':'0 9 1 1 7',`+metadata+`}`, name)
		}
		for _, search := range []string{"POST /assistants/search", "POST /runs/crons/search"} {
			admin.do(search, `{'metadata':{'fermata:owner':'ann'}}`).has("*.metadata.by", `['ann']`)
			admin.do(search, `{'metadata':{'fermata:owner':'bob','by':'bob'}}`).has("*.metadata.by", `['bob']`)
			bob.do(search, `{'metadata':{'fermata:owner':'bob'}}`).has("*.metadata.by", `['bob']`)
			bob.try(search, `{'metadata':{'fermata:owner':'ann'}}`).refused(403, wire.CodeForbidden)
			admin.try(search, `{'metadata':{'fermata:owner':7}}`).refused(422, wire.CodeInvalid)
		}
	})
}

func TestAnOperatorInAFilterIsRefused(t *testing.T) {
	t.Parallel()
	a := inMemory(t, server.Config{})
	a.try("POST /threads/search", `{'values':{'n':{'$gt':1}}}`).refused(422, wire.CodeUnsupported)
	for _, search := range []string{"/threads/search", "/threads/count", a.thread() + "/history", "/assistants/search", "/runs/crons/search"} {
		a.try("POST "+search, `{'metadata':{'n':{'$gt':1,'$lt':3}}}`).refused(422, wire.CodeUnsupported)
		a.try("POST "+search, `{'metadata':{'$or':[]}}`).refused(422, wire.CodeUnsupported)
		a.do("POST "+search, `{'metadata':{'schema':{'$id':'a','type':'object'}}}`)
	}
}

// listCounter counts the threads that a store lists.
type listCounter struct {
	store.Store
	listed atomic.Int64
}

func (s *listCounter) List(ctx context.Context, filter store.Filter) (store.Page, error) {
	page, err := s.Store.List(ctx, filter)
	s.listed.Add(int64(len(page.Threads)))
	return page, err
}

func (s *listCounter) Unwrap() store.Store { return s.Store }

func TestASearchReadsFewThreadsOrIsRefused(t *testing.T) {
	t.Parallel()
	threads := &listCounter{Store: memory.New()}
	a := inMemory(t, server.Config{Store: threads})
	for i := range 10_001 {
		must(t, threads.Annotate(t.Context(), strconv.Itoa(i), store.Metadata{"odd": wire.Raw(i%2 == 1)}))
	}
	a.do("POST /threads/7/runs/wait", `{'assistant_id':'ask'}`)
	a.start("/threads/8", `{'assistant_id':'slow'}`)
	<-a.waiting
	for status, want := range map[string]string{"busy": `['8']`, "interrupted": `['7']`, "error": `[]`} {
		a.do("POST /threads/search", `{'status':%q}`, status).has("*.thread_id", want)
	}
	for status, want := range map[string]string{"busy": `1`, "interrupted": `1`, "error": `0`, "idle": `9999`} {
		a.do("POST /threads/count", `{'status':%q}`, status).has("", want)
	}
	if n := threads.listed.Load(); n > 1000 {
		t.Errorf("the searches by status listed %d threads", n)
	}
	a.try("POST /threads/count", `{'values':{'text':'none'}}`).refused(422, wire.CodeInvalid)
	a.do("POST /threads/search", `{'values':{'log':['first']},'metadata':{'odd':true}}`).has("*.thread_id", `['7']`)
}

func TestThreadsAreCountedByStatus(t *testing.T) {
	onEachStore(t, server.Config{}, func(_ *testing.T, a api) {
		a.thread()
		for _, run := range []string{`'steps'`, `'steps','interrupt_before':'last'`, `'ask'`, `'fail'`} {
			a.do("POST "+a.thread()+"/runs/wait", `{'assistant_id':`+run+`}`)
		}
		a.start(a.thread(), `{'assistant_id':'slow'}`)
		<-a.waiting
		for status, n := range map[string]int{"idle": 2, "interrupted": 2, "error": 1, "busy": 1} {
			a.do("POST /threads/count", `{'status':%q}`, status).has("", `%d`, n)
			a.do("POST /threads/search", `{'status':%q}`, status).has("*.status", `%s`, wire.Raw(slices.Repeat([]string{status}, n)))
		}
	})
}
