// Package cli gives a program the subcommands of the fermata command, with its own
// graphs in the same process: serve, run, resume, inbox, history and the rest.
//
// The commands, their flags, their exit codes and what they print with --json are
// stable. What they print for people is not.
package cli

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/server"
)

// Config describes a program. With neither Graphs nor Setup it has no serve,
// draw or check, and needs a server to run anything.
type Config struct {
	// Name is the program's, in help and hints. The default is its file's.
	Name string
	// Graphs are served and run under their names.
	Graphs []fermata.AnyGraph
	// Store is the store to use when neither a flag nor the environment names one,
	// such as "sqlite:threads.db". Unlike those it is made when first needed.
	Store string
	// Setup is called before graphs are served, run, drawn or checked, with the store open
	// and the flags applied. It can add graphs that need the store, interceptors,
	// authentication or limits. Its context ends once the last run has.
	Setup func(ctx context.Context, config *server.Config) error
}

// Main runs the program, and exits.
func Main(config Config) {
	os.Exit(Execute(context.Background(), New(config)))
}

// New returns the program's root command, for adding subcommands to it or giving
// it other arguments and output. Run it once, with [Execute].
func New(config Config) *cobra.Command {
	config.Name = cmp.Or(config.Name, strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"))
	p := program{config}
	root := &cobra.Command{
		Use:           config.Name,
		Short:         "See and steer durable agent graphs",
		Long:          "See and steer durable agent graphs.\n\n" + exitHelp,
		Version:       currentBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// The root knows these only so that they may come before the subcommand.
	addTargetFlags(root, reads)
	for _, name := range []string{flagStore, flagServer, flagAPIKey, flagJSON} {
		root.Flags().Lookup(name).Hidden = true
	}

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Look", p.threads(), p.inbox(), p.state(), p.history(), p.trace(), p.decisions(), p.watch(), p.ui())
	group("Run", p.run(), p.resume(), p.carryOn(), p.replay(), p.fork(), p.signal(), p.cancel())
	group("Keep", p.export(), p.importThreads(), p.prune(), p.delete(), p.erase(), p.reencrypt())
	if p.hasGraphs() {
		root.AddCommand(p.serve(), p.draw(), p.check())
	}
	root.AddCommand(versionCommand())
	return root
}

// Execute runs a command that [New] made, reports its error and returns its exit
// code. An interrupt or SIGTERM ends the command in good order, and a second one
// ends the process.
func Execute(ctx context.Context, root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	var began bool
	noteBeginning(root, &began)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !began {
		err = usageError{err}
	}
	return report(ctx, cmd, err)
}

// noteBeginning is how Execute tells a command that failed from one that was
// mistyped. It uses no hook, as a program's own would take that one's place.
func noteBeginning(cmd *cobra.Command, began *bool) {
	for _, function := range []*func(*cobra.Command, []string) error{&cmd.PersistentPreRunE, &cmd.PreRunE, &cmd.RunE} {
		if run := *function; run != nil {
			*function = func(cmd *cobra.Command, args []string) error {
				*began = true
				return run(cmd, args)
			}
		}
	}
	for _, inner := range cmd.Commands() {
		noteBeginning(inner, began)
	}
}

// program makes the subcommands.
type program struct{ Config }

func (p program) hasGraphs() bool { return len(p.Graphs) > 0 || p.Setup != nil }

// examples writes lines of arguments as commands of this program.
func (p program) examples(lines ...string) string {
	prefix := "  " + p.Name + " "
	return prefix + strings.Join(lines, "\n"+prefix)
}
