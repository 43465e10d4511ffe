package wire

import (
	"encoding/json"
	"time"
)

// This file holds the replies of the routes under /fermata, which show threads
// and graphs as the library does. Statuses, sources, kinds and outcomes are the
// library's own words, and checkpoint IDs are its numbers.

// ThreadEntry is a thread as lists show it.
type ThreadEntry struct {
	ThreadID string `json:"thread_id"`
	// Graph is the name that the thread's graph was built with.
	Graph    string `json:"graph"`
	Status   string `json:"status"`
	Metadata Object `json:"metadata"`
	// Questions counts the open ones.
	Questions int `json:"questions"`
	// Head rises with every record that is written to the thread.
	Head int64 `json:"head"`
	// Mail rises with every answer, signal and cancellation that is sent to it.
	Mail int64 `json:"mail,omitempty"`
	// Due is when it is next to be woken. It is long past if mail is waiting.
	Due time.Time `json:"due,omitzero"`
	// Error says why the entry could not be read in full.
	Error     string    `json:"error,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// ThreadPage is a page of threads.
type ThreadPage struct {
	Threads List[ThreadEntry] `json:"threads"`
	// Total counts the matches on all pages.
	Total int `json:"total"`
}

// Hop is one task on the way from the root graph into a subgraph.
type Hop struct {
	Node string `json:"node"`
	Task string `json:"task"`
}

// Question is an open interrupt.
type Question struct {
	ID       string          `json:"id"`
	Path     List[Hop]       `json:"path"`
	Question json.RawMessage `json:"question"`
	// Schema is the JSON Schema of the answer.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Default becomes the answer at the Deadline, if there is one.
	Deadline time.Time       `json:"deadline,omitzero"`
	Default  json.RawMessage `json:"default,omitempty"`
	// Rejected says what was wrong with an earlier answer.
	Rejected string `json:"rejected,omitempty"`
	// Name is the one that its node gave it.
	Name string `json:"name,omitempty"`
	// Audience, unless empty, are the roles that may answer, and Excluded the callers who may not.
	Audience []string `json:"audience,omitempty"`
	Excluded []string `json:"excluded,omitempty"`
	// ForOthers marks, in the inbox, a question that the caller may not answer.
	ForOthers bool `json:"for_others,omitempty"`
}

// InboxEntry is a thread with its open questions.
type InboxEntry struct {
	Thread    ThreadEntry    `json:"thread"`
	Questions List[Question] `json:"questions"`
	// AnswerOnly marks another caller's thread, of which only these questions can be seen.
	AnswerOnly bool `json:"answer_only,omitempty"`
}

// InboxPage is a page of the threads that have open questions, newest first.
type InboxPage struct {
	Entries List[InboxEntry] `json:"entries"`
	// Total counts such threads on all pages.
	Total int `json:"total"`
}

// Moment is a checkpoint without its state.
type Moment struct {
	ID     int64     `json:"id"`
	Parent int64     `json:"parent,omitempty"`
	Branch int64     `json:"branch"`
	Source string    `json:"source"`
	RunID  string    `json:"run_id"`
	By     string    `json:"by,omitempty"`
	Time   time.Time `json:"time,omitzero"`

	Graph   string `json:"graph"`
	Version int    `json:"version"`
	// Path is empty for the root graph. For a subgraph it leads to the task that
	// called it, and Enclosing is the checkpoint at which that task's step began.
	Path      List[Hop] `json:"path"`
	Enclosing int64     `json:"enclosing,omitempty"`

	// Step numbers the step that begins here, and Next names its nodes.
	Step int          `json:"step"`
	Next List[string] `json:"next"`
}

// HistoryPage is a page of a thread's checkpoints, newest first.
type HistoryPage struct {
	Checkpoints List[Moment] `json:"checkpoints"`
	// Next is the "before" of the next page, and is left out on the last.
	Next int64 `json:"next,omitempty"`
}

// Snapshot is a thread, or a subgraph in it, at one moment.
type Snapshot struct {
	Values Object `json:"values"`
	// Stored has the fields that finished tasks have written in this step, as they were
	// before those writes. A branch from here starts with that, and runs the tasks again.
	Stored     Object             `json:"stored,omitempty"`
	Status     string             `json:"status"`
	Questions  List[Question]     `json:"questions"`
	Next       List[string]       `json:"next"`
	Tasks      List[SnapshotTask] `json:"tasks"`
	Error      string             `json:"error,omitempty"`
	RunID      string             `json:"run_id"`
	Checkpoint Moment             `json:"checkpoint"`

	Waits []Wait `json:"waits,omitempty"`
	// Signals are the oldest of those that no node has taken, and Unread counts them all.
	Signals      []UnreadSignal `json:"signals,omitempty"`
	Unread       int            `json:"unread,omitempty"`
	Cancellation *Cancellation  `json:"cancellation,omitempty"`
}

// Wait is what a task waits for, other than an answer.
type Wait struct {
	Path List[Hop] `json:"path"`
	// Topics are those on which a signal would end it, and Until is when its timer does.
	Topics []string  `json:"topics,omitempty"`
	Until  time.Time `json:"until,omitzero"`
	// Error is what failed, if it waits to try again.
	Error string `json:"error,omitempty"`
}

// UnreadSignal is a signal that no node has taken.
type UnreadSignal struct {
	Topic string          `json:"topic"`
	Value json.RawMessage `json:"value"`
	By    string          `json:"by,omitempty"`
	Time  time.Time       `json:"time"`
	// Rejected says why it could not be decoded, if it was set aside.
	Rejected string `json:"rejected,omitempty"`
}

// Cancellation says who cancelled a thread, and why.
type Cancellation struct {
	Reason string    `json:"reason,omitempty"`
	By     string    `json:"by,omitempty"`
	Time   time.Time `json:"time"`
}

// SnapshotTask is one task of an unfinished step.
type SnapshotTask struct {
	ID   string          `json:"id"`
	Node string          `json:"node"`
	Item json.RawMessage `json:"item,omitempty"`
	// Outcome is left out for a task that is running or ready to.
	Outcome   string     `json:"outcome,omitempty"`
	Error     string     `json:"error,omitempty"`
	Writes    []Write    `json:"writes,omitempty"`
	Subgraphs []Snapshot `json:"subgraphs,omitempty"`
}

// Write is one operation on one field of a state.
type Write struct {
	Field string          `json:"field"`
	Op    string          `json:"op"`
	Key   string          `json:"key,omitempty"`
	Value json.RawMessage `json:"value,omitempty"`
}

// Diff is what differs between the states of two checkpoints.
type Diff struct {
	// From is zero for the empty state before the first checkpoint.
	From    int64        `json:"from"`
	To      int64        `json:"to"`
	Changes List[Change] `json:"changes"`
}

// Change is one difference. Something added has no Before, and something removed no After.
type Change struct {
	Path   List[string]    `json:"path"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
}

// Action is one attempt at a task, or at a call inside one.
type Action struct {
	// ID is the one that a task or a question has elsewhere.
	ID    string `json:"id"`
	RunID string `json:"run_id"`
	// By is who sent an answer or a signal, or else who started the run.
	By   string    `json:"by,omitempty"`
	Kind string    `json:"kind"`
	Name string    `json:"name"`
	Path List[Hop] `json:"path"`
	Step int       `json:"step"`

	// Address is the same on every attempt. Parent is that of the action around it.
	Address string `json:"address"`
	Parent  string `json:"parent,omitempty"`
	// Key is its idempotency key.
	Key string `json:"key"`

	Attempt int       `json:"attempt"`
	Outcome string    `json:"outcome"`
	Error   string    `json:"error,omitempty"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`

	// PassedOn marks a failure that is only that of an action inside it.
	PassedOn bool `json:"passed_on,omitempty"`
	// Panic is where it panicked. A server tells that to admins alone.
	Panic *Source `json:"panic,omitempty"`

	// Item is what was sent to a worker, and Arguments the text that a model gave a tool.
	Item      json.RawMessage `json:"item,omitempty"`
	Arguments string          `json:"arguments,omitempty"`
	// Input is all that it was given, such as a model's request. That can be large, so it
	// comes only to those who ask for the action by its ID.
	HasInput bool            `json:"has_input,omitempty"`
	Input    json.RawMessage `json:"input,omitempty"`
	// Value is a call's result, a question as it opens, or its answer.
	Value  json.RawMessage `json:"value,omitempty"`
	Writes []Write         `json:"writes,omitempty"`
	Notes  Object          `json:"notes,omitempty"`
	// Usage is what its own model calls consumed.
	Usage Usage `json:"usage,omitzero"`
}

// Source is a line of a program. Its File has no directory.
type Source struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

// Answered is a question that has got its answer.
type Answered struct {
	// ID is the question's.
	ID       string          `json:"id"`
	Path     List[Hop]       `json:"path"`
	Question json.RawMessage `json:"question,omitempty"`
	Answer   json.RawMessage `json:"answer"`
	// Expired means that the deadline passed, and the answer is the default.
	Expired bool `json:"expired,omitempty"`
	// Unused means that the question was given up before the answer reached it.
	Unused bool      `json:"unused,omitempty"`
	By     string    `json:"by,omitempty"`
	Time   time.Time `json:"time"`
	RunID  string    `json:"run_id"`
	// Next is the ID of the question that the same function asked next, if it did.
	Next string `json:"next,omitempty"`
	// Void means that Next took this question's place, because what was asked had
	// changed or the answer could not be decoded. The answer then had no effect.
	Void bool `json:"void,omitempty"`
	// Error is how the function that asked then failed, or the error of its tool, until it succeeds.
	Error string `json:"error,omitempty"`
}

// AnswerPage is a page of a thread's answers, on all branches, newest first.
type AnswerPage struct {
	Answers List[Answered] `json:"answers"`
	// Total counts the matches on all pages.
	Total int `json:"total"`
}

// Usage counts what model calls consumed.
type Usage struct {
	Input  int     `json:"input,omitempty"`
	Output int     `json:"output,omitempty"`
	Cost   float64 `json:"cost,omitempty"`
}

// TracePage is a page of a thread's actions, in the order in which they ended.
type TracePage struct {
	Actions List[Action] `json:"actions"`
	// Total counts the matches on all pages.
	Total int `json:"total"`
	// Runs sums up every run of the thread, whatever the page and the filter.
	Runs List[RunTotals] `json:"runs"`
}

// RunTotals sums up the actions of one run.
type RunTotals struct {
	RunID   string    `json:"run_id"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Actions int       `json:"actions"`
	// Failed counts each failure once, where it began, and each tool's error.
	Failed int   `json:"failed"`
	Reused int   `json:"reused"`
	Usage  Usage `json:"usage"`
}

// ServedGraph is a graph under the ID that runs name it by.
type ServedGraph struct {
	GraphID  string   `json:"graph_id"`
	Topology Topology `json:"topology"`
	// Guarded means that only admins can steer its threads, or write other fields than Inputs.
	Guarded bool     `json:"guarded,omitempty"`
	Inputs  []string `json:"inputs,omitempty"`
	// Restricted means that it is guarded, and the caller is no admin.
	Restricted bool `json:"restricted,omitempty"`
}

// Topology is the shape of a graph. Its start and end are not among its nodes.
type Topology struct {
	Name    string              `json:"name"`
	Version int                 `json:"version"`
	Fields  List[TopologyField] `json:"fields"`
	Nodes   List[TopologyNode]  `json:"nodes"`
	Edges   List[TopologyEdge]  `json:"edges"`
	// Topics are those that signals can be sent on.
	Topics []TopologyTopic `json:"topics,omitempty"`
	// OnCancel names the nodes that undo its work when its thread is cancelled.
	OnCancel []string `json:"on_cancel,omitempty"`
}

// TopologyTopic is a topic that a graph declares.
type TopologyTopic struct {
	Name   string          `json:"name"`
	Schema json.RawMessage `json:"schema"`
}

// TopologyField is a field of a graph's state.
type TopologyField struct {
	Name   string          `json:"name"`
	Kind   string          `json:"kind"`
	Schema json.RawMessage `json:"schema,omitempty"`
}

// TopologyNode is a node, with the graphs that it is declared to run.
type TopologyNode struct {
	Name      string     `json:"name"`
	Worker    bool       `json:"worker,omitempty"`
	Deferred  bool       `json:"deferred,omitempty"`
	Subgraphs []Topology `json:"subgraphs,omitempty"`
}

// TopologyEdge is one way from a node to another.
type TopologyEdge struct {
	From string `json:"from"`
	To   string `json:"to"`
	Kind string `json:"kind"`
}
