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
//	engine_run.go        the five stages above
//	engine_verb.go       what each verb writes; engine_edit.go has the edits
//	engine_step.go       graphRun: the step loop
//	engine_task.go       one task: retries, the error handler, where it leads
//	engine_attempt.go    one attempt at a task or call, and how it is judged
//	engine_call.go       a call's address, and Do; beside it _future, _ask and _subgraph
//	engine_wait.go       Sleep, Receive and First
//	engine_mail.go       reading and recording mail; engine_live.go does so during steps
//	engine_rehearse.go   checks, playbacks and branches that reuse
//	engine_state.go      decoding and merging state
//
// The rest stand alone, and each says at its top what it is for. What needs no I/O
// is decided under internal/engine: plan picks the next tasks, and verdict an outcome.
//
// # Locks
//
// One goroutine runs a frame or an action at a time. It alone writes records about
// it, and so reads it with no lock. One that has stopped can be woken from any
// goroutine, and is read under the log's lock. Locks are taken in this order, and none is held
// while a node runs.
//
//	run.memoryMu     a remembered state, from its being decoded until the call's first record
//	mailbox.mu       the letters, from their being read until they are recorded
//	parallelStep.mu  which of a step's tasks are at work
//	liveDelivery.mu  what can be woken, and the timer
//	attempt.mu       the attempt's callState, and for a task its chose
//	journal.Log      the machine, and the numbering of records
//	journal's writer the queue of records; it is not held during a write to the store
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
