// Research answers a question from a folder of sources. A lead agent keeps a to-do
// list, has two members read in the background, asks you before it publishes a memo,
// and hands in a typed report.
//
//	go run ./examples/research "Should we move to a four-day week?"
//	go run ./examples/research -say "Keep it short."
//	go run ./examples/research -approve
//
// Kill it whenever you like. Run again with no arguments, it carries on.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/llm/openai"
	"github.com/fermata/fermata/runner"
	"github.com/fermata/fermata/store/sqlite"
)

const sampleQuestion = "Should we move to a four-day week?"

// command is what one invocation is asked to do.
type command struct {
	dir, question, say string
	approve, reject    bool

	model   llm.Model
	options fermata.Options
}

func main() {
	if err := parse(os.Args[1:]).run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "research:", err)
		os.Exit(1)
	}
}

func parse(args []string) command {
	// A process that was killed holds up the next for as long as its leases last.
	c := command{model: llmtest.Func(scripted), options: fermata.Options{LeaseTTL: 5 * time.Second}}
	flags := flag.NewFlagSet("research", flag.ExitOnError)
	flags.StringVar(&c.dir, "dir", ".research", "the `directory` of one question's database and files")
	flags.StringVar(&c.say, "say", "", "send the lead a `message`, even while another process runs it")
	flags.BoolVar(&c.approve, "approve", false, "let the memo be published")
	flags.BoolVar(&c.reject, "reject", false, "keep the memo from being published")
	model := flags.String("model", "", "the `name` of a model at OPENAI_BASE_URL, or at OpenAI (default: a script)")
	_ = flags.Parse(args) // a mistake exits
	c.question = strings.TrimSpace(strings.Join(flags.Args(), " "))
	if *model != "" {
		c.model = openai.New(openai.Config{Model: *model, BaseURL: os.Getenv("OPENAI_BASE_URL"), APIKey: os.Getenv("OPENAI_API_KEY")})
	}
	return c
}

func (c command) run(ctx context.Context) (err error) {
	answers := c.approve || c.reject
	if c.approve && c.reject || answers && c.say != "" || c.question != "" && (answers || c.say != "") {
		return errors.New("give only one of a question, -say, -approve and -reject")
	}
	db, err := sqlite.Open(ctx, filepath.Join(c.dir, "research.db"), sqlite.Config{MustExist: answers || c.say != "", Keys: os.Getenv("FERMATA_KEYS")})
	if err != nil {
		return err
	}
	defer db.Close()
	files, err := openFolder(filepath.Join(c.dir, "files"))
	if err != nil {
		return err
	}
	defer files.Close()
	lead, graphs, err := newTeam(c.model, files)
	if err != nil {
		return err
	}
	thread := lead.Thread(db, "research")
	if c.say != "" {
		return agent.Steering.Send(ctx, thread, agent.UserMessage{Text: c.say}, fermata.SendOptions{})
	}

	// The runner wakes the members and the lead, and takes over from a process that was killed.
	work, err := runner.New(ctx, runner.Config{Store: db, Graphs: graphs, Options: c.options})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, work.Shutdown(ctx)) }()
	if answers {
		err = c.decide(ctx, thread)
	} else {
		err = c.ask(ctx, work, thread)
	}
	if err != nil {
		return err
	}
	return follow(ctx, work, thread)
}

// ask submits the question, which its key keeps from being asked twice, or has a run
// that failed tried again.
func (c command) ask(ctx context.Context, work *runner.Runner, thread *fermata.Thread[Research]) error {
	input := map[string]any{"messages": llm.Message{ID: "question", Role: llm.RoleUser, Text: cmp.Or(c.question, sampleQuestion)}}
	_, err := work.Submit(ctx, runner.Request{Graph: "lead", Thread: thread.ID(), Key: "question", Command: runner.Input(input)})
	switch reused := errors.Is(err, runner.ErrKeyReused); {
	case reused && c.question != "":
		return fmt.Errorf("%s holds another question; choose a new -dir", c.dir)
	case !reused && err != nil:
		return err
	}
	if now, _ := thread.State(ctx); now.Status != fermata.StatusFailed {
		return nil
	}
	_, err = work.Submit(ctx, runner.Request{Graph: "lead", Thread: thread.ID(), Command: runner.Continue()})
	return err
}

func (c command) decide(ctx context.Context, thread *fermata.Thread[Research]) error {
	now, err := thread.State(ctx)
	if err != nil {
		return err
	}
	waiting := agent.Approvals(now.Interrupts)
	if len(waiting) == 0 {
		return errors.New("nothing is waiting for approval")
	}
	decision := agent.Approve()
	if c.reject {
		decision = agent.Reject("The user does not want it published.")
	}
	return thread.Accept(ctx, fermata.Answers{waiting[0].ID: decision})
}

// follow starts the work and prints the lead's new messages, until it needs a person or has finished.
func follow(ctx context.Context, work *runner.Runner, thread *fermata.Thread[Research]) error {
	before, _ := thread.State(ctx) // a new thread has none
	if err := work.Start(); err != nil {
		return err
	}
	for shown := before.State.Messages.Len(); ; time.Sleep(100 * time.Millisecond) {
		runs, err := work.Runs(ctx, thread.ID(), 1)
		if err != nil {
			return err
		}
		now, err := thread.State(ctx)
		if err != nil && !errors.Is(err, fermata.ErrNotFound) {
			return err
		}
		for ; shown < now.State.Messages.Len(); shown++ {
			show(now.State.Messages.At(shown))
		}
		switch waiting := agent.Approvals(now.Interrupts); {
		case len(runs) > 0 && runs[0].Status == runner.StatusFailed:
			return fmt.Errorf("%s; run it again to retry", runs[0].Error)
		case len(waiting) > 0:
			say("\nThe lead wants to %s %s\nAnswer with -approve or -reject.", waiting[0].Tool, waiting[0].Args)
			return nil
		case now.Status == fermata.StatusDone && len(now.Signals) == 0:
			report, err := json.MarshalIndent(now.State.Report, "", "  ")
			say("\n%s", report)
			return err
		}
	}
}

func show(m llm.Message) {
	who := cmp.Or(m.Name, string(m.Role))
	if m.Text != "" {
		say("%-9s %s", who, strings.ReplaceAll(strings.TrimSpace(m.Text), "\n", "\n          "))
	}
	for _, call := range m.ToolCalls {
		say("%-9s calls %s", who, call.Name)
	}
}

// say prints a line without the control characters with which a model or a file could
// drive the terminal.
func say(format string, args ...any) {
	fmt.Println(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...)))
}
