package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

const (
	// namedThreads is how many of the threads with one finding a report names.
	namedThreads = 10
	// checkLogEvery is the number of threads between lines of progress where there is no terminal.
	checkLogEvery = 1000
)

func (p program) check() *cobra.Command {
	var chosen filter
	cmd := &cobra.Command{
		Use:   "check [THREAD...]",
		Short: "Find the stored threads that this build could not carry on",
		Long: `Enter the unfinished tasks of stored threads with this build's graphs, against their records.
It takes no lease, migrates nothing and writes nothing, so it is safe on a live store.
No function of a Do or Go runs, and no model or tool. Code outside those does run.`,
		Example:           p.examples("check --store postgres://db/app", "check --status paused,failed --json"),
		ValidArgsFunction: p.completeThreads(-1),
		RunE: func(cmd *cobra.Command, threads []string) (err error) {
			t, err := p.targetOf(cmd, steers)
			if err != nil {
				return err
			}
			if t.server != "" {
				return usagef("check tries this build's code on the store itself; give it --store URL")
			}
			graphs, err := p.checkedGraphs(cmd.Context())
			if err != nil {
				return err
			}
			t.readOnly = true
			opened, err := openStore(cmd.Context(), t, false)
			if err != nil {
				return err
			}
			defer func() { err = cmp.Or(err, opened.Close()) }()
			return showChecks(cmd, checkThreads(cmd.Context(), opened, &chosen, threads, graphs))
		},
	}
	chosen.addFlags(cmd)
	addTargetFlags(cmd, steers)
	cmd.Flag(flagServer).Hidden, cmd.Flag(flagAPIKey).Hidden = true, true
	return cmd
}

// checkedGraphs returns the program's graphs, and then those whose threads they may spawn.
func (p program) checkedGraphs(ctx context.Context) ([]fermata.AnyGraph, error) {
	own, err := p.ownGraphs(ctx)
	graphs := slices.Collect(maps.Values(own))
	for _, graph := range own {
		graphs = append(graphs, graph.JSON().Calls()...)
	}
	return graphs, err
}

// checkThreads goes by ID, so it skips no thread that changes meanwhile. An error that
// comes with no thread is the store's, and ends the sequence.
func checkThreads(ctx context.Context, s store.Store, chosen *filter, named []string, graphs []fermata.AnyGraph) iter.Seq2[fermata.Checked, error] {
	return func(yield func(fermata.Checked, error) bool) {
		for _, id := range named {
			if _, err := s.Get(ctx, id); err != nil {
				yield(fermata.Checked{}, fmt.Errorf("thread %q: %w", id, err))
				return
			}
		}
		for info, err := range fermata.Threads(ctx, s, store.Filter{IDs: named, Graph: chosen.graph, Order: store.ByID}) {
			if info.ID == "" { // Check itself reports a thread that cannot be described
				yield(fermata.Checked{}, err)
				return
			}
			if err == nil && !chosen.matches(wire.ThreadEntry{ThreadID: info.ID, Status: string(info.Status), UpdatedAt: info.Updated}) {
				continue
			}
			for checked, err := range fermata.Check(ctx, s, store.Filter{IDs: []string{info.ID}}, graphs...) {
				if !yield(checked, err) {
					return
				}
			}
		}
	}
}

func showChecks(cmd *cobra.Command, checks iter.Seq2[fermata.Checked, error]) error {
	out, log := term.NewWriter(cmd.OutOrStdout()), term.NewWriter(cmd.ErrOrStderr())
	asJSON, _ := cmd.Flags().GetBool(flagJSON) // the command has it
	report := checkReport{groups: map[findingPlace]*findingGroup{}}
	defer log.Status("")
	for checked, failure := range checks {
		if err := cmd.Context().Err(); err != nil || checked.Thread == "" {
			return cmp.Or(err, failure)
		}
		if failure != nil {
			checked.Findings = append(checked.Findings, fermata.Finding{Cause: causeError, Problem: failure.Error()})
		}
		report.add(checked)
		if progress := fmt.Sprintf("%s checked, %d at risk", plural(report.threads, "thread"), report.atRisk); log.Width() > 0 {
			log.Status(progress)
		} else if report.threads%checkLogEvery == 0 {
			log.Printf("%s\n", progress)
		}
		if asJSON {
			if err := printJSON(out, checkedJSON(checked)); err != nil {
				return err
			}
		}
	}
	log.Status("")
	if !asJSON {
		report.show(out)
	}
	if out.Err() == nil && report.atRisk > 0 {
		return exitAtRisk
	}
	return out.Err()
}

// causeError is that of a thread which could not be read, and so cannot be called safe.
const causeError fermata.Cause = "error"

// checkReport sums up any number of threads, in memory that grows only with the graphs.
type checkReport struct {
	threads, atRisk, partly, lackInputs int

	groups map[findingPlace]*findingGroup
}

type findingPlace struct{ cause, graph, node, call string }

type findingGroup struct {
	example fermata.Finding
	count   int
	threads []string
	last    string
}

func (r *checkReport) add(checked fermata.Checked) {
	r.threads++
	r.atRisk += min(len(checked.Findings), 1)
	r.partly += min(len(checked.Unchecked), 1)
	if checked.LacksInputs {
		r.lackInputs++
	}
	for _, finding := range slices.Concat(checked.Findings, checked.Unchecked) {
		place := findingPlace{string(finding.Cause), checked.Graph, finding.Path.String(), finding.Call}
		group := r.groups[place]
		if group == nil {
			group = &findingGroup{example: finding}
			r.groups[place] = group
		}
		if group.last == checked.Thread {
			continue // as from several tasks of one worker
		}
		group.count, group.last = group.count+1, checked.Thread
		if len(group.threads) < namedThreads {
			group.threads = append(group.threads, term.Quote(checked.Thread))
		}
	}
}

func (r *checkReport) show(out *term.Writer) {
	for _, place := range slices.SortedFunc(maps.Keys(r.groups), func(a, b findingPlace) int {
		return slices.Compare([]string{a.cause, a.graph, a.node, a.call}, []string{b.cause, b.graph, b.node, b.call})
	}) {
		group := r.groups[place]
		threads := strings.Join(group.threads, " ")
		if more := group.count - len(group.threads); more > 0 {
			threads += fmt.Sprintf(" and %d more, which --json lists", more)
		}
		out.Printf("%s: %s of graph %q\n  %s\n  in %s\n\n",
			place.cause, plural(group.count, "thread"), place.graph, term.Indent(group.example.String(), "  "), threads)
	}
	out.Printf("Checked %s: %d at risk.\n", plural(r.threads, "thread"), r.atRisk)
	if r.partly > 0 {
		out.Printf("%d could not be checked in full.\n", r.partly)
	}
	if r.lackInputs > 0 {
		out.Printf("In %d, some records do not say what their calls were given, so a change to that would go unnoticed.\n", r.lackInputs)
	}
}

type (
	checkedThread struct {
		ThreadID    string         `json:"thread_id"`
		Graph       string         `json:"graph"`
		AtRisk      bool           `json:"at_risk"`
		Findings    []checkFinding `json:"findings"`
		Unchecked   []checkFinding `json:"unchecked"`
		LacksInputs bool           `json:"lacks_inputs"`
	}
	checkFinding struct {
		Cause   fermata.Cause `json:"cause"`
		Node    string        `json:"node,omitempty"`
		Call    string        `json:"call,omitempty"`
		Problem string        `json:"problem"`
		Advice  string        `json:"advice,omitempty"`
		Changes []checkChange `json:"changes,omitempty"`
	}
	checkChange struct {
		Path   []string        `json:"path"`
		Before json.RawMessage `json:"before,omitempty"`
		After  json.RawMessage `json:"after,omitempty"`
	}
)

func checkedJSON(c fermata.Checked) checkedThread {
	return checkedThread{c.Thread, c.Graph, len(c.Findings) > 0, findingsJSON(c.Findings), findingsJSON(c.Unchecked), c.LacksInputs}
}

func findingsJSON(findings []fermata.Finding) []checkFinding {
	all := make([]checkFinding, len(findings))
	for i, f := range findings {
		all[i] = checkFinding{Cause: f.Cause, Node: f.Path.String(), Call: f.Call, Problem: f.Problem, Advice: f.Advice}
		for _, change := range f.Changes {
			all[i].Changes = append(all[i].Changes, checkChange(change))
		}
	}
	return all
}
