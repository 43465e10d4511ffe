package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/genai"
)

func (p program) history() *cobra.Command {
	var branches, subgraphs bool
	cmd := &cobra.Command{
		Use:               "history THREAD",
		Short:             "List a thread's checkpoints, newest first",
		Args:              takes(1, 1),
		ValidArgsFunction: p.completeThreads(1),
	}
	cmd.Flags().BoolVarP(&branches, "branches", "b", false, "include the branches that replay and fork left behind")
	cmd.Flags().BoolVarP(&subgraphs, "subgraphs", "s", false, "include the checkpoints inside subgraphs")
	addLimit(cmd)
	return p.connected(cmd, reads, func(ctx context.Context, s *session, args []string) error {
		query := url.Values{"all_branches": {strconv.FormatBool(branches)}, "subgraphs": {strconv.FormatBool(subgraphs)}}
		_, err := listing[wire.Moment]{
			header: []string{"CHECKPOINT", "PARENT", "BRANCH", "STEP", "SOURCE", "TIME", "BY", "NEXT"},
			row: func(m wire.Moment) []string {
				return []string{fmt.Sprint(m.ID), unlessZero(m.Parent), fmt.Sprint(m.Branch), fmt.Sprint(m.Step), m.Source, relative(m.Time), m.By, nextOf(m)}
			},
			none: "No checkpoints yet.",
		}.show(s, s.checkpoints(ctx, args[0], query))
		return err
	})
}

func nextOf(m wire.Moment) string {
	next := cmp.Or(strings.Join(m.Next, ", "), "(end)")
	if len(m.Path) > 0 {
		return next + " in " + nodesOf(m.Path)
	}
	return next
}

func (p program) trace() *cobra.Command {
	var (
		run     string
		outcome choice
	)
	cmd := &cobra.Command{
		Use:               "trace THREAD",
		Short:             "List every attempt at a task or a call, with its time, tokens and error",
		Args:              takes(1, 1),
		ValidArgsFunction: p.completeThreads(1),
	}
	cmd.Flags().StringVar(&run, "run", "", "only the run whose `ID` starts with this")
	addChoice(cmd, &outcome, "outcome", "only attempts that ended as", string(fermata.OutcomeDone), string(fermata.OutcomePaused),
		string(fermata.OutcomeHeld), string(fermata.OutcomeFailed), string(fermata.OutcomeCancelled), string(fermata.OutcomeCached),
		string(fermata.OutcomeReused), string(fermata.OutcomeExpired))
	return p.connected(cmd, reads, func(ctx context.Context, s *session, args []string) error {
		var actions []wire.Action
		query := url.Values{"outcome": outcome.chosen}
		for action, err := range pages(ctx, s.api, threadRoute(args[0], "/trace"), query, func(page wire.TracePage) ([]wire.Action, bool) {
			return page.Actions, advance(query, len(page.Actions), page.Total)
		}) {
			if wanted := err == nil && strings.HasPrefix(action.RunID, run); wanted && s.json {
				err = s.printJSON(action)
			} else if wanted {
				actions = append(actions, action)
			}
			if err != nil {
				return err
			}
		}
		if !s.json {
			s.showTrace(actions)
		}
		return nil
	})
}

func (s *session) showTrace(actions []wire.Action) {
	if len(actions) == 0 {
		s.log.Printf("No attempts.\n")
		return
	}
	rows := [][]string{{"RUN", "STEP", "ACTION", "TRY", "OUTCOME", "TOOK", "TOKENS", "BY", "DETAIL"}}
	var total wire.Usage
	var add func(attempts []*attempt, depth int)
	add = func(attempts []*attempt, depth int) {
		slices.Reverse(attempts)
		slices.SortStableFunc(attempts, func(a, b *attempt) int { return a.Start.Compare(b.Start) })
		for _, a := range attempts {
			rows = append(rows, []string{
				short(a.RunID), strconv.Itoa(a.Step), strings.Repeat("  ", depth) + label(a.Action), unlessZero(a.Attempt), a.Outcome,
				took(a.End.Sub(a.Start)), unlessZero(a.Usage.Input + a.Usage.Output), a.By, brief(detail(a.Action)),
			})
			total.Input, total.Output, total.Cost = total.Input+a.Usage.Input, total.Output+a.Usage.Output, total.Cost+a.Usage.Cost
			add(a.inside, depth+1)
		}
	}
	add(nest(actions), 0)
	if s.out.Table(rows); total != (wire.Usage{}) {
		s.out.Printf("\nTokens: %d in, %d out.", total.Input, total.Output)
		if total.Cost > 0 {
			s.out.Printf(" Cost: %.6g.", total.Cost)
		}
		s.out.Printf("\n")
	}
}

type attempt struct {
	wire.Action
	inside []*attempt
}

// nest puts each action under the one that it ran in. They come in the order in
// which they ended, so that is the next with its parent's address in its run.
// Each list comes back last first.
func nest(actions []wire.Action) (top []*attempt) {
	type place struct{ run, address string }
	later := map[place]*attempt{}
	for _, action := range slices.Backward(actions) {
		a := &attempt{Action: action}
		if parent := later[place{a.RunID, a.Parent}]; parent != nil {
			parent.inside = append(parent.inside, a)
		} else {
			top = append(top, a)
		}
		later[place{a.RunID, a.Address}] = a
	}
	return top
}

func label(a wire.Action) string {
	if a.Kind == string(fermata.KindTask) {
		return a.Name
	}
	return strings.TrimSpace(a.Kind + " " + a.Name)
}

func detail(a wire.Action) string {
	if a.Error != "" {
		return a.Error
	}
	if a.Value != nil {
		return string(a.Value)
	}
	if subject := cmp.Or(a.Notes.Text(genai.ToolName), a.Notes.Text(genai.ResponseModel)); subject != "" {
		return subject
	}
	var fields []string
	for _, write := range a.Writes {
		fields = append(fields, write.Field)
	}
	if slices.Sort(fields); fields == nil {
		return ""
	}
	return "wrote " + strings.Join(slices.Compact(fields), ", ")
}
