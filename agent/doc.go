// Package agent builds agents that call tools, and teams of them, as ordinary
// graphs. Every model call and every tool call is a task of its own: calls run
// side by side, each can pause, and one that has finished never runs again.
//
// [New] is one agent. [Gate] makes a tool wait for a person's approval.
// [Supervisor], [Router] and [Swarm] make teams, and since a team is a graph like
// any agent's, it can be a [Member] of another.
package agent
