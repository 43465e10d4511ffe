package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/typed"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote"
)

const writesHelp = `
  FIELD=TEXT    read as the field's type: text as it is, yes or no, a number
  FIELD:=JSON   exactly this JSON
  '{"FIELD":…}' several fields as JSON
  other words   a message from the user, if the state has a conversation

A list is added to, not replaced: for that, write FIELD:='{"$set":[…]}'.`

func (p program) run() *cobra.Command {
	var (
		thread, file string
		labels       []string
		abandon      bool
	)
	cmd := &cobra.Command{
		Use:               "run GRAPH [INPUT...]",
		Short:             "Give a graph input, on a new thread or an old one",
		Long:              "Give a graph input, and show its run until that ends or pauses. INPUT is any of:\n" + writesHelp,
		Example:           p.examples(`run chat "What is a fermata?"`, "run rollout --thread rollout-42 version=2.30 urgent=yes"),
		Args:              takes(1, -1),
		ValidArgsFunction: p.completeGraphs,
	}
	cmd.Flags().StringVarP(&thread, "thread", "t", "", "the thread's `ID` (default: a new one)")
	cmd.Flags().StringVarP(&file, "file", "f", "", "read a JSON object of input from this `file`, or - for the standard input")
	cmd.Flags().StringArrayVar(&labels, "metadata", nil, "label the thread, as `KEY=TEXT` or KEY:=JSON")
	cmd.Flags().BoolVar(&abandon, "abandon", false, "give up the thread's unfinished work, and its open questions")
	_ = cmd.RegisterFlagCompletionFunc("thread", p.completeThreads(-1)) // it was just added
	return p.verb(cmd, access{graphs: true, creates: true}, func(ctx context.Context, s *session, args []string) (remote.RunRequest, error) {
		if !cmd.Flag("thread").Changed {
			thread = strings.ToLower(rand.Text()[:10])
		}
		request := remote.RunRequest{Thread: thread, Assistant: args[0]}
		graph, err := s.findGraph(ctx, args[0], func(g wire.ServedGraph) bool { return g.GraphID == args[0] })
		if err != nil {
			return request, err
		}
		if request.Input, err = s.readInput(ctx, graph.Topology.Fields, file, args[1:]); err != nil {
			return request, err
		}
		metadata, err := typed.Labels(labels)
		if err != nil {
			return request, usageError{err}
		}
		if err := s.checkFinished(ctx, thread, abandon); err != nil {
			return request, err
		}
		return request, s.label(ctx, thread, metadata)
	})
}

func (s *session) readInput(ctx context.Context, fields []wire.TopologyField, file string, words []string) (fermata.Values, error) {
	if file != "" {
		object, err := readFile(ctx, s, file, func(r io.Reader) (string, error) {
			text, err := typed.Read(r)
			if err == nil && !strings.HasPrefix(strings.TrimSpace(text), "{") {
				err = errors.New("it does not hold a JSON object")
			}
			return text, err
		})
		if err != nil {
			return nil, err
		}
		words = append([]string{object}, words...)
	}
	values, err := typed.Input(fields, words)
	if err != nil {
		return nil, usageError{err}
	}
	return values, nil
}

// checkFinished keeps new input from dropping a question, which a server would let it do.
func (s *session) checkFinished(ctx context.Context, thread string, abandon bool) error {
	entry, err := s.idle(ctx, thread)
	if errors.Is(err, fermata.ErrNotFound) {
		return nil
	}
	if err != nil || abandon || entry.Status == statusDone {
		return err
	}
	next := "continue"
	if entry.Questions > 0 {
		next = "resume"
	}
	return exitRefused.errorf("thread %q is %s; add --abandon to give up its work, or finish it first:\n%s", thread, entry.Status, s.command(next, thread))
}

func (s *session) label(ctx context.Context, thread string, labels wire.Object) error {
	if len(labels) == 0 {
		return nil
	}
	metadata := map[string]any{}
	for key, value := range labels {
		metadata[key] = value
	}
	_, err := s.client.CreateThread(ctx, remote.ThreadOptions{ID: thread, Metadata: metadata})
	if errors.Is(err, fermata.ErrExists) {
		return s.client.SetMetadata(ctx, thread, metadata)
	}
	return err
}

// idle returns a thread that nothing is running on.
func (s *session) idle(ctx context.Context, thread string) (wire.ThreadEntry, error) {
	entry, err := s.entry(ctx, thread)
	if err == nil && entry.Status == statusRunning {
		err = exitRefused.errorf("thread %q is running; wait for it:\n%s", thread, s.command("watch", thread))
	}
	return entry, err
}

// existing begins the request for a run on a thread that has run before, and reads
// words as an edit to its state at a checkpoint, or as it stands if that is empty.
func (s *session) existing(ctx context.Context, thread, at string, words []string) (request remote.RunRequest, _ wire.Snapshot, _ error) {
	entry, err := s.idle(ctx, thread)
	if err != nil {
		return request, wire.Snapshot{}, err
	}
	if entry.Head == 0 {
		return request, wire.Snapshot{}, exitRefused.errorf("thread %q has never run; give it input with run", thread)
	}
	named := func(g wire.ServedGraph) bool { return g.Topology.Name == entry.Graph }
	labelled := func(g wire.ServedGraph) bool { return named(g) && g.GraphID == entry.Metadata.Text("graph_id") }
	graph, err := s.findGraph(ctx, entry.Graph, labelled, named)
	if err != nil {
		return request, wire.Snapshot{}, err
	}
	snapshot, err := s.snapshot(ctx, thread, at)
	if err != nil {
		return request, snapshot, err
	}
	request = remote.RunRequest{Thread: thread, Assistant: graph.GraphID, From: at}
	// Its assistant has the settings that the thread has been running with.
	if id := entry.Metadata.Text("assistant_id"); id != "" && labelled(graph) {
		if _, err := s.client.Assistant(ctx, id); err == nil {
			request.Assistant = id
		}
	}
	request.Edit, err = s.readInput(ctx, fieldsOf(graph.Topology, snapshot.Checkpoint.Graph), "", words)
	return request, snapshot, err
}

// fieldsOf returns the fields of the graph with a name, at any depth, or none if it is not declared.
func fieldsOf(t wire.Topology, graph string) []wire.TopologyField {
	if t.Name == graph {
		return t.Fields
	}
	for _, node := range t.Nodes {
		for _, inner := range node.Subgraphs {
			if fields := fieldsOf(inner, graph); fields != nil {
				return fields
			}
		}
	}
	return nil
}

func (p program) carryOn() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "continue THREAD",
		Short:             "Carry on after a failure, a crash, a cancellation or a breakpoint",
		Args:              takes(1, 1),
		ValidArgsFunction: p.completeThreads(1),
	}
	edits := addEdits(cmd)
	return p.verb(cmd, steers, func(ctx context.Context, s *session, args []string) (remote.RunRequest, error) {
		request, _, err := s.existing(ctx, args[0], "", *edits)
		return request, err
	})
}

func addEdits(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("set", nil, "first write to the state, as `FIELD=TEXT` or FIELD:=JSON")
}
