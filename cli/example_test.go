package cli_test

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/cli"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/telemetry"
)

type Greeting struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

func greeter() *fermata.Graph[Greeting] {
	graph, err := fermata.Workflow("greet", func(_ context.Context, s *Greeting) error {
		s.Text = "Hello, " + s.Name
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	return graph
}

func ExampleMain() {
	graph := greeter()
	cli.Main(cli.Config{Graphs: []fermata.AnyGraph{graph}, Store: "sqlite:threads.db"})
}

func ExampleConfig_setup() {
	cli.Main(cli.Config{
		Setup: func(_ context.Context, config *server.Config) error {
			config.Graphs = append(config.Graphs, greeter()) // config.Store is open, if the graph needs it
			config.Options.Interceptors = append(config.Options.Interceptors, telemetry.Traces(telemetry.TraceConfig{}))
			return nil
		},
	})
}

func ExampleNew() {
	root := cli.New(cli.Config{Graphs: []fermata.AnyGraph{greeter()}, Store: "memory"})
	root.SetArgs([]string{"run", "greet", "--thread", "first", "name=world"})
	root.SetErr(io.Discard)
	fmt.Println("exit code", cli.Execute(context.Background(), root))
	// Output:
	// Thread first of greet is done, at checkpoint 4.
	//
	//   name: world
	//   text: Hello, world
	// exit code 0
}
