package cli

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

func (p program) draw() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "draw [GRAPH]",
		Short:             "Print a graph as a Mermaid flowchart",
		Args:              takes(0, 1),
		ValidArgsFunction: p.completeGraphs,
		RunE: func(cmd *cobra.Command, args []string) error {
			graphs, err := p.ownGraphs(cmd.Context())
			if err != nil {
				return err
			}
			ids := slices.Sorted(maps.Keys(graphs))
			if len(args) == 0 && len(ids) != 1 {
				return usagef("name one of the graphs: %s", strings.Join(ids, ", "))
			}
			id := append(args, ids...)[0]
			if graphs[id] == nil {
				return noGraph(id, ids)
			}
			out, topology := term.NewWriter(cmd.OutOrStdout()), graphs[id].JSON().Topology()
			if asJSON {
				return printJSON(out, native.TopologyOf(topology))
			}
			out.Printf("%s\n", strings.TrimSpace(topology.Mermaid()))
			return out.Err()
		},
	}
	cmd.Flags().BoolVar(&asJSON, flagJSON, false, "print its fields, nodes and edges as JSON")
	return cmd
}

// ownGraphs returns the program's graphs for looking at, without opening its store.
func (p program) ownGraphs(ctx context.Context) (map[string]fermata.AnyGraph, error) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	config := server.Config{Store: memory.New(), Logger: quietLogger(term.NewWriter(io.Discard))}
	err := p.withGraphs(ctx, &config)
	return byName(config.Graphs), err
}
