package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv("DEPLOYGATE_TEST_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

func TestAskAndApproveWhateverKeysAreSet(t *testing.T) {
	dir := t.TempDir()
	for _, step := range []struct{ arg, says string }{{"ship v2.3", "-approve"}, {"-approve", "Applied to prod."}} {
		cmd := exec.Command(os.Args[0], "-dir", dir, step.arg)
		cmd.Env = []string{"DEPLOYGATE_TEST_MAIN=1", "OPENAI_API_KEY=unused", "GORACE=atexit_sleep_ms=0"}
		out, err := cmd.CombinedOutput()
		if err != nil || !strings.Contains(string(out), "Model: scripted") || !strings.Contains(string(out), step.says) {
			t.Fatalf("%s: %v\n%s", step.arg, err, out)
		}
	}
}
