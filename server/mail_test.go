package server_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

var (
	payments = fermata.NewTopic[int]("paid")
	ends     = fermata.NewTopic[fermata.ChildEnd]("ends")
)

// mailGraphs wait in each of the ways that need the mailbox.
func (w *world) mailGraphs() []fermata.AnyGraph {
	b := fermata.NewBuilder[flow]("order")
	b.Topics(payments)
	w.node(b, "pay", func(ctx context.Context, s *flow) error {
		cents, err := payments.Receive(ctx)
		s.N.Add(cents)
		return err
	})
	w.node(b, "release", nil)
	b.Edge(fermata.Start, "pay")
	b.OnCancel("release")

	child := compiled(fermata.Workflow("child", func(ctx context.Context, _ *flow) error { return fermata.Sleep(ctx, 50*time.Millisecond) }))
	parent := fermata.NewBuilder[flow]("parent")
	parent.Node("spawn", func(ctx context.Context, s *flow) error {
		if _, err := fermata.Spawn(ctx, child, nil, fermata.SpawnOptions{Topic: ends}); err != nil {
			return err
		}
		end, err := ends.Receive(ctx)
		s.Text = string(end.Status)
		return err
	})
	parent.Configure("spawn", fermata.NodeConfig[flow]{Calls: []fermata.AnyGraph{child}})
	parent.Edge(fermata.Start, "spawn")

	told := func(ask flowNode) flowNode {
		return func(ctx context.Context, s *flow) error {
			err := ask(ctx, s)
			if err == nil {
				w.waiting <- struct{}{}
			}
			return err
		}
	}
	hurried := func(ctx context.Context, s *flow) (err error) {
		s.Text, err = fermata.AskWith(ctx, "soon?", fermata.AskOptions[string]{Deadline: time.Now().Add(100 * time.Millisecond), Default: "late"})
		return err
	}
	return append(w.graphs(), compiled(b.Compile()), compiled(parent.Compile()),
		w.beside("asks-beside", told(asking[string]), w.wait), w.beside("hurries-beside", told(hurried), w.wait))
}

// onTwoReplicas gives the same server twice on a store that cannot be shared.
func onTwoReplicas(t *testing.T, test func(t *testing.T, a, b api)) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		w := newWorld()
		a := serve(t, f, w, server.Config{Graphs: w.mailGraphs()})
		if b := a; f.Name == "memory" {
			test(t, a, b)
			return
		}
		test(t, a, serve(t, f, w, server.Config{Graphs: w.mailGraphs()}))
	})
}

func (a api) becomes(thread, path, want string) {
	a.t.Helper()
	eventually(a.t, path+" is "+want, func() bool { return fmt.Sprint(a.do("GET /fermata"+thread+"/snapshot", "").at(path)) == want })
}

func TestASignalIsKeptUntilItIsReceivedAndCountsOnce(t *testing.T) {
	onTwoReplicas(t, func(_ *testing.T, a, b api) {
		const signal = "POST /fermata/threads/t/signals/paid"
		first := a.with(wire.HeaderIdempotencyKey, "first")
		first.try(signal, `5`).refused(404, wire.CodeNotFound)
		first.do(signal+"?graph=order", `5`)
		b.do("POST /threads/t/runs/wait", `{'assistant_id':'order','input':{}}`).has("n", `5`)
		first.do(signal, `5`)
		b.do("POST /threads/t/runs/wait", `{'assistant_id':'order','input':{}}`).has("n", `5`)
		a.try(signal, `'five'`).refused(422, wire.CodeInvalid)
		a.try(signal, "").refused(422, wire.CodeInvalid)
		a.try("POST /fermata/threads/t/signals/other", `5`).refused(422, wire.CodeInvalid)
		a.do(signal, `7`)
		b.becomes("/threads/t", "status", "done")
		b.do("GET /threads/t", "").has("values.n", `12`)
	})
}

func TestCancellingAPausedThreadRunsItsUndoOnce(t *testing.T) {
	onTwoReplicas(t, func(t *testing.T, a, b api) {
		thread := a.thread()
		a.do("POST "+thread+"/runs/wait", `{'assistant_id':'order','input':{}}`)
		keyed := b.with(wire.HeaderIdempotencyKey, "k")
		equal(t, "status", keyed.do("POST /fermata"+thread+"/cancel", `{'reason':'withdrawn'}`).status, http.StatusAccepted)
		a.becomes(thread, "status", "cancelled")
		a.do("POST "+thread+"/runs/wait", `{'assistant_id':'order','input':{}}`)
		keyed.do("POST /fermata"+thread+"/cancel", `{'reason':'withdrawn'}`) // which must not strike the new order
		a.do("POST /fermata"+thread+"/signals/paid", `1`)
		a.becomes(thread, "status", "done")
		equal(t, "entries of the undo", a.entered("release"), 1)
	})
}

func TestASpawnedChildIsRunAndItsParentWoken(t *testing.T) {
	onTwoReplicas(t, func(_ *testing.T, a, b api) {
		thread := a.thread()
		a.start(thread, `{'assistant_id':'parent','input':{}}`)
		eventually(a.t, "the parent has heard", func() bool { return b.do("GET "+thread, "").text("values.text") == "done" })
		b.try("POST /runs", `{'assistant_id':'child'}`).refused(404, wire.CodeNotFound)
	})
}

func TestAnAnswerOrADeadlineDoesNotWaitForASlowSibling(t *testing.T) {
	onTwoReplicas(t, func(t *testing.T, a, b api) {
		for _, route := range []string{"a run", "no run", "a deadline"} {
			thread, graph := a.thread(), "asks-beside"
			if route == "a deadline" {
				graph = "hurries-beside"
			}
			last := a.start(thread, `{'assistant_id':%q,'input':{}}`, graph)
			<-a.waiting
			var id string
			eventually(t, "the inbox shows the question", func() bool {
				id = b.do("GET /fermata/inbox", "").text("entries.0.questions.0.id")
				return id != "" || route == "a deadline"
			})
			switch route {
			case "a run":
				last = b.start(thread, `{'assistant_id':%q,'command':{'resume':'yes'}}`, graph)
			case "no run":
				b.do("POST /fermata"+thread+"/answers", `{'answers':{%q:'yes'}}`, id)
			}
			<-a.waiting // the asker has gone on, while its sibling still runs
			a.proceed <- struct{}{}
			b.do("GET "+last+"/join", "").has("__interrupt__", `null`).has("__error__", `null`)
		}
	})
}

func TestOfTwoAnswersAtOnceOneIsRefused(t *testing.T) {
	onTwoReplicas(t, func(_ *testing.T, a, b api) {
		for range 8 {
			thread := a.thread()
			id := a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask','input':{}}`).text("__interrupt__.0.id")
			replies := make([]reply, 2)
			var both sync.WaitGroup
			for i, replica := range []api{a, b} {
				both.Go(func() {
					replies[i] = replica.try("POST "+thread+"/runs", `{'assistant_id':'ask','command':{'resume':{%q:'%d'}}}`, id, i)
				})
			}
			both.Wait()
			winner := slices.IndexFunc(replies, func(r reply) bool { return r.status == http.StatusOK })
			replies[1-max(winner, 0)].refused(409, wire.CodeUnknownInterrupt)
			a.do("GET "+replies[winner].header.Get("Content-Location")+"/join", "").has("log.2", `'%d'`, winner)
			a.do("GET "+thread+"/runs", "").has("*.status", `['success','success']`)
		}
	})
}

func TestCancellingAnAnswersRunReopensItsQuestion(t *testing.T) {
	onTwoReplicas(t, func(_ *testing.T, a, b api) {
		thread := a.thread()
		id := a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask','input':{}}`).text("__interrupt__.0.id")
		const answers = `{'answers':{%q:'second'}}`
		delayed := a.start(thread, `{'assistant_id':'ask','command':{'resume':'first'},'after_seconds':3600}`)
		b.try("POST /fermata"+thread+"/answers", answers, id).refused(409, wire.CodeUnknownInterrupt)
		b.do("POST "+delayed+"/cancel?wait=true", "")

		keyed := b.with(wire.HeaderIdempotencyKey, "k")
		keyed.do("POST /fermata"+thread+"/answers", answers, id)
		a.becomes(thread, "status", "done")
		keyed.do("POST /fermata"+thread+"/answers", answers, id)
		b.try("POST /fermata"+thread+"/answers", answers, id).refused(409, wire.CodeUnknownInterrupt)
		a.do("GET "+thread, "").has("values.log", `['first','ask','second','last']`)
	})
}

func TestRollingBackAnAnswersRunReopensItsQuestion(t *testing.T) {
	t.Parallel()
	w := newWorld()
	graph := w.line("slow-ask", "ask", func(ctx context.Context, s *flow) error {
		if err := asking[string](ctx, s); err != nil {
			return err
		}
		return w.wait(ctx, s)
	})
	a := serve(t, stores.SQLite(t), w, server.Config{Graphs: []fermata.AnyGraph{graph}})
	thread := a.thread()
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'slow-ask','input':{}}`)
	run := a.start(thread, `{'assistant_id':'slow-ask','command':{'resume':'first'}}`)
	<-w.waiting
	a.do("POST "+run+"/cancel?action=rollback&wait=true", "")
	w.proceed <- struct{}{}
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'slow-ask','command':{'resume':'second'}}`).has("log", `['first','ask','second','last']`)
}
