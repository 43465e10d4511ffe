//go:build unix

package remote_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/store/memory"
)

// startLangGraph runs LangGraph's own dev server on loopback, and returns its URL.
func startLangGraph(t *testing.T) string {
	t.Helper()
	source, dir := must(filepath.Abs("testdata/langgraph")), t.TempDir()
	cli := filepath.Join(source, "node_modules/@langchain/langgraph-cli/dist/cli/cli.mjs")
	node, err := exec.LookPath("node")
	if _, missing := os.Stat(cli); err != nil || missing != nil {
		testenv.Missing(t, "Node.js, and `npm ci --ignore-scripts` in remote/testdata/langgraph")
	}
	// The server writes into its project, so it gets a copy.
	for _, name := range []string{"package.json", "langgraph.json", "graphs.js"} {
		check(t, os.WriteFile(filepath.Join(dir, name), must(os.ReadFile(filepath.Join(source, name))), 0o600))
	}
	check(t, os.Symlink(filepath.Join(source, "node_modules"), filepath.Join(dir, "node_modules")))

	cmd := exec.CommandContext(t.Context(), node, cli, "dev", "--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", "0")
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "LANGGRAPH_CLI_NO_ANALYTICS=1", "LANGSMITH_TRACING=false", "BROWSER=none", "NO_COLOR=1",
	}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	output := must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })

	var log strings.Builder
	listening := regexp.MustCompile(`Server running at (127\.0\.0\.1:\d+)`)
	for lines := bufio.NewScanner(output); lines.Scan(); log.WriteString(lines.Text() + "\n") {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return "http://" + match[1]
		}
	}
	t.Fatalf("LangGraph's server did not start:\n%s", &log)
	return ""
}

func TestLangGraphServer(t *testing.T) {
	t.Parallel()
	testLangGraph(t, startLangGraph(t))
}

func TestLangGraphPythonServer(t *testing.T) {
	t.Parallel()
	testLangGraph(t, testenv.LangGraphPython(t, "../internal/test/compat/testdata/python"))
}

func testLangGraph(t *testing.T, url string) {
	for name, test := range map[string]func(*testing.T, string){
		"two questions":                  testTwoQuestions,
		"questions side by side":         testQuestionsSideBySide,
		"a failure and a breakpoint":     testFailureAndBreakpoint,
		"a lost reply":                   testLostReply,
		"cancellation":                   testCancellation,
		"a remembered conversation":      testRememberedConversation,
		"the client's remaining methods": testClientOnLangGraph,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, url)
		})
	}
}

func clientAt(url string) *remote.Client { return must(remote.NewClient(remote.Config{URL: url})) }

// The first node writes how often it has been entered for the item.
func testTwoQuestions(t *testing.T, url string) {
	parents := memory.New()
	restart := func() *fermata.Thread[order] { return parentOf(clientAt(url), "order", "buy").Thread(parents, "t") }
	paused := must(restart().Run(t.Context(), func(o *order) { o.Item = "tea"; o.Log.Append("hello"); o.N.Add(10) }))
	equal(t, "questions", open(paused), []string{"buy/confirm size?"})
	equal(t, "questions", open(must(answer(t, restart(), "buy/confirm size?", "L"))), []string{"buy/confirm ship?"})
	done := must(answer(t, restart(), "buy/confirm ship?", false))
	equal(t, "log", done.State.Log.Slice(), []string{"hello", "quote 1", "size L", "ship false"})
	equal(t, "sum", done.State.N.Value(), 12)
}

func testQuestionsSideBySide(t *testing.T, url string) {
	thread := parentOf(clientAt(url), "pair", "a", "b").Thread(memory.New(), "t")
	equal(t, "questions", len(must(thread.Run(t.Context(), nil)).Interrupts), 4)
	must(answer(t, thread, "a/left left?", ""))
	equal(t, "questions", open(must(answer(t, thread, "a/right again?", 1))), []string{"a/right again?", "b/left left?", "b/right again?"})
	must(answer(t, thread, "a/right again?", 2))
	must(answer(t, thread, "b/right again?", 3))
	equal(t, "questions", open(must(answer(t, thread, "b/right again?", 4))), []string{"b/left left?"})
	equal(t, "log", must(answer(t, thread, "b/left left?", "")).State.Log.Slice(), []string{"right 1 2", "right 3 4"})
}

// Were the first answer sent again after the failure, LangGraph would give it to the second question.
func testFailureAndBreakpoint(t *testing.T, url string) {
	thread := parentOf(clientAt(url), "flaky", "buy").Thread(memory.New(), "t")
	must(thread.Run(t.Context(), ordering("jam")))
	failed, err := answer(t, thread, "buy/confirm size?", "L")
	if e, ok := errors.AsType[*remote.Error](err); !ok || !strings.Contains(e.Message, "out of stock") || len(failed.Interrupts) > 0 {
		t.Fatalf("got %v and the questions %q, want only the node's failure", err, open(failed))
	}
	must(thread.Continue(t.Context()))
	equal(t, "status", must(answer(t, thread, "buy/confirm ship?", "yes")).Status, fermata.StatusStopped)
	equal(t, "log", must(thread.Continue(t.Context())).State.Log.Slice(), []string{"quote 1", "size L", "ship yes", "packed"})
}

// replyLoser loses the reply to every request for a run.
type replyLoser struct{ runs atomic.Int64 }

func (l *replyLoser) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(r)
	if err != nil || r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/runs") {
		return reply, err
	}
	l.runs.Add(1)
	return nil, errors.Join(io.ErrUnexpectedEOF, reply.Body.Close())
}

func testLostReply(t *testing.T, url string) {
	loser := new(replyLoser)
	client := must(remote.NewClient(remote.Config{URL: url, HTTPClient: &http.Client{Transport: loser}}))
	thread := parentOf(client, "order", "buy").Thread(memory.New(), "t")
	_, err := thread.Run(t.Context(), ordering("oil"))
	for _, question := range []string{"size?", "ship?"} {
		is(t, err, io.ErrUnexpectedEOF)
		must(thread.Continue(t.Context()))
		_, err = answer(t, thread, "buy/confirm "+question, question)
	}
	equal(t, "log", must(thread.Continue(t.Context())).State.Log.Slice(), []string{"quote 1", "size size?", "ship ship?"})
	equal(t, "runs", loser.runs.Load(), 3)
}

func testCancellation(t *testing.T, url string) {
	thread := parentOf(clientAt(url), "slow", "buy").Thread(memory.New(), "t")
	for event, err := range thread.Stream().Run(t.Context(), ordering("ink")) {
		check(t, err)
		if custom, ok := event.(fermata.CustomEvent); ok {
			equal(t, "event", string(custom.Value.(json.RawMessage)), `"waiting"`)
			break
		}
	}
	equal(t, "log", must(thread.Continue(t.Context())).State.Log.Slice(), []string{"quote 1", "waited"})
}

// The remote graph counts its turns in a field that the caller lacks.
func testRememberedConversation(t *testing.T, url string) {
	type chat struct {
		Messages llm.History          `json:"messages"`
		Log      fermata.List[string] `json:"log"`
		N        fermata.Sum[int]     `json:"n"`
	}
	child := must(remote.NewGraph[chat](clientAt(url), remote.GraphConfig{Assistant: "chat"}))
	thread := must(fermata.Workflow("parent", func(ctx context.Context, o *order) error {
		say := func(c *chat) { c.Messages.Append(llm.User("hi")); c.Log.Append("said"); c.N.Add(10) }
		final, err := fermata.CallWith(ctx, child, say, fermata.CallOptions{Remember: true})
		if err == nil {
			o.Item = fmt.Sprint(final.Messages.At(final.Messages.Len()-1).Text, ", ", final.Log, " ", final.N)
		}
		return err
	})).Thread(memory.New(), "t")

	var tokens strings.Builder
	for _, event := range must(collect(thread.Stream().Run(t.Context(), nil))) {
		if custom, ok := event.(fermata.CustomEvent); ok {
			tokens.WriteString(custom.Value.(llm.Chunk).Text)
		}
	}
	equal(t, "tokens", tokens.String(), "turn 1 of 1")
	second, want := must(thread.Run(t.Context(), nil)), "turn 2 of 3, [said replied said replied] 22"
	equal(t, "second turn", second.State.Item, want)
	equal(t, "replayed", must(thread.Replay(t.Context(), second.Checkpoint.Parent)).State.Item, want)
}

func testClientOnLangGraph(t *testing.T, url string) {
	ctx, c := t.Context(), clientAt(url)
	id := must(c.CreateThread(ctx, remote.ThreadOptions{Metadata: map[string]any{"client": true}})).ID
	run := remote.RunRequest{Assistant: "order", Thread: id, Input: fermata.Values{"item": []byte(`"rice"`)}, Modes: []remote.Mode{remote.ModeCustom}}
	equal(t, "custom event", string(must(collect(c.Stream(ctx, run)))[1].Data), `{"quoting":"rice"}`)
	paused := must(c.Wait(ctx, remote.RunRequest{Assistant: "order", Thread: id, Answers: fermata.Answers{must(c.Thread(ctx, id)).Interrupts[0].ID: "L"}}))
	equal(t, "question", string(paused.Interrupts[0].Question), `"ship?"`)
	equal(t, "threads", len(must(collect(c.Threads(ctx, remote.ThreadFilter{Metadata: map[string]any{"client": true}})))), 1)
	equal(t, "history", len(must(collect(c.History(ctx, id, remote.HistoryOptions{})))), 3)
	equal(t, "assistants", len(must(collect(c.Assistants(ctx, remote.AssistantFilter{Graph: "order"})))), 1)
	equal(t, "edges", len(must(c.Drawing(ctx, "order")).Edges) >= 2, true)
	check(t, c.PutItem(ctx, []string{"a", "b"}, "k", map[string]int{"v": 1}))
	equal(t, "item", string(must(c.Item(ctx, []string{"a", "b"}, "k")).Value), `{"v":1}`)
	equal(t, "items", len(must(collect(c.Items(ctx, remote.ItemQuery{})))), 1)
	check(t, c.DeleteThread(ctx, id))
	_, err := c.Thread(ctx, id)
	is(t, err, fermata.ErrNotFound)
}
