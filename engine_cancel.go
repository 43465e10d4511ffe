package fermata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/plan"
	"github.com/fermata/fermata/store"
)

// This file undoes a thread that has been cancelled, and starts the child threads to which
// a cancellation is passed on.
//
// The cancellation's record closes every wait, and marks as unwinding the root frame and
// each subgraph that has something to undo. The step of such a frame enters only the tasks
// that lead to those subgraphs, since only a node knows which graph it calls. There, calls
// with a record return it and all others return ErrCancelled. Once that is done the step
// gives way to the graph's own undo nodes, so the innermost graph goes first.

var errUndoNotReached = misuse("the thread is cancelled, but the node did not come again to the subgraph that must be undone; " +
	"make its calls in the same order on every entry")

// takeCancellations records those in the mailbox, and reports whether one has begun an
// undo. No task is running.
func (r *run) takeCancellations(ctx context.Context) (began bool, err error) {
	m := r.log.Machine
	for l := r.mail.cancellation(); l != nil; l = r.mail.cancellation() {
		if err := r.cancelChildren(ctx, *l); err != nil {
			return false, err
		}
		record := r.asideRecord(*l)
		if m.Root.Unfinished() && m.Cancellation == nil {
			began = true
			if _, err := r.recordMail(nil, everyAnswer); err != nil {
				return false, err
			}
			record.Kind, record.Unwind = journal.KindCancel, r.framesToUndo(&m.Root)
		}
		if err := r.log.Write(nil, record); err != nil {
			return false, err
		}
	}
	return began, nil
}

// framesToUndo locates the unfinished subgraphs beneath f that have undo nodes, or lead to one that has.
func (r *run) framesToUndo(f *journal.Frame) (locators []string) {
	for i := range f.Tasks {
		for _, inner := range f.Tasks[i].Frames() {
			if !inner.Unfinished() || inner.Caller().Abandoned() {
				continue
			}
			beneath := r.framesToUndo(inner)
			if p := r.thread.program.find(inner); inner.Undo || len(beneath) > 0 || p != nil && p.undoes() {
				locators = append(append(locators, beneath...), inner.Caller().Locator())
			}
		}
	}
	return locators
}

func (p *program) undoes() bool { return len(p.onCancel) > 0 || p.isRemote() }

// beginUndo gives up the step, and has the graph's undo nodes run next.
func (e editor) beginUndo() error {
	change, err := e.salvage()
	if err != nil {
		return err
	}
	tasks := convert(e.program.onCancel, func(name string) plan.Task { return plan.Task{Node: name} })
	return e.redirect(journal.Record{Source: journal.SourceCancel}, change, fixed(plan.Position{Tasks: tasks}))
}

// cancelled reports a call that must not go ahead, because its task is entered only to
// reach a subgraph that has to be undone.
func (c callSite) cancelled(call *journal.Action) (cancelled bool) {
	if g := c.graph(); g.frame.Unwinding {
		g.log.Look(func(*journal.Waits) { cancelled = call.Outcome != journal.Done && !call.MustUnwind() })
	}
	return cancelled
}

// What follows starts child threads, and carries ends and cancellations between them and
// their parents.

// metadataDetached is the metadata key under which a child holds its [SpawnOptions.Detached].
const metadataDetached = "fermata:detached"

const inheritedMetadata = "fermata:"

func spawn(ctx context.Context, p *program, input edit, options SpawnOptions) (string, error) {
	a := attemptOf(ctx)
	switch {
	case a == nil || p == nil:
		return "", misuse("Spawn needs the context of a running node, and a graph")
	case a.task.graph.mail.box == nil && !a.task.graph.rehearsal.isDry():
		return "", ErrNoMailbox
	}
	parent := a.task.graph.run
	return Do(ctx, "spawn "+cmp.Or(options.Name, p.name), func(ctx context.Context, key string) (string, error) {
		// Clients of LangGraph's API expect an ID in the form of a UUID.
		id := strings.Join([]string{key[:8], key[8:12], key[12:16], key[16:20], key[20:]}, "-")
		for {
			// The child's lease is lost only to a store that was away, which is no failure of the node.
			err := parent.createChild(ctx, threadRef{parent.thread.store, id, p}, input, options)
			if !errors.Is(err, ErrLeaseLost) || ctx.Err() != nil {
				return id, parent.stopIfUnavailable(err)
			}
		}
	})
}

// createChild writes the child's input, and in the same commit the letter that makes it due.
func (r *run) createChild(ctx context.Context, child threadRef, input edit, options SpawnOptions) error {
	// An attempt that a crash cut short may have made it, and it may be running by now.
	if thread, err := child.describe(ctx); thread.Head > 0 || err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	metadata := r.childLabels(options.Detached)
	for _, labels := range []store.Metadata{r.control.ChildMetadata, r.options.Metadata, r.lease.Info.Metadata} {
		for key, value := range labels {
			if strings.HasPrefix(key, inheritedMetadata) && metadata[key] == nil {
				metadata[key] = value
			}
		}
	}
	run := runVerb(input)
	create := verb{name: run.name, creates: true, begin: func(ctx context.Context, o opening) error {
		if o.lease.Info.Head > 0 {
			return errNothingToDo
		}
		o.header.Senders = r.senders()
		if topic := options.Topic.Name(); topic != "" {
			o.header.Parent = &journal.Parent{Thread: r.thread.id, Topic: topic}
		}
		return cmp.Or(run.begin(ctx, o), o.log.Put(letter{Kind: journal.MailStart, Sent: o.now()}))
	}}
	_, err := perform[Values](ctx, request{thread: child, options: Options{
		By: r.log.Machine.Requester, Clock: r.options.Clock, LeaseTTL: r.options.LeaseTTL, Metadata: metadata, Wait: true,
	}}, create)
	return err
}

func (r *run) childLabels(detached bool) store.Metadata {
	return store.Metadata{MetadataParent: codec.AppendString(nil, r.thread.id), metadataDetached: strconv.AppendBool(nil, detached)}
}

// reportToParent signals the end of a spawned thread. It comes before the last commit, so
// that a crash leaves a run to recover, which reports again under the same key.
func (r *run) reportToParent(ctx context.Context) error {
	m := r.log.Machine
	end := ChildEnd{Thread: r.thread.id, Status: m.Status(&m.Root), Error: m.Failure}
	if end.Status != StatusDone && end.Status != StatusFailed && end.Status != StatusCancelled {
		return nil
	}
	if err := r.log.Flush(); err != nil { // the parent may read the state at once
		return err
	}
	parent := threadRef{store: r.thread.store, id: m.Parent.Thread}
	err := journal.Persist(ctx, func(ctx context.Context) error {
		_, err := parent.describe(ctx)
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return nil // the parent has been deleted, and a signal would create it again
	}
	if err == nil {
		key := strings.Join([]string{r.thread.id, m.Nonce, string(end.Status)}, " ")
		err = sender{parent, &Options{Clock: r.options.Clock}}.signal(ctx, m.Parent.Topic, end, nil, SendOptions{Key: key})
	}
	if err != nil {
		return fmt.Errorf("telling the parent of the thread's end: %w", notRefused{err})
	}
	return nil
}

// cancelChildren passes a cancellation on, before it is taken, so that a crash repeats it.
func (r *run) cancelChildren(ctx context.Context, cancellation letter) error {
	passed := letter{Kind: store.MailCancel, Sent: cancellation.Sent, Content: cancellation.Content}
	passed.Key = journal.Hash(fmt.Sprint("parent\x00\x00\x00", cancellation.Seq))
	for child, err := range Threads(ctx, r.thread.store, store.Filter{Metadata: r.childLabels(false)}) {
		if err == nil && child.Status != StatusDone && child.Status != StatusCancelled {
			err = journal.Post(ctx, r.mail.box, child.ID, passed)
		}
		if err != nil {
			return fmt.Errorf("cancelling the thread's children: %w", err)
		}
	}
	return nil
}

// storeOf returns the store of the running node's thread, and the options for a handle in it.
func storeOf(ctx context.Context) (store.Store, Options) {
	a := attemptOf(ctx)
	if a == nil {
		return nil, Options{}
	}
	g := a.task.graph
	return g.thread.store, Options{Clock: g.options.Clock}
}

// declaredGraphs appends each graph that p or one below it declares, but for those seen.
func (p *program) declaredGraphs(found []AnyGraph, seen map[*program]bool) []AnyGraph {
	for _, n := range p.order {
		for _, graph := range n.declared {
			if child, _ := graph.compiled(); !seen[child] {
				seen[child] = true
				found = child.declaredGraphs(append(found, graph), seen)
			}
		}
		if n.shared {
			found = n.calls[0].declaredGraphs(found, seen)
		}
	}
	return found
}
