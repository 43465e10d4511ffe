package cli_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

func pauseAndResume(t *testing.T, sh shell) {
	sh.run(3, "run", "gate", "-t", "r", "version=2.30", "--metadata", "team=red").prints(`done +plan`, `Ship 2\.30\?`, `yes or no`, `app resume .* r ANSWER`)
	sh.run(0, "inbox").prints(`r +[0-9a-f]{8} +act +- +Ship 2\.30\?`)
	sh.run(0, "threads", "--json").prints(`"status":"paused".*"team":"red"`)

	sh.run(5, "run", "gate", "-t", "r", "version=3").prints(`--abandon`)
	sh.run(5, "resume", "r", "perhaps").prints(`not yes or no`)
	sh.run(5, "resume", "r", "-a", "ffffff=yes").prints(`unknown or already answered`)
	sh.run(2, "resume", "r").prints(`Ship 2\.30\?`)
	sh.run(3, "continue", "r")

	sh.run(0, "resume", "r", "No", "--set", "version=2.31")
	equal(t, "notes", sh.field("r", "notes"), `["planned 2.30","held 2.31"]`)
	sh.run(5, "resume", "r", "yes").prints(`no open question`)
	sh.run(0, "inbox").prints(`No open questions`)
	sh.run(0, "trace", "r").prints(`act +1 +paused`, `\n\S+ +2 +  ask .* done .* false`)
}

func TestPauseAndResume(t *testing.T) {
	everywhere(t, pauseAndResume)
	t.Run("postgres", func(t *testing.T) { pauseAndResume(t, onPostgres(t)) })
}

func TestAnswersByID(t *testing.T) {
	everywhere(t, func(t *testing.T, sh shell) {
		sh.run(3, "run", "pair", "-t", "p")
		id := map[string]string{}
		for _, q := range lines[wire.Question](sh.run(0, "inbox", "p", "--json")) {
			id[string(q.Question)] = q.ID[:8]
		}
		colour, count := id[`"Colour?"`], id[`"How many?"`]
		sh.run(2, "resume", "p", "blue").prints(`2 open questions`)
		sh.run(5, "resume", "p", "-a", colour+"=blue", "-a", count+"=-1").prints(`does not fit`)
		sh.run(3, "resume", "p", "-a", count+"=18446744073709551615").prints(`Colour\?`)
		sh.run(2, "resume", "p", colour+"=blue").prints(`write --answer`)
		sh.run(0, "resume", "p", "007", "blue")
		equal(t, "text", sh.field("p", "version"), `"007 blue"`)
		equal(t, "number", sh.field("p", "count"), "18446744073709551615")
	})
}

func TestConversationAndApproval(t *testing.T) {
	everywhere(t, func(_ *testing.T, sh shell) {
		sh.run(0, "run", "chat", "-t", "c", "hello", "there").prints(`says +I am a scripted model. You said: hello there\n`)
		sh.run(3, "run", "chat", "-t", "c", "publish news").prints(`paused +tools \(publish\)`, `Call publish with {"text":"news"}\?`)
		sh.run(0, "resume", "c", `edit: {"text":"views"}`).prints(`Published: views`)
		sh.run(3, "run", "chat", "-t", "c", "publish more")
		sh.run(0, "resume", "c", "reject: not today")
		sh.run(0, "state", "c").prints(`\[user\] hello there`, `\[tool publish\] .*not today`)
	})
}

func (sh shell) checkpointBefore(thread, node string) string {
	sh.t.Helper()
	history := lines[wire.Moment](sh.run(0, "history", thread, "--subgraphs", "--json"))
	return fmt.Sprint(history[slices.IndexFunc(history, func(m wire.Moment) bool { return slices.Contains(m.Next, node) })].ID)
}

func TestReplayAndFork(t *testing.T) {
	everywhere(t, func(t *testing.T, sh shell) {
		for _, graph := range []string{"gate", "outer"} {
			question := func() string { return lines[wire.Question](sh.run(0, "inbox", graph, "--json"))[0].ID }
			sh.run(3, "run", graph, "-t", graph, "version=1")
			first, before := question(), sh.checkpointBefore(graph, "act")
			if sh.run(3, "replay", graph, before); question() == first {
				t.Errorf("%s: a replay from the newest checkpoint did not ask again", graph)
			}
			sh.run(0, "resume", graph, "yes")
			sh.run(3, "fork", graph, before, "version=2").prints(`Ship 2\?`)
			sh.run(0, "resume", graph, "no")
			equal(t, "notes", sh.field(graph, "notes"), `["planned 1","held 2"]`)
			equal(t, "the old branch", sh.run(0, "state", graph, "--at", before, "--field", "version").out.String(), "1\n")
			sh.run(0, "history", graph, "--branches").prints(`replay`, `fork`)
		}
		sh.run(4, "replay", "gate", "999")
		sh.run(2, "replay", "gate", "latest")
		sh.run(2, "fork", "gate", "2", "release=2").prints(`version, count, notes`)
	})
}

func TestFailureAndBreakpoint(t *testing.T) {
	everywhere(t, func(t *testing.T, sh shell) {
		sh.run(3, "run", "flaky", "-t", "f", "version=1", "--break-before", "act").prints(`is stopped`, `app continue`)
		sh.run(6, "continue", "f").prints(`failed +act`, `Error: .*cannot ship 1`)
		sh.run(0, "trace", "f", "--outcome", "FAILED").prints(`act +1 +failed .*cannot ship 1`)
		equal(t, "failed threads", sh.ids("--status", "failed"), "f")
		sh.mended.Store(true)
		equal(t, "status", lines[wire.Snapshot](sh.run(0, "continue", "f", "--json"))[0].Status, "done")
		equal(t, "notes", sh.field("f", "notes"), `["planned 1"]`)

		sh.run(6, "run", "flaky", "--step-limit", "1").prints(`step limit`)
		sh.run(3, "run", "gate", "-t", "g")
		sh.run(3, "run", "gate", "-t", "g", "--abandon", "version=9").prints(`Ship 9\?`)
		sh.run(5, "run", "gate", "-t", "f").prints(`belongs to the graph "flaky"`)
		sh.run(4, "run", "gaet").prints(`flaky, gate`)
	})
}

func TestPanicShowsItsStackInProcess(t *testing.T) {
	onSQLite(t).run(6, "run", "flaky", "version=panic").prints(`panic: on purpose`, `harness_test\.go`)
}

func TestInputFromAFile(t *testing.T) {
	sh := onSQLite(t)
	sh.stdin = "\ufeff{\r\n\"count\": 9007199254740993\r\n}\r\n"
	sh.run(3, "run", "gate", "-t", "f", "-f", "-", "version=1")
	equal(t, "count", sh.field("f", "count"), "9007199254740993")
	sh.stdin = "version=1"
	sh.run(1, "run", "gate", "-f", "-").prints(`does not hold a JSON object`)
}

func TestInterruptStopsTheRunAndKeepsItsWork(t *testing.T) {
	everywhere(t, func(t *testing.T, sh shell) {
		running := sh.start("run", "slow", "-t", "s", "--durability", "sync")
		<-sh.begun
		sh.run(5, "continue", "s").prints(`is running`)
		sh.run(5, "delete", "s").prints(`is running`)
		running.interrupt()
		running.wait(130).prints(`is stopped`)
		close(sh.letGo)
		sh.run(0, "continue", "s")
		equal(t, "notes", sh.field("s", "notes"), `["planned "]`)
	})
}

func TestDetachWatchAndCancel(t *testing.T) {
	sh := onServer(t)
	equal(t, "thread", sh.run(0, "run", "slow", "-t", "s", "--detach").out.String(), "s\n")
	<-sh.begun
	leaving := sh.start("watch", "s").prints(`done +plan`)
	leaving.interrupt()
	leaving.wait(130)
	equal(t, "after a watcher left", sh.ids("--status", "running"), "s")

	following := sh.start("watch", "s", "--follow", "--json").prints(`"event":"tasks".*"name":"act"`)
	sh.run(0, "cancel", "s").prints(`is stopped`)
	sh.run(5, "cancel", "s")
	sh.run(0, "continue", "s", "-d")
	watching := sh.start("watch", "s", "--json").prints(`"name":"act"`)
	close(sh.letGo)
	watching.wait(0)
	following.prints(`"thread_id":"s","values".*"status":"done"`).interrupt()
	following.wait(130)
}

func TestWatchARunInAnotherProcess(t *testing.T) {
	sh := onSQLite(t)
	sh.run(3, "run", "slow", "-t", "s", "--break-before", "plan")
	watching := sh.start("watch", "s", "-f").prints(`is stopped`)
	running := sh.start("continue", "s")
	watching.prints(`\d+ +next: act`)
	close(sh.letGo)
	running.wait(0)
	watching.prints(`is done`).interrupt()
	watching.wait(130)
}

func TestACommandLeavesOtherThreadsDeadlinesAlone(t *testing.T) {
	sh := onSQLite(t)
	late := must(fermata.Workflow("late", func(ctx context.Context, _ *rollout) error {
		_, err := fermata.AskWith(ctx, "Now?", fermata.AskOptions[bool]{Deadline: time.Now().Add(50 * time.Millisecond)})
		return err
	}))(t)
	opened := must(storeurl.Open(t.Context(), sh.target[1], storeurl.Config{}))(t)
	defer opened.Close()
	must(late.Thread(opened, "late").Run(t.Context(), nil))(t)
	sh.config.Graphs = append(sh.config.Graphs, late)
	sh.config.Setup = func(_ context.Context, config *server.Config) error {
		config.Options.LeaseTTL = time.Second // which paces a server's chores
		return nil
	}
	running := sh.start("run", "slow")

	// A real server with that pace shows how long they take to come round.
	control := memory.New()
	must(late.Thread(control, "late").Run(t.Context(), nil))(t)
	<-sh.begun
	witness := shell{t: t, config: sh.config}
	witness.config.Setup = func(ctx context.Context, config *server.Config) error {
		config.Store = control
		return sh.config.Setup(ctx, config)
	}
	serving := witness.start("serve", "--addr", "0").prints(`msg="run done" graph=late`)
	serving.interrupt()
	close(sh.letGo)
	running.wait(0)
	equal(t, "paused threads", sh.ids("--status", "paused"), "late")
}

func TestTerminalEscapesShowAsText(t *testing.T) {
	const hostile = "-../\x1b]0;x\a\u009b2J\r\nThread forged\u202e"
	everywhere(t, func(t *testing.T, sh shell) {
		sh.run(6, "run", "flaky", "-t", "f", "version="+hostile)
		for _, c := range []struct {
			code int
			args []string
		}{
			{3, []string{"run", "gate", "--thread", hostile, "version=" + hostile}},
			{0, []string{"run", "chat", "messages=" + hostile}},
			{6, []string{"continue", "f"}},
			{5, []string{"resume", "--", hostile, hostile}},
			{2, []string{"threads", "--" + hostile}},
			{0, []string{"threads"}}, {0, []string{"threads", "--json"}}, {0, []string{"inbox"}}, {0, []string{"inbox", "--json"}},
			{0, []string{"state", "--", hostile}}, {0, []string{"trace", "f"}}, {3, []string{"watch", "--", hostile}},
			{0, []string{"delete", "--all", "--dry-run"}},
		} {
			text := sh.run(c.code, c.args...).prints(`u001b|x1b|033`).all()
			if strings.Contains(text, "\nThread forged") || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && (unicode.IsControl(r) || r == '\u202e') }) {
				t.Errorf("%q printed %q", c.args, text)
			}
		}
		equal(t, "through JSON", lines[string](sh.run(0, "state", "f", "--field", "version", "--json"))[0], hostile)
		offers := shell{t: t, config: sh.config}.run(0, slices.Concat([]string{"__complete", "state"}, sh.target, []string{""})...)
		equal(t, "a hostile completion", strings.Contains(offers.prints(`(?m)^f\tflaky, failed$`).all(), "forged"), false)
	})
}
