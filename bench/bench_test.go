package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata/bench/internal/job"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == childFlag {
		main()
		return
	}
	m.Run()
}

func TestFermataGivesTheRightResults(t *testing.T) {
	l := &lab{options: options{alone: true, rounds: 1}, dir: t.TempDir()}
	for _, c := range comparisons {
		if !slices.Contains([]string{"loop-none", "loop-sqlite-async", "fanout-none", "pause-sqlite", "agent-turn", "agent-turn-serial", "call-memory"}, c.name) {
			continue
		}
		if err := l.measure(c.name, func() error { _, err := c.sample(l, t.Context()); return err }); err != nil {
			t.Error(err)
		}
	}
}

func TestAWrongResultFailsTheMeasurement(t *testing.T) {
	l := new(lab)
	err := l.measure("wrong", func() error {
		c, err := l.start(t.Context(), fermata)
		if err == nil {
			_, err = c.check(job.Job{Work: loop.name, Size: 3}, "4")
		}
		return err
	})
	if err == nil || !strings.Contains(err.Error(), `do not agree: Fermata gave "3"`) {
		t.Errorf("got %v", err)
	}
}

func TestSidesTakeTurnsToGoFirst(t *testing.T) {
	var clock float64
	tick := func() (float64, error) { clock++; return clock, nil }
	got, err := interleave(3, tick, tick)
	if err != nil || !slices.Equal(got[0], samples{1, 4, 5}) || !slices.Equal(got[1], samples{2, 3, 6}) {
		t.Errorf("got %v, %v", got, err)
	}
	if odd, even := got[0].median(), (samples{9, 1, 2, 4}).median(); odd != 4 || even != 3 {
		t.Errorf("the medians are %v and %v", odd, even)
	}
}

func TestOptions(t *testing.T) {
	for args, valid := range map[string]bool{
		"--quick --json": true, "loop-* --quick chat-turn": true, "--growth memory": true,
		"memory": false, "loop": false, "--json --alone": false, "--docs loop-none": false,
	} {
		if _, err := parse(strings.Fields(args)); (err == nil) != valid {
			t.Errorf("%s: %v", args, err)
		}
	}
}

func TestTheManualHasAPlaceForEveryTable(t *testing.T) {
	page, err := os.ReadFile(manual)
	if err != nil {
		t.Fatal(err)
	}
	var tables []table
	for _, name := range append(growthNames(), "targets", "others", "setting") {
		tables = append(tables, table{name: name, header: []string{"new " + name}})
	}
	text, err := replaceTables(string(page), tables)
	if err != nil || strings.Count(text, "| new ") != len(tables) || strings.Contains(text, "| loop-none |") {
		t.Errorf("%v\n%s", err, text)
	}
}
