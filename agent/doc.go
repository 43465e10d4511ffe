// Package agent builds agents that call tools, and teams of them, as ordinary
// graphs. Every model call and every tool call is a task of its own: calls run
// side by side, each can pause, and one that has finished never runs again.
//
// [New] is one agent, and [NewWith] is one over a state type of your own. [Gate]
// makes a tool wait for a person's approval. [Supervisor], [Router],
// [ParallelRouter] and [Swarm] make teams, and since a team is a graph like any
// agent's, it can be a [Member] of another. [Steering] reaches an agent at work.
//
// To read the source, start with loop.go, which wires an agent's two nodes:
// think.go asks the model, and act.go runs one tool call.
package agent
