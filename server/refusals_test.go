package server_test

import (
	"path"
	"testing"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

const staleID = "0123456789abcdef0123456789abcdef"

func TestARefusedRunChangesNothing(t *testing.T) {
	a := inMemory(t, server.Config{})
	thread := a.thread()
	other := a.do("POST /assistants", `{'graph_id':'slow'}`).text("assistant_id")
	run := a.start(thread, `{'assistant_id':'slow','input':{}}`)
	<-a.waiting
	first := a.do("GET "+thread, "").text("metadata.assistant_id")
	a.try("POST "+thread+"/runs", `{'assistant_id':%q,'multitask_strategy':'reject'}`, other).refused(422, wire.CodeBusy)
	for _, strategy := range []string{"interrupt", "rollback"} {
		a.try("POST "+thread+"/runs", `{'assistant_id':'slow','command':{'resume':{%q:'yes'}},'multitask_strategy':%q}`, staleID, strategy).
			refused(409, wire.CodeUnknownInterrupt)
	}
	a.proceed <- struct{}{}
	a.do("GET "+run+"/join", "")
	a.try("POST /runs/cancel?action=rollback", `{'thread_id':%q,'run_ids':[%q]}`, path.Base(thread), path.Base(run)).refused(409, wire.CodeConflict)
	a.do("GET "+run, "").has("status", `'success'`)
	a.do("GET "+thread, "").has("metadata.assistant_id", `%q`, first)
}

func TestAStaleResponseDoesNotSteer(t *testing.T) {
	a := inMemory(t, server.Config{})
	thread := a.thread()
	a.do("POST "+thread+"/runs/wait", `{'assistant_id':'ask','input':{}}`)
	a.try("POST "+thread+"/commands", `{'id':1,'method':'input.respond','params':{'interrupt_id':%q,'response':null,'goto':'__end__'}}`, staleID).
		has("type", `'error'`)
	a.do("GET "+thread, "").has("status", `'interrupted'`)
}
