package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/cli"
	"github.com/fermata/fermata/internal/demo/deploygate"
	"github.com/fermata/fermata/server"
)

// demoCommand is the serve command of a program whose one graph is the deploy gate.
func demoCommand() *cobra.Command {
	var dir, scratch string
	var cmd *cobra.Command
	program := cli.New(cli.Config{Name: name, Setup: func(_ context.Context, config *server.Config) (err error) {
		if dir == "" {
			if scratch, err = os.MkdirTemp("", "fermata-demo-"); err != nil {
				return err
			}
			dir = scratch
		}
		request, err := addDeployGate(config, dir)
		if err == nil && cmd.Flag("log-format").Value.String() == "text" {
			cmd.Printf("The deploy gate changes a sample manifest, once you approve. Its model is scripted.\n"+
				"Open the inspector, and send it a message such as %q.\n\n", request)
		}
		return err
	}})
	cmd, _, _ = program.Find([]string{"serve"}) // a program with Setup has it
	program.RemoveCommand(cmd)

	cmd.Use, cmd.Short = "demo", "Serve a deploy gate with the inspector; it needs no key"
	cmd.Long = "Serve a team of agents that asks before it changes a manifest, with the inspector.\n" +
		"Its model is scripted, so it needs no key. Flags other than --store can also come from the\nenvironment: --api-key from FERMATA_API_KEY, and so on."
	cmd.Flags().StringVar(&dir, "workspace", "", "keep the manifest and runbooks in this `directory` (default: a temporary one)")
	cmd.Flag("store").Usage = "keep threads in the store at this `URL` (default: memory)"
	serve := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// FERMATA_STORE may well name a store in real use, which a demo has no business in.
		if store := cmd.Flag("store"); !store.Changed {
			_ = cmd.Flags().Set(store.Name, "memory") // it takes any text
		}
		err := serve(cmd, args)
		return errors.Join(err, os.RemoveAll(scratch)) // which does nothing if there is none
	}
	return cmd
}

// addDeployGate returns a request that would change something.
func addDeployGate(config *server.Config, dir string) (request string, err error) {
	workspace, err := deploygate.Open(dir)
	if err != nil {
		return "", fmt.Errorf("open the workspace: %w", err)
	}
	graph, err := deploygate.New(workspace, deploygate.Scripted())
	if err != nil {
		return "", err
	}
	config.Graphs = append(config.Graphs, graph)
	return workspace.SampleRequest()
}
