// Command fermata shows and steers the threads in a store or on a server, without
// the code that wrote them. It also starts a demo, and writes a new project.
package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/cli"
)

const name = "fermata"

func main() { os.Exit(cli.Execute(context.Background(), rootCommand())) }

func rootCommand() *cobra.Command {
	root := cli.New(cli.Config{Name: name})
	const group = "Start"
	root.AddGroup(&cobra.Group{ID: group, Title: group + ":"})
	for _, cmd := range []*cobra.Command{demoCommand(), newCommand()} {
		cmd.GroupID = group
		root.AddCommand(cmd)
	}
	return root
}
