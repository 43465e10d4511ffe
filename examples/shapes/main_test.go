package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv("SHAPES_TEST_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

func TestThreeAnswersFromThreeProcesses(t *testing.T) {
	dir := t.TempDir()
	var all strings.Builder
	shapes := func(args ...string) (ids []string) {
		cmd := exec.Command(os.Args[0], args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "SHAPES_TEST_MAIN=1", "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		all.Write(out)
		return regexp.MustCompile(`[0-9a-f]{32}`).FindAllString(string(out), -1)
	}

	ids := shapes()
	if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 3 {
		t.Fatalf("want three distinct ids:\n%s", &all)
	}
	for i, open := range [][]string{shapes(), shapes(ids[1], "green"), shapes(ids[2], "blue"), shapes(ids[0], "red")} {
		if want := [][]string{ids, {ids[0], ids[2]}, {ids[0]}, nil}[i]; !slices.Equal(open, want) {
			t.Errorf("process %d left %q open, want %q", i+2, open, want)
		}
	}

	want := map[string]int{"model called": 2, "Created: red circle, green square, blue triangle.": 1}
	for _, shape := range []string{"circle", "square", "triangle"} {
		want[shape+" entered"], want[shape+" completed"] = 2, 1
	}
	for event, n := range want {
		if got := strings.Count(all.String(), event); got != n {
			t.Errorf("%q came %d times, want %d:\n%s", event, got, n, &all)
		}
	}
}
