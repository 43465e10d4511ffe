package cli

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote"
)

// pollEvery is how often a thread is looked at while there is no run to follow.
const pollEvery = 300 * time.Millisecond

func (p program) watch() *cobra.Command {
	var forever bool
	cmd := &cobra.Command{
		Use:   "watch THREAD",
		Short: "Show a thread's run as it goes",
		Long: `Show a thread's run until it ends or pauses. Interrupting leaves the run going.

A server's runs show their events. Any other run shows its checkpoints as they reach the store.`,
		Args:              takes(1, 1),
		ValidArgsFunction: p.completeThreads(1),
	}
	cmd.Flags().BoolVarP(&forever, "follow", "f", false, "go on to later runs, until interrupted")
	return p.connected(cmd, reads, func(ctx context.Context, s *session, args []string) error {
		w := watcher{session: s, thread: args[0], last: remote.Run{Thread: args[0]}, progress: newProgress(s.log)}
		return w.watch(ctx, forever)
	})
}

type watcher struct {
	*session
	thread   string
	progress *progress
	// known holds the runs that need no following, and is nil before the first look.
	known map[string]bool
	// head is how far into the journal has been shown.
	head int64
	// last is the run that was last followed, and failure its error until that is reported.
	last    remote.Run
	failure error
}

func (w *watcher) watch(ctx context.Context, forever bool) error {
	for concluded := int64(-1); ; {
		entry, err := w.catchUp(ctx)
		if err != nil {
			return err
		}
		if entry.Status != statusRunning && (entry.Head != concluded || w.failure != nil) {
			w.progress.end()
			w.progress, concluded = newProgress(w.log), entry.Head
			switch err := w.conclude(ctx, w.last, w.failure); {
			case !forever || err != nil && w.failure == nil && !is[exitCode](err):
				return err
			case err != nil:
				report(ctx, w.cmd, err)
			}
			w.failure = nil
		}
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// catchUp shows what has happened since the last look.
func (w *watcher) catchUp(ctx context.Context) (entry wire.ThreadEntry, err error) {
	if entry, err = w.entry(ctx, w.thread); err != nil {
		return entry, err
	}
	first := w.known == nil
	if first {
		w.known, w.head = map[string]bool{}, entry.Head
	}
	runs, err := w.runsOf(ctx, w.thread, func(run remote.Run) bool {
		fresh := !w.known[run.ID]
		w.known[run.ID] = true
		return fresh && (!first || unended(run))
	})
	if err != nil {
		return entry, err
	}
	if len(runs) == 0 {
		return entry, w.showCheckpoints(ctx, entry.Head)
	}
	for _, run := range slices.Backward(runs) {
		if w.last, w.failure = run, w.follow(ctx, run, w.show); w.failure != nil && !is[*remote.Error](w.failure) {
			return entry, w.failure
		}
	}
	entry, err = w.entry(ctx, w.thread)
	w.head = entry.Head
	return entry, err
}

func (w *watcher) show(event remote.Event) error {
	if w.json {
		return w.printJSON(event)
	}
	return w.progress.show(event)
}

func (w *watcher) showCheckpoints(ctx context.Context, head int64) error {
	if head == w.head {
		return nil
	}
	var fresh []wire.Moment
	for moment, err := range w.checkpoints(ctx, w.thread, url.Values{"all_branches": {"true"}, "subgraphs": {"true"}, "limit": {"50"}}) {
		if err != nil {
			return err
		} else if moment.ID <= w.head {
			break
		}
		fresh, head = append(fresh, moment), max(head, moment.ID)
	}
	w.head = head
	for _, m := range slices.Backward(fresh) {
		if !w.json {
			w.progress.line(strconv.FormatInt(m.ID, 10), "next: "+nextOf(m))
		} else if err := w.printJSON(remote.Event{RunID: m.RunID, Name: "checkpoint", Data: wire.Raw(m)}); err != nil {
			return err
		}
	}
	return nil
}
