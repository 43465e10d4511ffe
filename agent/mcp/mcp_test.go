package mcp_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/agent/mcp"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

// TestMain lets the test binary also be a server, or a program that uses one.
func TestMain(m *testing.M) {
	var err error
	switch role, dir := os.Getenv("MCP_TEST_ROLE"), os.Getenv("MCP_TEST_DIR"); role {
	case "":
		goleak.VerifyTestMain(m)
	case "server":
		err = newServer(dir).Run(context.Background(), &sdk.StdioTransport{})
	case "booking server":
		server := sdk.NewServer(&sdk.Implementation{Name: "booking"}, nil)
		server.AddTool(named("book"), twoRounds(func(line string) { fmt.Fprint(os.Stderr, line) }))
		err = server.Run(context.Background(), &sdk.StdioTransport{})
	case "booking agent":
		err = runAgent(context.Background(), "booking server", dir, llmtest.Call("book", nil))
	default:
		err = runAgent(context.Background(), "server", dir, llmtest.Call("notes_add", note{"milk"}))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func self(role, dir string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "MCP_TEST_ROLE="+role, "MCP_TEST_DIR="+dir, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	return cmd
}

type note struct {
	Text string `json:"text"`
}

func newServer(dir string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "notes"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "notes.add"},
		func(_ context.Context, req *sdk.CallToolRequest, n note) (*sdk.CallToolResult, any, error) {
			if n.Text == "" {
				return nil, nil, errors.New("the note is empty")
			}
			f, err := os.CreateTemp(dir, "note-*")
			if err != nil {
				return nil, nil, err
			}
			_, err = fmt.Fprint(f, n.Text, " ", req.Params.Meta[mcp.KeyMeta])
			content := []sdk.Content{&sdk.TextContent{Text: "Added " + n.Text}, &sdk.ImageContent{MIMEType: "image/png", Data: []byte("png")}}
			return &sdk.CallToolResult{Content: content}, nil, errors.Join(err, f.Close())
		})
	return server
}

// runAgent starts the thread, or answers what it waits for.
func runAgent(ctx context.Context, server, dir string, call llm.ToolCall) error {
	client, err := mcp.Connect(ctx, mcp.Config{Command: func() *exec.Cmd { return self(server, dir) }})
	if err != nil {
		return err
	}
	defer client.Close()
	tools, err := client.Tools(ctx)
	if err != nil {
		return err
	}
	graph, err := agent.New(agent.Config{
		Model: llmtest.Script(llm.Assistant("", call), llm.Assistant("Noted.")),
		Tools: []llm.Tool{agent.Gate(tools[0])},
	})
	if err != nil {
		return err
	}
	store, err := storeurl.Open(ctx, "sqlite:"+filepath.Join(dir, "db"), storeurl.Config{})
	if err != nil {
		return err
	}
	defer store.Close()
	thread := graph.Thread(store, "t")
	res, err := thread.State(ctx)
	if errors.Is(err, fermata.ErrNotFound) {
		res, err = thread.Run(ctx, agent.Say("Note milk."))
	} else if err == nil {
		answers := fermata.Answers{res.Interrupts[0].ID: agent.Approve()}
		for _, q := range mcp.Questions(res.Interrupts) {
			answers[q.ID] = number(len(q.Message))
		}
		res, err = thread.Resume(ctx, answers)
	}
	fmt.Print(res.Status, " ", res.State.Messages.Last().Text)
	return err
}

func TestApprovalResumesInNewProcess(t *testing.T) {
	dir := t.TempDir()
	var notes []string
	for written, want := range []string{"paused ", "done Noted."} {
		out, err := self("agent", dir).Output()
		notes, _ = filepath.Glob(filepath.Join(dir, "note-*"))
		if err != nil || string(out) != want || len(notes) != written {
			t.Fatalf("got %q, %v and notes %q; want %q and %d", out, err, notes, want, written)
		}
	}
	data, err := os.ReadFile(notes[0])
	if text, key, _ := strings.Cut(string(data), " "); err != nil || text != "milk" || len(key) != 32 {
		t.Errorf("the server wrote %q, %v", data, err)
	}
}

func TestEachRoundGoesOnInNewProcesses(t *testing.T) {
	dir := t.TempDir()
	// Each process has a server of its own, which logs the state of the requests that it gets.
	for _, want := range []string{"paused ", "<>paused ", "<>paused ", "< 4>done Noted."} {
		cmd := self("booking agent", dir)
		cmd.Stderr = nil
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
			t.Fatalf("got %q, %v; want %q", out, err, want)
		}
	}
}

func TestStreamableHTTP(t *testing.T) {
	notes := newServer(t.TempDir())
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return notes }, nil))
	defer server.Close()
	client, err := mcp.Connect(t.Context(), mcp.Config{URL: server.URL, HTTPClient: server.Client(), Prefix: "my_"})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	tools, err := client.Tools(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	add := func(args any) llm.ToolCall { return llmtest.Call("my_notes_add", args) }
	graph, err := agent.New(agent.Config{Tools: tools, Model: llmtest.Script(
		llm.Assistant("", add(note{"milk"}), add(note{}), add(map[string]int{"text": 1})), llm.Assistant("Done."),
		llm.Assistant("", add(note{"eggs"})),
	)})
	if err != nil {
		t.Fatal(err)
	}
	thread := graph.Thread(memory.New(), "t")
	res, err := thread.Run(t.Context(), agent.Say("Go."))
	if err != nil {
		t.Fatal(err)
	}
	got := res.State.Messages.Slice()[2:]
	if diff := cmp.Diff([]llm.Image{{MediaType: "image/png", Data: []byte("png")}}, got[0].Images); diff != "" || got[0].Text != "Added milk" {
		t.Errorf("got %+v", got[0])
	}
	if !got[1].IsError || got[1].Text != "the note is empty" || !strings.Contains(got[2].Text, "invalid arguments") {
		t.Errorf("got %+v", got[1:])
	}

	if err := client.Close(); err != nil {
		t.Fatal(err)
	}
	if res, err = thread.Run(t.Context(), agent.Say("More.")); !errors.Is(err, sdk.ErrConnectionClosed) || res.Status != fermata.StatusFailed {
		t.Errorf("with no connection: %s, %v", res.Status, err)
	}
}

func TestConnectNeedsOneAddress(t *testing.T) {
	if _, err := mcp.Connect(t.Context(), mcp.Config{}); err == nil || !strings.Contains(err.Error(), "either") {
		t.Errorf("got %v", err)
	}
}
