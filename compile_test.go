package fermata_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/fermata/fermata"
)

func TestCompileReportsEveryMistakeAtOnce(t *testing.T) {
	type plainLog struct {
		Log []string `json:"log"`
	}
	b := fermata.NewBuilder[job]("broken")
	b.Node("a", nothing)
	b.Node("a", nothing)
	b.Node("empty", nil)
	b.Node("x/y", nothing)
	b.Node(fermata.End, nothing)
	b.Node("island", nothing)
	b.Subgraph("sub", workflow(t, "other", func(context.Context, *plainLog) error { return nil }))
	fermata.NewWorker(b, "worker", func(context.Context, *job, func()) error { return nil })
	chain(b, "a", "empty", "x/y", "sub", "worker")
	b.Edge("a", "typo")
	b.Edge(fermata.End, "a")
	b.Route("ghost", func(*job) string { return "a" }, "a")
	b.Route("a", func(*job) string { return "a" })
	b.Join(nil, "a")
	b.Configure("phantom", fermata.NodeConfig[job]{})
	b.Renamed("old", "gone")
	b.Migrate(2, nil)
	_, err := b.Compile()
	_ = wantAs[*fermata.CompileError](t, err)
	wantText(t, err,
		`"a" is added twice`, `"empty" has no function`, `"x/y" must be`, `"__end__" is reserved`, `"island" cannot be reached`,
		`the field "log" is list`, `the items of worker "worker"`, "a worker needs an item", `no node "typo"`, "nothing comes after End",
		`no node "ghost"`, `the route from "a" needs`, "has no sources", `"phantom"`, `"gone"`, "version 2 is out of place")
}

func TestCompileRefusesAStateThatCannotBeStored(t *testing.T) {
	type Inner struct {
		Twice int `json:"twice"`
	}
	type bad struct {
		Inner
		Again   string `json:"twice"`
		Hook    func()
		Events  fermata.List[chan int]
		Reader  fmt.Stringer
		Skipped int `json:"-"`
		Nested  struct{ Log fermata.List[string] }
		Record  struct{ secret int }
		ByFloat map[float64]int
		hidden  int
	}
	_, err := fermata.Workflow("g", func(_ context.Context, s *bad) error { s.hidden = s.Record.secret; return nil })
	var fields []string
	for _, problem := range wantAs[*fermata.CompileError](t, err).Problems {
		fields = append(fields, wantAs[*fermata.StateError](t, problem).Field)
	}
	equal(t, fields, []string{"twice", "Hook", "Events", "Reader", "Skipped", "Nested.Log", "Record.secret", "ByFloat", "hidden"})
	wantText(t, errOf(fermata.NewBuilder[int]("g").Compile()), "must be a struct")
}

func TestMermaid(t *testing.T) {
	b := fermata.NewBuilder[job]("g")
	b.Node(`say "<hi>"`, nothing)
	b.Subgraph("sub", workflow(t, "inner", nothing))
	fermata.NewWorker(b, "work", func(context.Context, *job, int) error { return nil }).FanOut("sub", func(*job) []int { return nil })
	chain(b, `say "<hi>"`, "sub")
	b.Route("work", func(*job) string { return fermata.End }, fermata.End)
	equal(t, compile(t, b).Topology().Mermaid(), `flowchart TD
  n_start(["start"])
  n0["say #34;#60;hi#62;#34;"]
  subgraph n1 ["sub"]
    n1_0_n_start(["start"])
    n1_0_n0["inner"]
    n1_0_n_end(["end"])
    n1_0_n_start --> n1_0_n0
    n1_0_n0 --> n1_0_n_end
  end
  n2[["work"]]
  n_end(["end"])
  n1 -.->|send| n2
  n_start --> n0
  n0 --> n1
  n2 -.-> n_end
`)
}

func TestFieldsThatJSONWouldShapeOtherwiseAreRefused(t *testing.T) {
	type Meta struct{ Team string }
	type odd struct {
		*Meta
		ID int64 `json:"id,string"`
	}
	wantText(t, errOf(fermata.Workflow("g", func(context.Context, *odd) error { return nil })), "embedded pointer", `"string" option`)
}
