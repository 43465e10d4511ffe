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
	"github.com/fermata/fermata/store"
)

// metadataDetached is the metadata key under which a child holds its [SpawnOptions.Detached].
const metadataDetached = "fermata:detached"

// This file starts child threads, and carries ends and cancellations between them and
// their parents.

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
		return id, parent.createChild(ctx, threadRef{parent.thread.store, id, p}, input, options)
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
		return nil // a signal would bring it back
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
