package native

import (
	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/wire"
)

func convert[From, To any](items []From, one func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = one(item)
	}
	return converted
}

func pathOf(path fermata.Path) []wire.Hop {
	return convert(path, func(hop fermata.Hop) wire.Hop { return wire.Hop(hop) })
}

// WritesOf converts an update.
func WritesOf(writes []fermata.Write) []wire.Write {
	return convert(writes, func(write fermata.Write) wire.Write {
		return wire.Write{Field: write.Field, Op: string(write.Op), Key: write.Key, Value: write.Value}
	})
}

// QuestionOf converts an interrupt.
func QuestionOf(i fermata.Interrupt) wire.Question {
	return wire.Question{
		ID: i.ID, Path: pathOf(i.Path), Question: i.Question, Schema: i.Schema,
		Deadline: i.Deadline, Default: i.Default, Rejected: i.Rejected, Name: i.Name, Audience: i.Audience, Excluded: i.Excluded,
	}
}

// MomentOf converts a checkpoint, and leaves out its state.
func MomentOf(c fermata.Checkpoint) wire.Moment {
	return wire.Moment{
		ID: int64(c.ID), Parent: int64(c.Parent), Branch: c.Branch, Source: string(c.Source), RunID: c.RunID, By: c.By, Time: c.Time,
		Graph: c.Graph, Version: c.Version, Path: pathOf(c.Path), Enclosing: int64(c.Enclosing), Step: c.Step, Next: c.Next,
	}
}

// SnapshotOf converts a snapshot, with those of its subgraphs.
func SnapshotOf(s fermata.Snapshot[fermata.Values]) wire.Snapshot {
	return wire.Snapshot{
		Values: wire.Object(s.State), Stored: storedOf(s), Status: string(s.Status), Questions: convert(s.Interrupts, QuestionOf),
		Next: s.Next, Tasks: convert(s.Tasks, taskOf), Error: s.Error, RunID: s.RunID, Checkpoint: MomentOf(s.Checkpoint),
		Waits: convert(s.Waits, waitOf), Signals: convert(s.Signals[:min(len(s.Signals), maxSignals)], signalOf),
		Unread: len(s.Signals), Cancellation: cancellationOf(s.Cancellation),
	}
}

// maxSignals keeps a snapshot small beside a full mailbox.
const maxSignals = 100

func waitOf(w fermata.Wait) wire.Wait {
	return wire.Wait{Path: pathOf(w.Path), Topics: w.Topics, Until: w.Until, Error: w.Error}
}

func signalOf(s fermata.Signal) wire.UnreadSignal {
	return wire.UnreadSignal{Topic: s.Topic, Value: s.Value, By: s.By, Time: s.At, Rejected: s.Rejected}
}

func cancellationOf(c *fermata.Cancellation) *wire.Cancellation {
	if c == nil {
		return nil
	}
	return &wire.Cancellation{Reason: c.Reason, By: c.By, Time: c.At}
}

func storedOf(s fermata.Snapshot[fermata.Values]) wire.Object {
	var stored wire.Object
	var before fermata.Values
	for _, task := range s.Tasks {
		for _, write := range task.Writes {
			if stored == nil {
				stored, before = wire.Object{}, s.Checkpoint.Values()
			}
			if value, written := before[write.Field]; written {
				stored[write.Field] = value
			}
		}
	}
	return stored
}

func taskOf(t fermata.Task) wire.SnapshotTask {
	return wire.SnapshotTask{
		ID: t.ID, Node: t.Node, Item: t.Item, Outcome: string(t.Outcome), Error: t.Error,
		Writes: WritesOf(t.Writes), Subgraphs: convert(t.Subgraphs, SnapshotOf),
	}
}

// ActionOf converts an action.
func ActionOf(a fermata.Action) wire.Action {
	return wire.Action{
		ID: journal.Hash(a.Address), RunID: a.RunID, By: a.By, Kind: string(a.Kind), Name: a.Name, Path: pathOf(a.Path), Step: a.Step,
		Address: a.Address, Parent: a.Parent, Key: a.Key, Attempt: a.Attempt, Outcome: string(a.Outcome), Error: a.Error,
		Start: a.Start, End: a.End, Item: a.Item, HasInput: a.Input != nil, Value: a.Value, Writes: WritesOf(a.Writes), Notes: a.Notes, Usage: usageOf(a),
	}
}

// PreviewOf converts the preview of a branch.
func PreviewOf(p fermata.Preview) wire.Preview {
	planned := func(call fermata.PlannedCall) wire.PlannedCall {
		return wire.PlannedCall{Path: pathOf(call.Path), Kind: string(call.Kind), Name: call.Name}
	}
	return wire.Preview{Reused: convert(p.Reused, planned), Runs: convert(p.Runs, planned), MayRun: convert(p.MayRun, planned)}
}

// TopologyOf converts the shape of a graph.
func TopologyOf(t fermata.Topology) wire.Topology {
	return wire.Topology{
		Name: t.Name, Version: t.Version,
		Fields: convert(t.Fields, fieldOf), Topics: convert(t.Topics, topicOf), OnCancel: t.OnCancel,
		Nodes: convert(t.Nodes, func(n fermata.Node) wire.TopologyNode {
			return wire.TopologyNode{Name: n.Name, Worker: n.Worker, Deferred: n.Deferred, Subgraphs: convert(n.Subgraphs, TopologyOf)}
		}),
		Edges: convert(t.Edges, func(e fermata.Edge) wire.TopologyEdge {
			return wire.TopologyEdge{From: e.From, To: e.To, Kind: string(e.Kind)}
		}),
	}
}

func topicOf(t fermata.TopicInfo) wire.TopologyTopic {
	return wire.TopologyTopic{Name: t.Name, Schema: t.Schema}
}

func fieldOf(f fermata.Field) wire.TopologyField {
	return wire.TopologyField{Name: f.Name, Kind: string(f.Kind), Schema: f.Schema}
}
