package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/fermata/fermata/bench/internal/job"
	"github.com/fermata/fermata/bench/internal/ours"
)

// studies measure Fermata against itself, and each fills one table.
var studies = []struct {
	table
	fill func(*lab, context.Context, *table) error
}{
	{table{"growth", "Growth", []string{"Cost of", "Among", "Cost", "At ten times", "Growth", "At most"}, nil}, (*lab).tenfold},
	{table{"memory", "Memory", []string{"Holding", "Memory", "Goroutines"}, nil}, (*lab).memory},
	{table{"check", "Checking threads", []string{"Paused threads", "Time for each", "Most live heap"}, nil}, (*lab).checks},
	{table{"commits", "Shared commits", []string{"Store", "Threads", "Sync steps", "Steps in the time of one bare commit"}, nil}, (*lab).commits},
	{table{"replicas", "Replicas", []string{"Replicas", "Runs"}, nil}, (*lab).replicas},
	{table{"run-costs", "What a run costs the database", []string{"Its thread", "Clients", "Latency", "Statements", "Round trips"}, nil}, (*lab).runCosts},
	{table{"timers", "Lateness of timers", []string{"Due at once", "Replicas", "First", "Median", "99th percentile", "Last"}, nil}, (*lab).timers},
}

func growthNames() (names []string) {
	for _, s := range studies {
		names = append(names, s.name)
	}
	return names
}

func (l *lab) growth(ctx context.Context) (tables []table, err error) {
	for _, s := range studies {
		if !l.wants(s.name) {
			continue
		}
		if err := l.measure(s.name, func() error { return s.fill(l, ctx, &s.table) }); err != nil {
			return nil, err
		}
		tables = append(tables, s.table)
	}
	return tables, nil
}

// scaled prepares a process to give the cost of one unit among n.
type scaled func(c *contender, n int) (sampler, error)

// tenfold gives each size a process of its own, so that neither inherits a heap.
func (l *lab) tenfold(ctx context.Context, t *table) error {
	const maxGrowth = 1.5
	for _, row := range []struct {
		cost, units string
		n           int
		prepare     scaled
	}{
		{"a step, no store", "steps", 1000, l.perUnit(loop, noStore, "")},
		{"a step, SQLite, Async", "steps", 1000, l.perUnit(loop, sqlite, "async")},
		{"a step, PostgreSQL, Async", "steps", 1000, l.perUnit(loop, postgres, "async")},
		{"a send, no store", "sends", 1000, l.perUnit(fanOut, noStore, "")},
		{"a send, PostgreSQL, Sync", "sends", 1000, l.perUnit(fanOut, postgres, "sync")},
		{"a turn, SQLite", "turns", 1000, l.turnAmong},
		{"a pause and resume, SQLite", "threads", 10_000, l.pauseAmong},
		{"opening a thread, SQLite", "steps", 10_000, l.openAmong},
	} {
		row.n = l.scale(row.n)
		var samplers []sampler
		for _, n := range []int{row.n, 10 * row.n} {
			c, err := l.start(ctx, fermata)
			if err != nil {
				return err
			}
			sample, err := row.prepare(c, n)
			if err != nil {
				return err
			}
			samplers = append(samplers, sample)
		}
		costs, err := interleave(l.rounds, samplers...)
		if err != nil {
			return err
		}
		small, large := costs[0].median(), costs[1].median()
		t.add(row.cost, thousands(row.n)+" "+row.units, duration(small), duration(large), figure(large/small), verdict(large/small <= maxGrowth, maxGrowth))
	}
	return nil
}

// scale makes a quick study a tenth of the size.
func (l *lab) scale(n int) int {
	if l.quick {
		return n / 10
	}
	return n
}

func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}

func warmed(sample sampler) (sampler, error) {
	_, err := sample()
	return sample, err
}

func (l *lab) perUnit(w workload, store, durability string) scaled {
	return func(c *contender, n int) (sampler, error) {
		return warmed(c.sampler(job.Job{Work: w.name, Store: l.store(store), Durability: durability, Size: n, AtLeast: l.atLeast}, w.result(n), n))
	}
}

func (l *lab) turnAmong(c *contender, n int) (sampler, error) {
	talk := chat{side: c, store: l.store(sqlite)}
	_, err := talk.talk(n)
	return func() (float64, error) { return talk.talk(20) }, err
}

func (l *lab) pauseAmong(c *contender, n int) (sampler, error) {
	store := l.store(sqlite)
	_, err := c.do(job.Job{Work: "park", Store: store, Size: n})
	return c.sampler(job.Job{Work: pause.name, Store: store, Durability: "sync", AtLeast: l.atLeast}, pause.result(1), 1), err
}

func (l *lab) openAmong(c *contender, n int) (sampler, error) {
	return warmed(c.sampler(job.Job{Work: "open", Store: l.store(sqlite), Size: n, AtLeast: l.atLeast}, strconv.Itoa(n), 1))
}

func (l *lab) memory(ctx context.Context, t *table) error {
	c, err := l.start(ctx, fermata)
	if err != nil {
		return err
	}
	store, parked := l.store(sqlite), 0
	for _, n := range []int{0, l.scale(10_000), l.scale(100_000)} {
		reply, err := c.do(job.Job{Work: "park", Store: store, Size: n - parked})
		if err != nil {
			return err
		}
		holding := "an open store"
		if parked = n; n > 0 {
			holding = thousands(n) + " paused threads"
		}
		t.add(holding, megabytes(reply.Figures["heap"])+" of live heap", fmt.Sprint(reply.Figures["goroutines"]))
	}
	if c, err = l.start(ctx, fermata); err != nil {
		return err
	}
	sleeping := l.scale(100_000)
	reply, err := c.do(job.Job{Work: "sleep", Store: l.store(sqlite), Size: sleeping})
	if err != nil {
		return err
	}
	t.add(thousands(sleeping)+" sleeping threads", megabytes(reply.Figures["heap"])+" of live heap", fmt.Sprint(reply.Figures["goroutines"]))
	if c, err = l.start(ctx, fermata); err != nil {
		return err
	}
	const budget = 1e9
	waiting := l.scale(10_000)
	reply, err = c.check(job.Job{Work: "wait", Store: l.store(sqlite), Size: waiting}, strconv.Itoa(waiting))
	peak := reply.Figures["peak"]
	t.add(thousands(waiting)+" runs that wait on a model", megabytes(peak)+" resident at the peak, of "+verdict(peak <= budget, "1 GB"),
		fmt.Sprint(reply.Figures["goroutines"]))
	return err
}

// checks has a new process check each size, so that its heap is not the one that made the threads.
func (l *lab) checks(ctx context.Context, t *table) error {
	parker, err := l.start(ctx, fermata)
	if err != nil {
		return err
	}
	store, parked := l.store(sqlite), 0
	for _, n := range []int{l.scale(1000), l.scale(10_000)} {
		if _, err := parker.do(job.Job{Work: "park", Store: store, Size: n - parked}); err != nil {
			return err
		}
		parked = n
		checker, err := l.start(ctx, fermata)
		if err != nil {
			return err
		}
		reply, err := checker.check(job.Job{Work: "check", Store: store, Size: n}, strconv.Itoa(n))
		if err != nil {
			return err
		}
		t.add(thousands(n), duration(reply.Figures["seconds"]/float64(n)), megabytes(reply.Figures["heap"]))
	}
	return nil
}

func (l *lab) commits(ctx context.Context, t *table) error {
	c, err := l.start(ctx, fermata)
	if err != nil {
		return err
	}
	floor, err := l.start(ctx, bareInsert)
	if err != nil {
		return err
	}
	crowds := []int{1, 8, 64}
	for _, store := range []struct{ kind, name string }{{sqlite, "SQLite"}, {postgres, "PostgreSQL"}} {
		samplers := []sampler{floor.sampler(job.Job{Work: loop.name, Store: l.store(store.kind), Size: size, AtLeast: l.atLeast}, loop.result(size), size)}
		address := l.store(store.kind)
		for _, threads := range crowds {
			steps := threads * ours.CrowdSteps
			j := job.Job{Work: "crowd", Store: address, Durability: "sync", Size: threads, AtLeast: l.atLeast}
			samplers = append(samplers, c.sampler(j, strconv.Itoa(steps), steps))
		}
		costs, err := interleave(l.rounds, samplers...)
		if err != nil {
			return err
		}
		for i, threads := range crowds {
			step := costs[i+1].median()
			t.add(store.name, strconv.Itoa(threads), perSecond(step), figure(costs[0].median()/step))
		}
	}
	return nil
}

// replicas cannot interleave its sizes, as idle replicas would take a share of the runs.
func (l *lab) replicas(ctx context.Context, t *table) error {
	var servers []string
	for _, count := range []int{1, 2, 4} {
		for len(servers) < count {
			url, err := l.serveFermata(ctx, l.postgres)
			if err != nil {
				return err
			}
			servers = append(servers, url)
		}
		sample, err := warmed(func() (float64, error) { return load(ctx, l.loadTime(), dropThread, servers...) })
		if err != nil {
			return err
		}
		costs, err := interleave(l.rounds, sample)
		if err != nil {
			return err
		}
		t.add(strconv.Itoa(count), perSecond(costs[0].median()))
	}
	return nil
}
