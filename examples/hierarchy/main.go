// Hierarchy is a team of teams. An agent two levels down needs an approval, and
// what every agent writes streams to the top as it is written.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/llmtest"
	"github.com/fermata/fermata/store/memory"
)

func main() {
	fmt.Println("Models: scripted.")
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// delegating scripts an agent that makes one call and then reports.
func delegating(tool string, args map[string]string, report string) llm.Model {
	return llmtest.Script(llm.Assistant("", llmtest.Call(tool, args)), llm.Assistant(report))
}

type post struct {
	Title string `json:"title"`
}

func newsroom() (*fermata.Graph[agent.State], error) {
	publish := llm.NewTool("publish", "Publish a post.", func(_ context.Context, p post) (string, error) {
		return "published " + p.Title, nil
	})
	writer, err := agent.New(agent.Config{
		Name: "writer", Tools: []llm.Tool{agent.Gate(publish)},
		Model: delegating("publish", map[string]string{"title": "Version 2"}, "The post is up."),
	})
	if err != nil {
		return nil, err
	}
	blog, err := agent.Supervisor(
		agent.Config{Name: "blog", Model: delegating("writer", map[string]string{"task": "Write it."}, "The blog is done.")},
		agent.Member{Graph: writer, Description: "Writes and publishes posts."},
	)
	if err != nil {
		return nil, err
	}
	model := delegating("blog", map[string]string{"task": "Announce it."}, "Version 2 is announced.")
	return agent.Supervisor(
		agent.Config{Name: "chief", Model: model, Budget: agent.Budget{Calls: 10, Tokens: 50_000}},
		agent.Member{Graph: blog, Description: "The team that runs the blog."},
	)
}

func run(ctx context.Context) error {
	chief, err := newsroom()
	if err != nil {
		return err
	}
	thread := chief.Thread(memory.New(), "launch")
	paused, err := thread.Run(ctx, agent.Say("Announce version 2."))
	if err != nil {
		return err
	}
	answers := fermata.Answers{}
	for _, a := range agent.Approvals(paused.Interrupts) {
		fmt.Printf("Approving %s %s", a.Tool, a.Args)
		answers[a.ID] = agent.Approve()
	}

	speaker := ""
	for event, err := range thread.Stream().Resume(ctx, answers) {
		if err != nil {
			return err
		}
		switch event := event.(type) {
		case fermata.CustomEvent:
			if chunk, ok := event.Value.(llm.Chunk); ok {
				if chunk.Name != speaker {
					speaker = chunk.Name
					fmt.Printf("\n%s: ", speaker)
				}
				fmt.Print(chunk.Text)
			}
		case fermata.ResultEvent[agent.State]:
			fmt.Printf("\n%d model calls in all\n", event.State.Usage().Calls)
		}
	}
	return nil
}
