// Package fermata runs stateful graphs of Go functions that can stop for a
// person, a crash or a deploy, and carry on later in another process. Finished
// work never runs again, and an accepted answer is never lost.
//
// # Graphs
//
// A [Builder] makes a [Graph] out of nodes and the wiring between them. Nodes
// share a state, which is a struct. A run goes in steps: all the tasks of a step
// run side by side, each on a private draft, and then their writes are merged by
// the types of the fields ([List], [Keyed], [Map], [Sum], [Reduced]).
// [Workflow] makes a graph out of a single function.
//
// # Threads
//
// A [Thread] is a graph's state and history under one ID in a [store.Store].
// [Thread.Run] gives it input, [Thread.Resume] answers its questions,
// [Thread.Continue] carries on after a failure, and [Thread.Replay] and
// [Thread.Fork] go back in time. [Thread.Stream] has the same verbs as sequences
// of events. [Graph.Invoke] runs a graph with no store.
//
// # Inside a node
//
// [Ask] pauses for an answer, [Sleep] for the time, a [Topic] for a signal, and
// [First] for whichever comes first. [Do] and [Go] run a function once and record its
// result. [Call] and [CallShared] run another graph. [Goto] chooses what runs
// next, and [Emit] streams a value.
//
// A node that paused or failed starts again from its top. Each of those calls has
// an address that no crash changes, and one that has a record under its address
// returns that record. Everything else in the node runs again.
//
// # From outside
//
// [Thread.Accept], [Topic.Send] and [Thread.Cancel] put mail in a thread's mailbox, at
// any time and from any process. A running verb delivers it at once. Otherwise the
// thread is due, and [Thread.Wake] delivers it; package runner calls that for you.
//
// # Changing a graph
//
// [Check] says whether new code can carry stored threads on, [Thread.Playback] runs it
// against a whole recorded thread, and [Options.Reuse] reruns only what has changed.
package fermata
