package fermata

// The engine is the engine_*.go files. They export nothing, and the other files hold
// the API with its documentation and no more.
//
// # The life of a run
//
//  1. A verb takes the thread's lease, and folds its journal into a machine: a tree
//     in which a frame holds the tasks of its step, a task holds its calls, and the
//     call of a subgraph holds another frame.
//  2. The verb checks what it brings (input, answers, an edit) and writes that in one
//     commit. Until then it can be refused, and nothing has changed.
//  3. A graphRun runs the root frame step by step. Each task of a step gets an attempt,
//     which is the context of the user's function. A call in that function finds its
//     record in the machine, or does its work in an attempt of its own and records it.
//     The call of a subgraph is another graphRun.
//  4. A call that must wait opens a row in the thread's mailbox, and pauses. Mail and
//     timers are recorded as a verb begins and while it runs, and wake the tasks above
//     the wait that they settle.
//  5. The verb writes what is left, and releases the lease, in one commit.
//
// The machine changes only by applying a record, so a live run and a recovered one
// cannot differ.
//
// # The order to read in
//
//	engine_run.go        the five stages above; streams, interceptors and labels
//	engine_verb.go       what each verb checks and writes
//	engine_step.go       graphRun: the step loop
//	engine_task.go       one task: retries, the error handler, where it leads
//	engine_attempt.go    one attempt at a task or call, and how it is judged
//	engine_call.go       a call's address; Do and Go
//	engine_subgraph.go   the call of a graph
//	engine_state.go      decoding, merging and migrating state
//
// The rest of the core can be read in any order:
//
//	engine_compile.go    from a builder to a program
//	engine_edit.go       changing a thread without running a node
//	engine_read.go       reading a thread, with no lease
//	engine_goroutine.go  the guards that need to know who is calling
//
// So can the features that are built on it:
//
//	engine_wait.go       Ask, Sleep, Receive, First and Drain
//	engine_mail.go       reading and recording mail; engine_send.go posts it
//	engine_cancel.go     undoing a cancelled thread, and child threads
//	engine_remote.go     both ends of the call of a remote graph
//	engine_rehearse.go   running code against records that it did not make;
//	                     engine_dryrun.go has the checks and playbacks that do
//
// What needs no I/O is decided under internal/engine: plan picks the next tasks, and
// verdict an outcome.
//
// # Words
//
//	action   a task, or a call inside one: what a record is about
//	enter    to call an action's function, from its top; an entry is one such call
//	letter   an entry of the mailbox: an answer, a signal or a cancellation
//	arm      one way in which a wait can end; the arms of one wait are a race
//	ripe     of an arm that needs no letter: its timer has ended, or its future finished
//	woken    of an action: a wait at or beneath it has ended since it was last entered
//
// # Locks
//
// One goroutine runs a frame or an action at a time. It alone writes records about
// it, and so reads it with no lock. An action that has stopped can be woken from any
// goroutine, and is read under the log's lock. Locks are taken in this order, and none
// is held while a node runs.
//
//	run.memoryMu     a remembered state, from its being decoded until the call's first record
//	mailbox.mu       the letters, from their being read until they are recorded
//	parallelStep.mu  which of a step's tasks are at work
//	liveDelivery.mu  what can be woken, and the timer
//	attempt.mu       the attempt's callState, and for a task its chose
//	journal.Log      the machine, and the numbering of records
//	journal's writer the queue of records; it is not held during a write to the store
//
// Two more guard only the fields beside them: rehearsal.mu, what a rehearsal has found,
// and keptThread.mu, a kept machine while a reader has borrowed it.
//
// # Outcomes
//
//	Outcome     The attempt                     The next verb
//	Done        returned nil                    uses its record
//	Cached      took its update from a Cache    uses its record
//	Paused      has a question or a wait open   enters it only once it is woken
//	Held        met a breakpoint beneath it     enters it again
//	Failed      returned an error, or panicked  enters it again
//	Cancelled   failed once its context ended   enters it again
//
// Wake is the exception: it enters only what is woken, whatever its outcome.
//
// A step ends only when all its tasks are Done. Otherwise it has the worst of their
// outcomes (Failed, Cancelled, Held, Paused), which passes up through the calling task.
