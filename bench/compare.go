package main

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"slices"
	"strconv"

	"github.com/fermata/fermata/bench/internal/job"
)

// comparison is one piece of work done by Fermata and by another.
type comparison struct {
	name, work, against string
	// target is the least ratio that Fermata aims for. With none, the comparison
	// only puts another in context.
	target float64
	unit   func(float64) string
	// sample returns Fermata's costs and then, unless it runs alone, the other's.
	sample func(*lab, context.Context) ([]samples, error)
}

const size = 1000

var comparisons = []comparison{
	duel("loop-none", "a step of 1,000, no store", 100, langGraph, loop, noStore, ""),
	duel("loop-eino", "the same", 1.5, eino, loop, noStore, ""),
	duel("loop-memory", "a step, memory store", 50, langGraph, loop, memory, "async"),
	duel("loop-sqlite-async", "a step, SQLite, Async", 50, langGraph, loop, sqlite, "async"),
	duel("loop-postgres-async", "a step, PostgreSQL, Async", 50, langGraph, loop, postgres, "async"),
	duel("loop-sqlite-sync", "a step, SQLite, Sync", 0.75, bareInsert, loop, sqlite, "sync"),
	duel("loop-postgres-sync", "a step, PostgreSQL, Sync", 0.7, bareInsert, loop, postgres, "sync"),
	duel("loop-dbos", "the same", 2, dbos, loop, postgres, "sync"),
	duel("fanout-none", "1,000 sends, no store", 200, langGraph, fanOut, noStore, ""),
	duel("fanout-postgres-sync", "1,000 sends, PostgreSQL, Sync", 30, langGraph, fanOut, postgres, "sync"),
	duel("pause-sqlite", "a pause and resume, SQLite, Sync", 4, langGraph, pause, sqlite, "sync"),
	{"chat-turn", "turn 1,000 of a chat, SQLite", "LangGraph, DeltaChannel", 20, duration, (*lab).chatTurn},
	{"chat-bytes", "the file after those turns", "LangGraph, DeltaChannel", 4, megabytes, (*lab).chatBytes},
	{"server-runs", "runs through /runs/wait, 50 clients, memory store", "LangGraph's JS dev server", 10, perSecond, (*lab).serverRuns},
	{"server-postgres-dbos", "the same, PostgreSQL", "DBOS behind a handler", 2, perSecond, runsBesideDBOS(dropThread)},
	{"server-postgres-floor", "the same", "two bare commits", 0.4, perSecond, (*lab).runsBesideFloor},
	{"server-tokens", "a token, 10 streams of 50 a second, PostgreSQL", "a statement each", 4, statementCount, (*lab).serverTokens},
	{"server-long-thread", "turn 2,000 through the server, PostgreSQL", "the library's turn", within(3), duration, (*lab).serverLongThread},
	{"chat-turn-cold", "the next turn, in a new process", "LangGraph, DeltaChannel", 3, duration, (*lab).chatTurnCold},
	{"chat-turn-cold-json", "the same", "one json.Unmarshal of its messages", within(3), duration, (*lab).chatTurnColdJSON},
	duel("agent-turn", "a turn with three tool calls, SQLite, Async", 10, langChain, agentTurn, sqlite, "async"),
	{"call-memory", "a Do of 2,000 in one node, memory store", "a step of its own", within(7), duration, (*lab).callMemory},
	encrypted("encryption-sqlite", "a step with keys, SQLite, Sync", sqlite),
	encrypted("encryption-postgres", "a step with keys, PostgreSQL, Sync", postgres),
	{"growth", "a round of Do and Ask, of 400", "a round of 40", within(1.5), byteCount, bytesAmong("rounds", 400)},
	{"signal-bytes", "the next signal, after 10,000 in one node", "the next after 1,000", within(1.5), byteCount, bytesAmong("signals", 10_000)},

	{"server-postgres-kept", "runs whose threads are kept, 50 clients, PostgreSQL", "DBOS behind a handler", 0, perSecond, runsBesideDBOS(keepThread)},
	duel("agent-turn-sync", "that turn in Sync", 0, langChain, agentTurn, sqlite, "sync"),
	duel("agent-turn-serial", "its calls in three replies, Async", 0, langChain, serialAgentTurn, sqlite, "async"),
	{"chat-turn-tuned", "turn 1,000", "LangGraph, tuned for time", 0, duration, (*lab).chatTurnTuned},
	{"chat-bytes-tuned", "the file after 1,000 turns", "LangGraph, tuned for size", 0, megabytes, (*lab).chatBytesTuned},
	duel("loop-sqlite-sync-langgraph", "a step, SQLite, Sync", 0, langGraph, loop, sqlite, "sync"),
	duel("loop-postgres-sync-langgraph", "a step, PostgreSQL, Sync", 0, langGraph, loop, postgres, "sync"),
}

// within is the target for costing at most so many times as much as the other.
func within(times float64) float64 { return math.Ceil(1000/times) / 1000 }

func comparisonNames() (names []string) {
	for _, c := range comparisons {
		names = append(names, c.name)
	}
	return names
}

// workload is a kind of job, with the result that any side must give.
type workload struct {
	name string
	// perStep is set if its time is given for each step.
	perStep bool
	result  func(size int) string
}

var (
	loop   = workload{"loop", true, strconv.Itoa}
	pause  = workload{"pause", false, func(int) string { return "yes" }}
	fanOut = workload{"fanout", false, func(size int) string {
		squares := make([]int, size)
		for i := range squares {
			squares[i] = i * i
		}
		return job.Digest(squares)
	}}
	// An agent's result is the texts of its conversation.
	agentTurn       = workload{"agent", false, func(int) string { return "square these||1|4|9|1 4 9" }}
	serialAgentTurn = workload{"serial_agent", false, func(int) string { return "square these||1||4||9|1 4 9" }}
)

// duel is a comparison in which both sides get the very same job.
func duel(name, description string, target float64, other entrant, w workload, store, durability string) comparison {
	return comparison{name, description, other.name, target, duration, func(l *lab, ctx context.Context) ([]samples, error) {
		sides, err := l.sides(ctx, other)
		if err != nil {
			return nil, err
		}
		units := 1
		if w.perStep {
			units = size
		}
		var samplers []sampler
		for _, side := range sides {
			j := job.Job{Work: w.name, Store: l.store(store), Durability: durability, Size: size / 10}
			if _, err := side.check(j, w.result(j.Size)); err != nil { // to warm up
				return nil, err
			}
			j.Size, j.AtLeast = size, l.atLeast
			samplers = append(samplers, side.sampler(j, w.result(size), units))
		}
		if l.quick && !l.alone && other.name != bareInsert.name {
			samplers[1] = onceIfSlow(samplers[1])
		}
		return interleave(l.rounds, samplers...)
	}}
}

// sides starts Fermata and, unless it runs alone, the other.
func (l *lab) sides(ctx context.Context, other entrant) ([]*contender, error) {
	ours, err := l.start(ctx, fermata)
	if err != nil || l.alone {
		return []*contender{ours}, err
	}
	if !slices.Equal(other.command, langGraph.command) {
		theirs, err := l.start(ctx, other)
		return []*contender{ours, theirs}, err
	}
	if l.python == nil {
		if l.python, err = l.start(ctx, langGraph); err != nil {
			return nil, err
		}
		l.running = l.running[:len(l.running)-1]
	}
	// Closing frees the savers, so that one measurement's heap does not slow the next.
	l.running = append(l.running, func() error {
		_, err := l.python.do(job.Job{Work: "close"})
		return err
	})
	return []*contender{ours, l.python}, nil
}

func (l *lab) comparisons(ctx context.Context) ([]table, error) {
	header := []string{"Name", "Work", "Fermata", "Against", "Theirs", "Ratio", "Range", "Target"}
	targets := table{name: "targets", title: "Beside the peers", header: header}
	others := table{name: "others", title: "Further comparisons", header: header[:len(header)-1]}
	for _, c := range comparisons {
		if unasked := c.target == 0 && !slices.Contains(l.names, c.name); !l.wants(c.name) || unasked && (l.quick || l.json) {
			continue
		}
		err := l.measure(c.name, func() error {
			costs, err := c.sample(l, ctx)
			switch {
			case err != nil:
				return err
			case l.json:
				return json.NewEncoder(os.Stdout).Encode(map[string]any{"name": c.name, "ratio": costs[1].median() / costs[0].median()})
			case c.target == 0:
				others.add(c.row(costs)...)
			default:
				targets.add(c.row(costs)...)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	var tables []table
	for _, t := range []table{targets, others} {
		if len(t.rows) > 0 {
			tables = append(tables, t)
		}
	}
	return tables, nil
}

func (c comparison) row(costs []samples) []string {
	row := []string{c.name, c.work, c.unit(costs[0].median())}
	if len(costs) == 1 {
		return row
	}
	ratio := costs[1].median() / costs[0].median()
	least, greatest := costs[1].over(costs[0])
	row = append(row, c.against, c.unit(costs[1].median()), figure(ratio), figure(least)+"–"+figure(greatest))
	if c.target > 0 {
		row = append(row, verdict(ratio >= c.target, c.target))
	}
	return row
}
