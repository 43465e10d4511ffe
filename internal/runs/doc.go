// Package runs sees every accepted run through to its end, whichever processes
// die. Package runner is its public face, and the server is built on it too.
//
// One table says what is owed, in which order and when. A run moves through it so:
//
//	Held, Delayed ─▶ Waiting ─▶ Queued ─▶ Ready ─▶ Running ─▶ Succeeded, Failed, Cancelled
//	                              ▲                   │
//	                              └─ Retrying, Unfit ◀┘
//
// Every move is a [change] to the unfinished runs of one thread, and the changes of
// one moment share a transaction (commit.go). A run that becomes Ready gets a job in
// that transaction. On PostgreSQL River hands the jobs out, and elsewhere a small
// dispatcher in the process does. A job only says "try to claim this run", so one that
// is repeated does no harm.
//
// Workers have no heartbeat: the thread's lease is the only sign of life. One poll
// (poll.go) finds what has come due, what a limit now admits, and what was handed
// out and has shown no life.
//
// Read run.go for the record, lane.go for the order of a thread's runs, and work.go
// for one attempt.
package runs
