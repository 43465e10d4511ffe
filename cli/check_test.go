package cli_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/fermata/fermata"
)

// billing charges the card under a call's name, and then asks about a receipt.
func billing(t *testing.T, call string, charges *atomic.Int64) []fermata.AnyGraph {
	return []fermata.AnyGraph{must(fermata.Workflow("billing", func(ctx context.Context, s *rollout) error {
		charge := func(context.Context, string) (int64, error) { return charges.Add(1), nil }
		if _, err := fermata.DoWith(ctx, call, charge, fermata.DoOptions{Input: s.Version}); err != nil {
			return err
		}
		_, err := fermata.Ask[bool](ctx, "Send a receipt?")
		return err
	}))(t)}
}

func TestCheckGroupsTheThreadsThatARenameWouldHarm(t *testing.T) {
	var charges atomic.Int64
	sh := onSQLite(t)
	sh.config.Graphs = billing(t, "charge", &charges)
	for i := range 12 {
		sh.run(3, "run", "billing", "--thread", fmt.Sprintf("t%02d", i))
	}
	sh.run(0, "resume", "t00", "yes")
	sh.run(0, "check").prints("Checked 12 threads: 0 at risk")

	sh.config.Graphs = billing(t, "pay", &charges)
	sh.run(8, "check").prints(`unreached: 11 threads of graph "billing"`, `node "billing": .*charge`, "in t01 .* t10 and 1 more", "11 at risk")
	sh.run(0, "check", "--status", "done").prints("Checked 1 thread: 0")
	sh.run(8, "check", "--prefix", "t1").prints("Checked 2 threads: 2")
	sh.run(0, "check", "--older-than", "1d").prints("Checked 0 threads")
	sh.run(4, "check", "t01", "nobody")
	type checked struct {
		ThreadID string `json:"thread_id"`
		AtRisk   bool   `json:"at_risk"`
		Findings []struct{ Cause, Node string }
	}
	got := lines[checked](sh.run(8, "check", "--json", "t00", "t11"))
	equal(t, "the JSON", fmt.Sprint(len(got), got[0], got[1].AtRisk, got[1].Findings[0]), "2 {t00 false []} true {unreached billing}")
	equal(t, "charges", charges.Load(), 12)

	sh.target = []string{"--server", "http://localhost:2024"}
	sh.run(2, "check").prints("--store URL")
}

func TestCheckMigratesNothing(t *testing.T) {
	released := must(os.ReadFile("../internal/test/release/testdata/format1/threads.db"))(t)
	file := filepath.Join(t.TempDir(), "threads.db")
	must(0, os.WriteFile(file, released, 0o600))(t)
	sh := onSQLite(t)
	sh.target = []string{"--store", "sqlite:" + file}
	sh.run(0, "check").prints(`has no graph "kept"`, "5 could not be checked in full")
	if !bytes.Equal(must(os.ReadFile(file))(t), released) {
		t.Error("the file has changed")
	}
}

func TestBranchThatReusesDoesNotChargeAgain(t *testing.T) {
	var charges atomic.Int64
	sh := onSQLite(t)
	sh.config.Graphs = billing(t, "charge", &charges)
	sh.run(3, "run", "billing", "--thread", "t", "version=1")
	sh.run(0, "resume", "t", "yes")
	history := sh.run(0, "history", "t", "--json", "--branches").out.String()
	sh.run(0, "replay", "t", "2", "--reuse", "results", "--preview").prints(`reuse +billing +do charge`, `run +billing +ask`)
	sh.run(0, "fork", "t", "2", "version=2", "--reuse", "results", "--preview").prints(`run +billing +do charge`)
	equal(t, "the history after previews", sh.run(0, "history", "t", "--json", "--branches").out.String(), history)

	sh.run(0, "replay", "t", "2", "--reuse", "answers")
	sh.run(3, "replay", "t", "2", "--reuse", "results")
	equal(t, "charges with reuse", charges.Load(), 1)
	sh.run(3, "fork", "t", "2", "version=2", "--reuse", "results")
	sh.run(3, "replay", "t", "2")
	equal(t, "charges after a change, and without reuse", charges.Load(), 3)
}
