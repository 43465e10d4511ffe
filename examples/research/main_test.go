package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/sqlite"
)

const killAt = "RESEARCH_TEST_KILL_AT"

func TestMain(m *testing.M) {
	point, isChild := os.LookupEnv(killAt)
	if !isChild {
		m.Run()
		return
	}
	if err := watched(parse(os.Args[1:]), must(strconv.Atoi(point))).run(context.Background()); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// watched has the command print each model call and tool call that it begins. It kills
// the process at one of the points before and after each span and model call, or at 0 never.
func watched(c command, fatal int) command {
	var points atomic.Int64
	point := func() {
		if points.Add(1) == int64(fatal) {
			fmt.Println("KILL")
			_ = must(os.FindProcess(os.Getpid())).Kill()
			select {}
		}
	}
	model := c.model
	c.model = llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
		task, _ := fermata.Info(ctx)
		fmt.Println("BEGIN", modelCall(task.Thread, req.Messages))
		defer point()
		return model.Reply(ctx, req)
	})
	c.options.LeaseTTL = time.Second
	c.options.Interceptors = []fermata.Interceptor{func(ctx context.Context, span *fermata.Span, next func(context.Context) error) error {
		point()
		var call struct{ ID string }
		if span.Kind == fermata.KindTask && json.Unmarshal(span.Item, &call) == nil {
			fmt.Println("BEGIN", "tool", call.ID)
		}
		defer point()
		return next(ctx)
	}}
	return c
}

// modelCall names a model call by the number of replies before it.
func modelCall(thread string, before []llm.Message) string {
	replies := 0
	for _, m := range before {
		if m.Role == llm.RoleAssistant {
			replies++
		}
	}
	return fmt.Sprint("model ", thread, " ", replies)
}

// study is one directory, on which the command runs in a new process each time.
type study struct {
	*testing.T
	dir string
	// recorded are the calls whose results the store had when a process ended.
	recorded map[string]bool
	lead     fermata.Snapshot[fermata.Values]
	threads  int
	kills    int
}

func newStudy(t *testing.T) *study {
	t.Parallel()
	return &study{T: t, dir: t.TempDir(), recorded: map[string]bool{}}
}

func (s *study) command(fatal int, args ...string) (out string, exit int) {
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], append([]string{"-dir", s.dir}, args...)...)
	cmd.Env = []string{fmt.Sprint(killAt, "=", fatal), "GORACE=atexit_sleep_ms=0"}
	output, _ := cmd.CombinedOutput()
	if ctx.Err() != nil {
		s.Fatalf("%q did not end:\n%s", args, output)
	}
	return string(output), cmd.ProcessState.ExitCode()
}

// run fails the test if the process begins a call whose result had been recorded.
func (s *study) run(fatal int, args ...string) string {
	s.Helper()
	out, exit := s.command(fatal, args...)
	if strings.Contains(out, "KILL\n") {
		s.kills++
	} else if exit != 0 {
		s.Fatalf("%q exited with %d:\n%s", args, exit, out)
	}
	for line := range strings.Lines(out) {
		if call, ok := strings.CutPrefix(strings.TrimSpace(line), "BEGIN "); ok && s.recorded[call] {
			s.Errorf("%s ran again, though it was recorded:\n%s", call, out)
		}
	}
	s.read()
	return out
}

func (s *study) read() {
	db := must(sqlite.Open(s.Context(), filepath.Join(s.dir, "research.db"), sqlite.Config{MustExist: true}))
	defer db.Close()
	s.threads = 0
	for thread, err := range fermata.Threads(s.Context(), db, store.Filter{}) {
		now, err := fermata.Inspect(db, must(thread, err).ID).State(s.Context())
		if errors.Is(err, fermata.ErrNotFound) {
			continue // it has no record yet
		}
		messages := field[[]llm.Message](must(now, err), "messages")
		for i, m := range messages {
			switch m.Role {
			case llm.RoleAssistant:
				s.recorded[modelCall(thread.ID, messages[:i])] = true
			case llm.RoleTool:
				s.recorded["tool "+m.CallID] = true
			}
		}
		if s.threads++; thread.ID == "research" {
			s.lead = now
		}
	}
}

func field[T any](s fermata.Snapshot[fermata.Values], name string) (value T) {
	if data := s.State[name]; data != nil {
		must(0, json.Unmarshal(data, &value))
	}
	return value
}

// ending is all that a study should come to, however it got there.
type ending struct {
	Report  Report
	Todos   []Todo
	Memo    string
	Threads int
	// Results counts the lead's tool results and its members' reports, by name.
	Results map[string]int
}

func (s *study) ending() ending {
	memo, _ := os.ReadFile(filepath.Join(s.dir, "files", "memo.md"))
	e := ending{field[Report](s.lead, "report"), field[[]Todo](s.lead, "todos"), string(memo), s.threads, map[string]int{}}
	for _, m := range field[[]llm.Message](s.lead, "messages") {
		if m.CallID != "" {
			e.Results[m.Name]++
		}
	}
	return e
}

func expected() ending {
	pros := []string{"They shipped as much as in the six months before.", "Sick days fell by a third.", "Nine in ten want to go on."}
	cons := []string{"Support tickets sent on a Friday waited two days longer.", "Half found the four days more stressful."}
	return ending{
		Report:  Report{pros, cons, []string{"notes/advocate.md", "notes/sceptic.md"}, []string{"Keep it short.", "Thank the teams."}, true},
		Todos:   []Todo{{"Hear the case for", true}, {"Hear the case against", true}, {"Offer a memo", true}},
		Memo:    "# Four days?\n\n" + bullets("+ ", pros) + bullets("- ", cons),
		Threads: 3,
		Results: map[string]int{"plan": 1, "advocate": 2, "sceptic": 2, "tick": 3, "publish": 1, "submit": 1},
	}
}

func TestKilledAtRandomItEndsTheSame(t *testing.T) {
	trials := uint64(5)
	if os.Getenv("FERMATA_TRUST") == "full" {
		trials = 60
	}
	for seed := range trials {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, random := newStudy(t), rand.New(rand.NewPCG(seed, 1))
			// Up to the approval there are about 130 points, and about 25 after it.
			s.run(4+random.IntN(60), "Four days?")
			s.run(0, "-say", "Keep it short.")
			s.run(1+random.IntN(60), "Four days?")
			s.run(0)
			s.run(0, "-say", "Thank the teams.")
			s.run(1+random.IntN(20), "-approve")
			s.run(0)
			if diff := cmp.Diff(expected(), s.ending()); diff != "" || s.kills < 3 {
				t.Errorf("after %d kills (-want +got):\n%s", s.kills, diff)
			}
		})
	}
}

func TestRejectedMemoIsNotPublished(t *testing.T) {
	s := newStudy(t)
	if out := s.run(0); len(agent.Approvals(s.lead.Interrupts)) != 1 || !strings.Contains(out, "-approve or -reject") {
		t.Fatalf("it said:\n%s", out)
	}
	out := s.run(0, "-reject")
	if e := s.ending(); e.Memo != "" || !strings.Contains(out, `"published": false`) {
		t.Errorf("the memo is %q, and it said:\n%s", e.Memo, out)
	}
	for says, args := range map[string][]string{
		"nothing is waiting": {"-approve"}, "holds another question": {"Why?"}, "only one of": {"-approve", "-reject"},
	} {
		if out, exit := s.command(0, args...); exit != 1 || !strings.Contains(out, says) {
			t.Errorf("%q exited with %d:\n%s", args, exit, out)
		}
	}
}

func TestToolsCannotLeaveTheFolder(t *testing.T) {
	dir := t.TempDir()
	files := must(openFolder(filepath.Join(dir, "files")))
	defer files.Close()
	outside := filepath.Join(dir, "outside.txt")
	must(0, errors.Join(os.WriteFile(outside, []byte("private"), 0o600), os.Symlink(outside, filepath.Join(dir, "files", "link"))))
	read := files.tools()[1]
	for _, path := range []string{"../outside.txt", outside, "link"} {
		if result, err := read.Run(t.Context(), llm.ToolCall{Args: string(must(json.Marshal(file{path})))}); err == nil {
			t.Errorf("%s gave %q", path, result.Text)
		}
	}
	if _, err := files.writeNote(t.Context(), note{"../memo.md", "unapproved"}); err == nil {
		t.Error("a note got round the gate")
	}
}
