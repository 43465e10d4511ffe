// Command bench measures Fermata beside its peers. Start it with bench/run,
// which installs them first.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path"
	"slices"
	"syscall"
)

const usage = `usage: bench/run [options] [name ...]

Runs Fermata beside its peers, checks that their results agree, and prints the
ratios: the other's cost over Fermata's. Names choose what to measure, and may
be patterns such as 'loop-*'.

`

const manual = "../docs/performance.md"

type options struct {
	quick, json, markdown, growth, docs, alone, check bool

	rounds  int
	profile string
	names   []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	if stop(); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) (err error) {
	if len(args) > 0 && args[0] == childFlag {
		return runChild(ctx, args[1:])
	}
	o, err := parse(args)
	if err != nil || o.check {
		return err
	}
	l, err := newLab(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()

	var tables []table
	if !o.growth {
		if tables, err = l.comparisons(ctx); err != nil || o.json {
			return err
		}
	}
	if o.docs && !o.growth { // the studies take minutes, and an interrupt must not cost these tables
		if err := refresh(manual, append(tables, l.setting())); err != nil {
			return err
		}
		tables = nil
	}
	if o.growth || o.docs {
		more, err := l.growth(ctx)
		if err != nil {
			return err
		}
		tables = append(tables, more...)
	}
	tables = append(tables, l.setting())
	if o.docs {
		return refresh(manual, tables)
	}
	return show(os.Stdout, tables, o.markdown)
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("bench/run", flag.ContinueOnError)
	flags.BoolVar(&o.quick, "quick", false, "take fewer samples, and leave out the comparisons that have no target")
	flags.BoolVar(&o.json, "json", false, `print one {"name", "ratio"} a line`)
	flags.BoolVar(&o.markdown, "markdown", false, "print the tables as Markdown")
	flags.BoolVar(&o.growth, "growth", false, "measure growth, memory, shared commits and replicas instead")
	flags.BoolVar(&o.docs, "docs", false, "measure everything, and rewrite the tables in docs/performance.md")
	flags.BoolVar(&o.alone, "alone", false, "run only Fermata's side")
	flags.BoolVar(&o.check, "check", false, "check the options, and measure nothing")
	flags.IntVar(&o.rounds, "rounds", 0, "take this `number` of samples from each side, in place of 9, or 3 with --quick")
	flags.StringVar(&o.profile, "profile", "", "write CPU profiles of Fermata's side to this absolute `directory`")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
		fmt.Fprintf(flags.Output(), "\nnames: %v\nwith --growth: %v\n", comparisonNames(), growthNames())
	}
	// Options may come after names.
	for {
		if err := flags.Parse(args); err != nil {
			return o, err
		}
		if flags.NArg() == 0 {
			return o, o.validate()
		}
		o.names, args = append(o.names, flags.Arg(0)), flags.Args()[1:]
	}
}

func (o options) validate() error {
	switch {
	case o.rounds < 0:
		return errors.New("--rounds cannot be negative")
	case o.json && (o.growth || o.docs || o.alone || o.markdown):
		return errors.New("--json prints the ratios, so it does not go with --growth, --docs, --alone or --markdown")
	case o.docs && o.alone:
		return errors.New("--docs needs the peers' figures, so it does not go with --alone")
	case o.docs && len(o.names) > 0 && !o.growth:
		return errors.New("--docs rewrites whole tables, so it takes names only with --growth")
	}
	known := comparisonNames()
	if o.growth {
		known = growthNames()
	}
	for _, pattern := range o.names {
		if !slices.ContainsFunc(known, options{names: []string{pattern}}.wants) {
			return fmt.Errorf("nothing is called %q; there are: %v", pattern, known)
		}
	}
	return nil
}

func (o options) wants(name string) bool {
	return len(o.names) == 0 || slices.ContainsFunc(o.names, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a bad pattern matches nothing
		return matched
	})
}
