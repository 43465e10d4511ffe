package server_test

import (
	"context"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/server"
)

// askingUntil serves a graph that asks, or that waits if its text says so. It runs one at a time.
func askingUntil(t *testing.T, deadline time.Time) api {
	var a api
	graph := compiled(fermata.Workflow("timed", func(ctx context.Context, s *flow) (err error) {
		if s.Text == "wait" {
			return a.wait(ctx, s)
		}
		s.Text, err = fermata.AskWith(ctx, "soon?", fermata.AskOptions[string]{Deadline: deadline, Default: "too late"})
		return err
	}))
	a = inMemory(t, server.Config{Graphs: []fermata.AnyGraph{graph}, Limits: server.Limits{Running: 1}, Options: fermata.Options{LeaseTTL: time.Second}})
	return a
}

func TestAnAnswerInTimeCountsHoweverLongItIsQueued(t *testing.T) {
	for name, delay := range map[string]int{"behind others": 0, "delayed": 5} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			deadline := time.Now().Add(4 * time.Second)
			a := askingUntil(t, deadline)
			thread := a.thread()
			a.do("POST "+thread+"/runs/wait", `{'assistant_id':'timed','input':{}}`)
			a.start("", `{'assistant_id':'timed','input':{'text':'wait'}}`)
			<-a.waiting
			run := a.start(thread, `{'assistant_id':'timed','command':{'resume':'in time'},'after_seconds':%d}`, delay)
			time.Sleep(time.Until(deadline))
			a.start(thread, `{'assistant_id':'timed'}`) // which can pass a delayed answer
			a.proceed <- struct{}{}
			a.do("GET "+run+"/join", "").has("text", `'in time'`)
		})
	}
}

func TestADeadlineWhoseRunIsCancelledIsTriedAgain(t *testing.T) {
	for _, action := range []string{"interrupt", "rollback"} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			a := askingUntil(t, time.Now())
			a.start("", `{'assistant_id':'timed','input':{'text':'wait'}}`)
			<-a.waiting
			thread := a.thread()
			a.start(thread, `{'assistant_id':'timed','input':{}}`)
			a.start("", `{'assistant_id':'timed','input':{'text':'wait'}}`)
			a.proceed <- struct{}{}
			<-a.waiting
			eventually(t, "the deadline has a run", func() bool { return a.do("GET "+thread+"/runs", "").text("0.metadata.deadline") != "" })
			a.do("POST /runs/cancel?action="+action, `{'status':'pending'}`)
			a.proceed <- struct{}{}
			eventually(t, "the default applies", func() bool { return a.do("GET "+thread, "").text("values.text") == "too late" })
		})
	}
}
