package server_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

func TestLimitsOnBodies(t *testing.T) {
	a := inMemory(t, server.Config{Limits: server.Limits{BodyBytes: 200, Depth: 5, Stall: 200 * time.Millisecond}})
	a.try("POST /threads", `{'metadata':{'k':%q}}`, strings.Repeat("x", 200)).refused(413, wire.CodeTooLarge)
	a.try("POST /threads", `{'metadata':{'k':[[[[1]]]]}}`).refused(413, wire.CodeTooLarge)
	a.try("POST /threads", `{'thread_id':'%s'}`, "\xff").refused(400, wire.CodeBadRequest)
	a.try("POST /threads", `{'thread_id':'a\u0000'}`).refused(422, wire.CodeInvalid)
	a.try("GET /threads/a%00", "").refused(400, wire.CodeBadRequest)
	a.do("POST /threads", "\ufeff{'metadata':{'k':[[['[[[\\'[[']]]}}\r\n")

	for rest, want := range map[string]string{
		"Content-Length: 100\r\n\r\n{": "400", // and then nothing
		"Transfer-Encoding: chunked\r\n\r\n100\r\n" + strings.Repeat(" ", 256) + "\r\n0\r\n\r\n": "413",
	} {
		conn := a.dial("POST /threads", rest)
		status := make([]byte, len("HTTP/1.1 200"))
		_, err := io.ReadFull(conn, status)
		must(t, err)
		equal(t, "status", string(status), "HTTP/1.1 "+want)
	}
}

// dial sends a request by hand.
func (a api) dial(request, rest string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(a.url, "http://"))
	must(a.t, err)
	a.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\n%s", request, rest)
	must(a.t, err)
	return conn
}

func TestLimitsOnRuns(t *testing.T) {
	a := inMemory(t, server.Config{Limits: server.Limits{Running: 1, Pending: 2, RunsPerThread: 2}})
	const slow = `{'assistant_id':'slow','input':{}}`
	thread := a.thread()
	a.start(thread, slow)
	<-a.waiting
	a.start(thread, slow)
	a.try("POST "+thread+"/runs", slow).refused(429, wire.CodeQueueFull)
	other := a.start("", slow)
	equal(t, "Retry-After", a.try("POST /runs", slow).refused(429, wire.CodeQueueFull).header.Get("Retry-After"), "1")
	a.do("GET "+other, "").has("status", `'pending'`)
	a.proceed <- struct{}{}
	<-a.waiting
	a.do("GET "+other, "").has("status", `'running'`)
}

func TestAReaderThatStallsIsDropped(t *testing.T) {
	stopped := make(chan struct{})
	flood := compiled(fermata.Workflow("flood", func(ctx context.Context, _ *flow) error {
		defer close(stopped)
		for sent := 0; ctx.Err() == nil; sent++ {
			if sent == 500 { // far more than sockets hold
				<-ctx.Done()
			}
			fermata.Emit(ctx, strings.Repeat("x", 64<<10))
		}
		return ctx.Err()
	}))
	a := inMemory(t, server.Config{Graphs: []fermata.AnyGraph{flood}, Limits: server.Limits{Stall: 100 * time.Millisecond}})
	body := quoted(`{'assistant_id':'flood','stream_mode':'custom','on_disconnect':'cancel'}`)
	a.dial("POST /runs/stream", fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body))
	<-stopped
}

// FuzzRequestBodies wants every route to answer any body with neither a panic nor a 5xx.
func FuzzRequestBodies(f *testing.F) {
	var operations []string
	for _, operation := range openAPISpec().operations() {
		if !strings.HasPrefix(operation, "GET") {
			operations = append(operations, operation)
		}
	}
	for i := range operations {
		for _, body := range []string{
			`{'assistant_id':'ask','graph_id':'ask','input':{'log':['a'],'n':1,'free':{'k':[1e400]}},'schedule':'*/5 * * * *','timezone':'UTC',
			'stream_mode':['debug','messages'],'config':{'recursion_limit':3,'configurable':{'checkpoint_id':'2'}},'ttl':{'ttl':1},'limit':1,'offset':9223372036854775807}`,
			`{'assistant_id':'ask','command':{'resume':'y','update':[['n',{'$set':2}]],'goto':[]},'checkpoint':{'checkpoint_ns':'a:b','checkpoint_id':'0'},
			'values':{'text':'x'},'as_node':'first','before':'3','namespace':['a'],'key':'k','value':{},'filter':{'a':{'$gt':1}},'status':'idle','max_depth':-1}`,
			`{'metadata':{'graph_id':'chat'},'supersteps':[{'updates':[{'values':{'messages':[['user','hi']]},'command':{'goto':'__end__'}}]}],'ids':['\u0000']}`,
			`[null,{'assistant_id':'pair'}]`, `null`,
		} {
			f.Add(uint8(i), []byte(quoted(body)))
		}
	}
	graphs := slices.DeleteFunc(newWorld().graphs(), func(g fermata.AnyGraph) bool { return g.Name() == "slow" })
	f.Fuzz(func(t *testing.T, route uint8, body []byte) {
		var log bytes.Buffer
		s, err := server.New(t.Context(), server.Config{
			Store: memory.New(), Graphs: graphs, Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError})),
		})
		must(t, err)
		call := func(request string, body []byte) *httptest.ResponseRecorder {
			method, path, _ := strings.Cut(request, " ")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if !bytes.Contains(body, []byte("set up")) {
				defer time.AfterFunc(100*time.Millisecond, cancel).Stop() // some streams stay open
			}
			recorder := httptest.NewRecorder()
			s.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, method, "http://localhost"+path, bytes.NewReader(body)))
			if ctx.Err() != nil && recorder.Code == http.StatusServiceUnavailable {
				recorder.Code = http.StatusRequestTimeout // it was this test that cut it short
			}
			return recorder
		}
		run := call("POST /threads/t/runs/wait", []byte(quoted(`{'assistant_id':'ask','if_not_exists':'create','input':{'text':'set up'}}`)))
		ids := strings.NewReplacer("/threads/{thread_id}/runs/{run_id}", run.Header().Get("Content-Location"), "{thread_id}", "t", "{assistant_id}", "ask")
		operation := operations[int(route)%len(operations)]
		answer := call(pathParameters.ReplaceAllString(ids.Replace(operation), "x"), body)
		_ = s.Shutdown(context.Background())
		if answer.Code >= http.StatusInternalServerError || log.Len() > 0 {
			t.Errorf("%s: %d %s\n%s", operation, answer.Code, answer.Body, &log)
		}
	})
}
