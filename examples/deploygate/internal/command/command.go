// Package command is the deploy gate's command line. It is apart from the choice
// of a model, so that the scripted gate builds without any provider's SDK.
package command

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/demo/deploygate"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/llm"
)

const (
	defaultDir    = ".deploygate"
	defaultThread = "rollout-42"
)

type options struct {
	dir, thread, store string
	approve, reject    bool
	request            string
	// pkg is the path by which go run reaches the program.
	pkg string
}

// Main runs the program at the path pkg, with a model and the words that describe it.
func Main(pkg string, model llm.Model, about string) {
	o := parseFlags()
	o.pkg = pkg
	if err := run(context.Background(), o, model, about); err != nil {
		fmt.Fprintln(os.Stderr, "deploygate:", printable(err.Error()))
		os.Exit(1)
	}
}

func parseFlags() (o options) {
	flag.StringVar(&o.dir, "dir", defaultDir, "the `directory` with the database, runbooks/ and manifest.yaml; filled with samples when empty")
	flag.StringVar(&o.thread, "thread", defaultThread, "the `ID` of the rollout")
	flag.StringVar(&o.store, "store", "", "the `store`: sqlite:PATH or a postgres:// URL (default: a SQLite file in the directory)")
	flag.BoolVar(&o.approve, "approve", false, "approve the change that is waiting")
	flag.BoolVar(&o.reject, "reject", false, "reject the change that is waiting")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: deploygate [flags] [\"ship v2.3\" | -approve | -reject]")
		flag.PrintDefaults()
	}
	// Flags may follow the request. A mistake in one exits.
	var words []string
	for flag.Parse(); flag.NArg() > 0; _ = flag.CommandLine.Parse(flag.Args()[1:]) {
		words = append(words, flag.Arg(0))
	}
	o.request = strings.ToValidUTF8(strings.TrimSpace(strings.Join(words, " ")), "\uFFFD")
	if o.approve && o.reject || o.answering() && o.request != "" {
		fmt.Fprintln(os.Stderr, "deploygate: give only one of a request, -approve and -reject")
		os.Exit(2)
	}
	// Taken for a request, an answer that lacks its dash would give up the change that is waiting.
	word := strings.ToLower(strings.TrimFunc(o.request, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }))
	if slices.Contains([]string{"approve", "reject", "yes", "no", "y", "n"}, word) {
		fmt.Fprintf(os.Stderr, "deploygate: %q is not a request; to answer, use -approve or -reject\n", o.request)
		os.Exit(2)
	}
	return o
}

func (o options) answering() bool { return o.approve || o.reject }

// openWorkspace creates nothing for an answer, which needs an earlier request.
func (o options) openWorkspace() (*deploygate.Workspace, error) {
	if !o.answering() {
		return deploygate.Open(o.dir)
	}
	if _, err := os.Stat(o.dir); err != nil {
		return nil, fmt.Errorf("nothing is waiting for approval: %w", err)
	}
	return deploygate.Existing(o.dir), nil
}

func run(ctx context.Context, o options, model llm.Model, about string) error {
	workspace, err := o.openWorkspace()
	if err != nil {
		return err
	}
	address := cmp.Or(o.store, "sqlite:"+filepath.Join(o.dir, "deploygate.db"))
	store, err := storeurl.Open(ctx, address, storeurl.Config{MustExist: o.answering()})
	if errors.Is(err, fermata.ErrNotFound) {
		return fmt.Errorf("nothing is waiting for approval: %w", err)
	} else if err != nil {
		return err
	}
	defer store.Close()

	team, err := deploygate.New(workspace, model)
	if err != nil {
		return err
	}
	say("Model: %s", about)
	// With these, a process that was killed at work holds up the next only briefly.
	thread := team.Thread(store, o.thread).With(fermata.Options{Wait: true, LeaseTTL: 5 * time.Second})
	return rollout{o, workspace, thread}.run(ctx)
}
