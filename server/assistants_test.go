package server_test

import (
	"testing"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
)

func TestAssistants(t *testing.T) {
	onEachStore(t, server.Config{}, func(_ *testing.T, a api) {
		// The ID is UUIDv5 of the graph's, as Python's uuid module computes it.
		a.do("GET /assistants/who", "").has("assistant_id", `'743b9d55-13ac-5261-8ee5-953dd7975439'`).has("metadata", `{'created_by':'system'}`)
		a.try("DELETE /assistants/who", "").refused(409, wire.CodeConflict)
		a.try("POST /assistants", `{'graph_id':'absent'}`).refused(404, wire.CodeNotFound)

		id := a.do("POST /assistants", `{'graph_id':'who','name':'Helper','context':{'v':1},'metadata':{'a':1}}`).has("version", `1`).text("assistant_id")
		one := "/assistants/" + id
		a.try("POST /assistants", `{'graph_id':'who','assistant_id':%q}`, id).refused(409, wire.CodeExists)
		a.do("POST /assistants", `{'graph_id':'who','assistant_id':%q,'if_exists':'do_nothing'}`, id).has("name", `'Helper'`)
		a.do("PATCH "+one, `{'context':{'v':2},'metadata':{'b':2}}`).has("version", `2`).has("metadata", `{'a':1,'b':2}`)
		a.do("POST "+one+"/latest", `{'version':1}`)
		a.do("POST /runs/wait", `{'assistant_id':%q}`, id).has("free.context", `{'v':1}`)
		a.do("PATCH "+one, `{'description':'third'}`).has("version", `3`).has("context", `{'v':1}`)
		a.do("POST "+one+"/versions", "").has("*.version", `[3,2,1]`)
		a.try("POST "+one+"/latest", `{'version':4}`).refused(404, wire.CodeNotFound)

		a.do("POST /assistants/search", `{'graph_id':'who','sort_by':'name','sort_order':'asc'}`).has("*.name", `['Helper','who']`)
		a.do("POST /assistants/count", `{'name':'help','metadata':{'a':1}}`).has("", `1`)
		a.do("POST /runs/crons", `{'assistant_id':%q,'schedule':'@yearly'}`, id)
		a.do("DELETE "+one, "")
		a.try("GET "+one, "").refused(404, wire.CodeNotFound)
		a.do("POST /runs/crons/count", "").has("", `0`)
	})
}

func TestDrawingAndSchemas(t *testing.T) {
	a := inMemory(t, server.Config{})
	a.do("GET /assistants/nested/graph", "").has("nodes.*.id", `['__start__','first','last','sub','__end__']`).
		has("edges.*.target", `['first','sub','last','__end__']`).has("edges.0", `{'source':'__start__','target':'first','conditional':false}`)
	a.do("GET /assistants/nested/graph?xray=true", "").has("edges.0.target", `'sub:inner-first'`).
		has("edges.5.target", `'sub:__start__'`).has("edges.6.source", `'sub:__end__'`)
	a.do("GET /assistants/nested/schemas", "").has("state_schema.properties.text", `{'type':'string'}`)
	a.do("GET /assistants/chat/schemas", "").has("input_schema.properties.messages.langgraph_type", `'messages'`)
	a.do("GET /assistants/nested/subgraphs", "").has("sub.graph_id", `'inner'`)
	a.try("GET /assistants/nested/subgraphs/first", "").refused(404, wire.CodeNotFound)
}
