package cli

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote"
)

// stopTime is how long a run that was cancelled gets to stop.
const stopTime = 30 * time.Second

// runFlags are those of every command that starts a run.
type runFlags struct {
	detach, quiet           bool
	breakBefore, breakAfter []string
	durability              choice
	stepLimit               uint32
}

// errNoRun is how a command says that it has done its work without a run.
var errNoRun = errors.New("no run is needed")

// verb makes a command that starts the run that prepare asks for, and sees it through.
func (p program) verb(cmd *cobra.Command, need access, prepare func(context.Context, *session, []string) (remote.RunRequest, error)) *cobra.Command {
	var f runFlags
	cmd.Flags().BoolVarP(&f.detach, "detach", "d", false, "leave the run to the server, and return at once")
	cmd.Flags().BoolVarP(&f.quiet, "quiet", "q", false, "show no progress")
	cmd.Flags().StringSliceVar(&f.breakBefore, "break-before", nil, "stop before this `node`, or * for any")
	cmd.Flags().StringSliceVar(&f.breakAfter, "break-after", nil, "stop after this `node`, or * for any")
	cmd.Flags().Uint32Var(&f.stepLimit, "step-limit", 0, "fail after so many `steps` (default: the graph's limit)")
	addChoice(cmd, &f.durability, "durability", "when records reach the store", string(fermata.Sync), string(fermata.Async), string(fermata.Exit))
	return p.connected(cmd, need, func(ctx context.Context, s *session, args []string) error {
		if f.detach && s.target.server == "" {
			return usagef("--detach needs --server, as a run in this process ends with it")
		}
		request, err := prepare(ctx, s, args)
		if errors.Is(err, errNoRun) {
			return nil
		} else if err != nil {
			return err
		}
		return s.drive(ctx, f.apply(request), f)
	})
}

func (f runFlags) apply(request remote.RunRequest) remote.RunRequest {
	request.Strategy, request.Durability = remote.StrategyReject, fermata.Durability(f.durability.String())
	request.BreakBefore, request.BreakAfter = f.breakBefore, f.breakAfter
	request.Modes, request.Subgraphs = []remote.Mode{remote.ModeTasks, remote.ModeTokens, remote.ModeCustom}, true
	if f.stepLimit > 0 {
		request.Config = map[string]any{"recursion_limit": f.stepLimit}
	}
	return request
}

func (s *session) drive(ctx context.Context, request remote.RunRequest, f runFlags) error {
	// An interrupt must not leave a run going whose ID nobody knows.
	lasting, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(stopTime):
			end()
		case <-lasting.Done():
		}
	})()
	run, err := s.client.Start(lasting, request)
	if err != nil {
		return err
	}
	if f.detach {
		return s.showDetached(run)
	}
	show := func(remote.Event) error { return nil }
	progress := newProgress(s.log)
	if !f.quiet && !s.json {
		show = progress.show
	}
	failure := s.follow(ctx, run, show)
	progress.end()
	if ctx.Err() == nil {
		return s.conclude(lasting, run, failure)
	}

	s.log.Printf("Stopping the run. What it has finished is kept.\n")
	if err := s.client.Cancel(lasting, run.Thread, run.ID, remote.CancelOptions{Wait: true}); err != nil {
		return exitError.errorf("run %s may still be going: %s", run.ID, explain(err))
	}
	if err := s.conclude(lasting, run, nil); !is[exitCode](err) {
		return err
	}
	return exitInterrupted
}

func (s *session) showDetached(run remote.Run) error {
	if s.json {
		return s.printJSON(map[string]string{"thread_id": run.Thread, "run_id": run.ID})
	}
	s.out.Printf("%s\n", term.Line(run.Thread))
	s.log.Printf("To watch it: %s\n", s.command("watch", run.Thread))
	return nil
}

// follow shows a run's events until it ends, and returns its error.
func (s *session) follow(ctx context.Context, run remote.Run, show func(remote.Event) error) error {
	for event, err := range s.client.Follow(ctx, run.Thread, run.ID, "") {
		if errors.Is(err, remote.ErrEventsExpired) {
			_, err = s.client.Join(ctx, run.Thread, run.ID)
			return err
		}
		if err == nil {
			err = show(event)
		}
		if err == nil && event.Name == wire.EventEnd && json.Unmarshal(event.Data, &run) == nil && run.Status == remote.RunCancelled {
			err = &remote.Error{Code: string(wire.CodeCancelled), Message: wire.Cancelled(run.ID).Message}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// conclude shows how a run left its thread, and returns that as an exit code.
func (s *session) conclude(ctx context.Context, run remote.Run, failure error) error {
	if failure != nil && !is[*remote.Error](failure) {
		return codeOf(failure).errorf("lost sight of the run, which may still be going: %s\nTo watch it: %s", explain(failure), s.command("watch", run.Thread))
	}
	snapshot, err := s.snapshot(ctx, run.Thread, "")
	if errors.Is(failure, remote.ErrCancelled) && err == nil && snapshot.RunID == run.ID {
		failure = nil // the thread shows how far it came
	}
	if failure != nil && (err != nil || snapshot.RunID != run.ID || snapshot.Status != statusFailed) {
		return failure // it never came to the graph, so the thread says nothing of it
	} else if err != nil {
		return err
	}
	if t := (standing{run.Thread, snapshot}); !s.json {
		s.showStanding(t, false)
		s.suggest(t)
	} else if err := s.printJSON(t); err != nil {
		return err
	}
	switch snapshot.Status {
	case statusDone:
		return nil
	case statusFailed:
		return exitRunFailed
	default:
		return exitUnfinished
	}
}

func (s *session) cancelRuns(ctx context.Context, thread string) error {
	if s.target.server == "" {
		return usagef("cancel needs --server; a run in another process is stopped by interrupting that")
	}
	runs, err := s.runsOf(ctx, thread, unended)
	if err == nil && len(runs) == 0 {
		err = exitRefused.errorf("thread %q has no run to cancel; --undo cancels the work that it is paused at", thread)
	}
	for i := 0; i < len(runs) && err == nil; i++ { // newest first, or each would start as the one before it stops
		err = s.client.Cancel(ctx, thread, runs[i].ID, remote.CancelOptions{Wait: true})
	}
	if err == nil {
		err = s.conclude(ctx, runs[0], nil)
	}
	if is[exitCode](err) {
		return nil
	}
	return err
}

func unended(run remote.Run) bool {
	return run.Status == remote.RunPending || run.Status == remote.RunRunning
}

// runsOf returns the wanted among a thread's latest runs, newest first.
func (s *session) runsOf(ctx context.Context, thread string, wanted func(remote.Run) bool) (runs []remote.Run, _ error) {
	const latest = 100 // as many as a thread may have unfinished, by default
	seen := 0
	for run, err := range s.client.Runs(ctx, thread) {
		if err != nil {
			return nil, err
		}
		if wanted(run) {
			runs = append(runs, run)
		}
		if seen++; seen == latest {
			break
		}
	}
	return runs, nil
}
