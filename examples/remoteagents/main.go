// Remoteagents is a supervisor over two agents that each run on a server of their
// own. Over two turns both agents pause for approval, their replies stream through
// the supervisor, and each remembers its own conversation.
package main

import (
	"context"
	"fmt"
	"iter"
	"log"
	"maps"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/remote"
	"github.com/fermata/fermata/store/memory"
)

func main() {
	fmt.Println("Models: scripted.")
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	var members []agent.Member
	for _, name := range []string{"flights", "hotels"} {
		url, stop, err := serveAgent(ctx, name)
		if err != nil {
			return err
		}
		defer stop()
		member, err := remoteMember(url, name)
		if err != nil {
			return err
		}
		members = append(members, member)
	}
	team, err := agent.Supervisor(agent.Config{Name: "planner", Model: planner("flights", "hotels")}, members...)
	if err != nil {
		return err
	}
	thread := team.Thread(memory.New(), "trip")
	for _, city := range []string{"Oslo", "Bergen"} {
		if err := turn(ctx, thread, city); err != nil {
			return err
		}
	}
	return nil
}

func remoteMember(url, name string) (agent.Member, error) {
	client, err := remote.NewClient(remote.Config{URL: url})
	if err != nil {
		return agent.Member{}, err
	}
	graph, err := remote.NewGraph[agent.State](client, remote.GraphConfig{Assistant: name})
	return agent.Member{Graph: graph, Description: "Books " + name + ".", Remember: true}, err
}

// turn sends one message, and approves whatever the agents then ask.
func turn(ctx context.Context, thread *fermata.Thread[agent.State], message string) error {
	fmt.Println("\nuser:", message)
	res, err := show(thread.Stream().Run(ctx, agent.Say(message)))
	for err == nil && len(res.Interrupts) > 0 {
		answers := fermata.Answers{}
		for _, waiting := range agent.Approvals(res.Interrupts) {
			fmt.Printf("approving %s %s\n", waiting.Tool, waiting.Args)
			answers[waiting.ID] = agent.Approve()
		}
		res, err = show(thread.Stream().Resume(ctx, answers))
	}
	return err
}

// show prints what was streamed. The agents speak at once, so it gathers their tokens by speaker.
func show(events iter.Seq2[fermata.Event, error]) (res fermata.Snapshot[agent.State], err error) {
	said := map[string]string{}
	for event, err := range events {
		if err != nil {
			return res, err
		}
		switch e := event.(type) {
		case fermata.CustomEvent:
			if chunk, ok := e.Value.(llm.Chunk); ok && chunk.Text != "" {
				said[chunk.Name] += chunk.Text
			}
		case fermata.ResultEvent[agent.State]:
			res = e.Snapshot
		}
	}
	for _, speaker := range slices.Sorted(maps.Keys(said)) {
		fmt.Printf("%s: %s\n", speaker, said[speaker])
	}
	return res, nil
}
