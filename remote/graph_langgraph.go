package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
)

// LangGraph's server has no idempotency keys, and gives an answer that is sent
// twice to the next question. So each run of a call says in its metadata what it
// was for, and the thread's list of runs is the record of what has been done.
const markKey = "fermata_call"

// mark is what a run was for.
type mark struct {
	Call    string `json:"call"`
	Attempt int    `json:"attempt"`
	// Number counts the runs of the call from 0.
	Number int `json:"number"`
	// Head is the checkpoint that the thread was at before the call.
	Head string `json:"head,omitempty"`
	// Answered are the fingerprints of the questions whose answers it brought.
	Answered []string `json:"answered,omitempty"`
}

type markedRun struct {
	Run
	mark
}

// place is where a remembered graph last finished.
type place struct {
	Thread     string `json:"thread"`
	Checkpoint string `json:"checkpoint"`
}

// foreignCall is an entry's view of a thread on LangGraph's server.
type foreignCall struct {
	*entry
	last place
	// runs are the call's own, in order.
	runs  []markedRun
	state State
}

var errTakenOver = errors.New("another run has used its thread since; on LangGraph's server, remembered calls " +
	"that run side by side need a name each")

func (e *entry) callLangGraph(ctx context.Context) error {
	c := &foreignCall{entry: e}
	if err := c.open(ctx); err != nil {
		return err
	}
	for first := true; ; first = false {
		// A run that is still going, or that a crash kept this attempt from seeing, is followed.
		if last := c.lastRun(); !first || last == nil || last.Status.ended() && last.Attempt != c.Attempt {
			if started, err := c.advance(ctx, first); err != nil {
				return err
			} else if !started {
				return c.conclude()
			}
		}
		run := c.lastRun().ID
		failure, err := c.attend(ctx, run, func(event Event) { forwardLangGraph(ctx, event) })
		if err == nil {
			err = c.read(ctx)
		}
		if err != nil {
			return err
		}
		if failure != nil {
			c.ask()
			return c.explained(run, failure)
		}
		c.lastRun().Status = RunSucceeded // the list may lag behind the stream
	}
}

// explained gives a run's failure the text that its thread has for it. The Python
// server tells a stream that is joined late only that the run has failed.
func (c *foreignCall) explained(run string, failure *Error) *Error {
	i := slices.IndexFunc(c.state.Tasks, func(task Task) bool { return task.Error != "" })
	if unexplained := (Run{ID: run, Status: RunFailed}).failure(); i < 0 || *failure != *unexplained {
		return failure
	}
	return &Error{Code: failure.Code, Node: c.state.Tasks[i].Node, Message: c.state.Tasks[i].Error}
}

func (c *foreignCall) lastRun() *markedRun {
	if len(c.runs) == 0 {
		return nil
	}
	return &c.runs[len(c.runs)-1]
}

func (c *foreignCall) open(ctx context.Context) error {
	if own := c.caller.Recall().Own; own != nil && json.Unmarshal(own, &c.last) == nil && c.last.Thread != "" {
		c.thread = c.last.Thread
	} else if !c.Reached {
		if _, err := c.client.CreateThread(ctx, ThreadOptions{ID: c.thread, ExistOK: true}); err != nil {
			return err
		}
	}
	err := c.read(ctx)
	if err == nil && c.Reached && len(c.runs) == 0 {
		err = fermata.ErrNotFound
	}
	if errors.Is(err, fermata.ErrNotFound) {
		return c.errLost(err)
	}
	return err
}

// read takes the state before the runs, so that the runs show if the state is another call's.
func (c *foreignCall) read(ctx context.Context) (err error) {
	if c.state, err = c.client.State(ctx, c.thread); err != nil {
		return err
	}
	var others []Run
	c.runs = nil
	for run, err := range c.client.Runs(ctx, c.thread) {
		if err != nil {
			return err
		}
		var m mark
		if json.Unmarshal(wire.Raw(run.Metadata[markKey]), &m) == nil && m.Call == c.Key {
			c.runs = append(c.runs, markedRun{run, m})
		} else {
			others = append(others, run)
		}
	}
	slices.SortFunc(c.runs, func(a, b markedRun) int { return a.Number - b.Number })
	if len(c.runs) > 0 && slices.ContainsFunc(others, func(run Run) bool { return !run.Created.Before(c.runs[0].Created) }) {
		return errTakenOver
	}
	return nil
}

// advance starts the run that the call needs next, if it needs one. Only the first
// of an entry may try a failure again or pass a breakpoint.
func (c *foreignCall) advance(ctx context.Context, first bool) (started bool, err error) {
	r, last := c.request(ctx), c.lastRun()
	m := mark{Call: c.Key, Attempt: c.Attempt, Number: len(c.runs), Head: c.state.Checkpoint.ID}
	if last != nil {
		m.Head = last.Head
	}
	switch {
	case last == nil || last.Status != RunSucceeded && c.state.Checkpoint.ID == m.Head:
		if c.last.Checkpoint != m.Head {
			r.From = c.last.Checkpoint // the caller has gone back in time, or gave up a call
		}
		if r.Input, err = c.input(); err != nil {
			return false, err
		}
	case last.Status != RunSucceeded:
		// It may have taken its answers. Any that it did not will be asked for again.
	default:
		questions := c.questions()
		if r.Answers, m.Answered = c.answersTo(questions); len(m.Answered) == 0 && (!first || len(questions) > 0 || c.done()) {
			return false, nil
		}
	}
	r.Modes, r.Metadata[markKey] = []Mode{ModeCustom, ModeTokens}, m
	run, err := c.start(ctx, r)
	if err != nil {
		return false, err
	}
	c.runs = append(c.runs, markedRun{run, m})
	return true, nil
}

func (c *foreignCall) done() bool { return len(c.state.Tasks) == 0 && len(c.state.Next) == 0 }

// foreignQuestion is an open interrupt. Some versions of LangGraph give all the
// questions of a task one ID, so its identity is its ID and text, and how often
// those have been answered.
type foreignQuestion struct {
	link.Question
	interrupt, fingerprint string
}

func (c *foreignCall) questions() []foreignQuestion {
	answered := map[string]int{}
	for _, run := range c.runs {
		if run.Status == RunSucceeded {
			for _, fingerprint := range run.Answered {
				answered[fingerprint]++
			}
		}
	}
	var fresh, again []foreignQuestion
	for _, task := range c.state.Tasks {
		for _, open := range (State{Tasks: []Task{task}}).Interrupts() {
			q := foreignQuestion{interrupt: open.ID, fingerprint: journal.Hash(open.ID + string(wire.Raw(open.Question)))}
			q.Question = link.Question{
				ID: fmt.Sprint(q.fingerprint, "-", answered[q.fingerprint]), Value: open.Question,
				Within: []journal.Hop{{Node: task.Node, Task: strings.ReplaceAll(task.ID, "-", "")}},
			}
			if answered[q.fingerprint] == 0 {
				fresh = append(fresh, q)
			} else {
				again = append(again, q)
			}
		}
	}
	// A task that finished without writing still lists its question, so one that has
	// been answered counts as asked again only if nothing else explains the pause.
	if len(fresh) == 0 && c.lastRun().Status == RunSucceeded {
		return again
	}
	return fresh
}

func (c *foreignCall) answersTo(questions []foreignQuestion) (answers fermata.Answers, fingerprints []string) {
	answers = fermata.Answers{}
	for _, q := range questions {
		if answer, given := c.Answers[q.ID]; given {
			answers[q.interrupt], fingerprints = answer, append(fingerprints, q.fingerprint)
		}
	}
	return answers, fingerprints
}

// ask reports whether there was anything to ask.
func (c *foreignCall) ask() bool {
	var open link.Open
	for _, q := range c.questions() {
		open.Questions = append(open.Questions, q.Question)
	}
	sent := link.Settlements{}
	for id := range c.Answers {
		sent[id] = link.Settlement{}
	}
	_, _ = c.caller.Mirror(context.Background(), open) // with questions alone it reads nothing, and a failure fails the node
	return c.caller.Pause(open, sent)
}

func (c *foreignCall) conclude() error {
	if !c.done() {
		if !c.ask() {
			c.caller.Hold()
		}
		return nil
	}
	values, err := fromLangGraph(c.fields, c.state.Values)
	if err == nil {
		err = c.caller.Become(values)
	}
	if err != nil {
		return err
	}
	return c.caller.Remember(link.Memory{Own: wire.Raw(place{c.thread, c.state.Checkpoint.ID})})
}

// input is the whole state for a new thread, and only what is new for one that has the rest.
func (c *foreignCall) input() (fermata.Values, error) {
	if c.last.Thread == "" {
		state, err := c.caller.State()
		return c.toLangGraph(state), err
	}
	writes, err := c.caller.Input()
	if err != nil {
		return nil, err
	}
	update, err := c.updateOf(writes)
	return c.toLangGraph(update), err
}
