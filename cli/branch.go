package cli

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote"
)

func (p program) replay() *cobra.Command {
	return p.branch(&cobra.Command{
		Use:               "replay THREAD CHECKPOINT",
		Short:             "Run again from a checkpoint, on a new branch",
		Long:              "Start a new branch from a checkpoint. All the work after it runs again, and asks again,\nunless --reuse lets it keep what has not changed.",
		Args:              takes(2, 2),
		ValidArgsFunction: p.completeCheckpoints,
	})
}

func (p program) fork() *cobra.Command {
	return p.branch(&cobra.Command{
		Use:               "fork THREAD CHECKPOINT EDIT...",
		Short:             "Change the state at a checkpoint, and run from there on a new branch",
		Long:              "Replay from a checkpoint with a change to its state. EDIT is any of:\n" + writesHelp,
		Example:           p.examples("fork rollout-42 7 version=2.31"),
		Args:              takes(3, -1),
		ValidArgsFunction: p.completeCheckpoints,
	})
}

// branch makes a command that runs from a checkpoint, or only says what that would do.
func (p program) branch(cmd *cobra.Command) *cobra.Command {
	var (
		reuse   choice
		preview bool
	)
	addChoice(cmd, &reuse, "reuse", "take from the old branch, where a call has not changed", string(fermata.ReuseResults), string(fermata.ReuseAnswers))
	cmd.Flags().BoolVar(&preview, "preview", false, "only say what would be reused, and what would run")
	return p.verb(cmd, steers, func(ctx context.Context, s *session, args []string) (remote.RunRequest, error) {
		at, err := checkpointArg(args[1])
		if err != nil {
			return remote.RunRequest{}, err
		}
		request, _, err := s.existing(ctx, args[0], at, args[2:])
		request.Reuse = fermata.Reuse(reuse.String())
		if err != nil || !preview {
			return request, err
		}
		if err := s.preview(ctx, request); err != nil {
			return request, err
		}
		return request, exitOK // there is nothing to run
	})
}

func (s *session) preview(ctx context.Context, request remote.RunRequest) error {
	checkpoint, _ := strconv.ParseInt(request.From, 10, 64) // checkpointArg has checked it
	asked := wire.PreviewRequest{Checkpoint: checkpoint, Values: wire.Object(request.Edit), Reuse: string(request.Reuse)}
	data, err := s.send(ctx, http.MethodPost, threadRoute(request.Thread, "/preview"), nil, wire.Raw(asked))
	if err != nil {
		return err
	}
	var preview wire.Preview
	if err := json.Unmarshal(data, &preview); err != nil {
		return err
	}
	if s.json {
		return s.printJSON(preview)
	}
	rows := [][]string{{"WOULD", "NODE", "CALL"}}
	add := func(would string, calls []wire.PlannedCall) {
		for _, call := range calls {
			rows = append(rows, []string{would, term.Line(nodesOf(call.Path)), term.Line(strings.TrimSpace(call.Kind + " " + call.Name))})
		}
	}
	add("reuse", preview.Reused)
	add("run", preview.Runs)
	add("maybe run", preview.MayRun)
	s.out.Table(rows)
	s.log.Printf("Nothing was changed.\n")
	return nil
}
