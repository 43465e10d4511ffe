package runner

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/store"
)

// Request asks for a run. Graph and Thread are required.
type Request struct {
	Graph, Thread string
	Command       Command

	// Key, unless empty, makes the request idempotent: a repeat on the same thread gets
	// the first one's run, for as long as the thread lives.
	Key string
	// Delay puts the run off. Later runs of the thread may pass it meanwhile.
	Delay time.Duration
	// WhenBusy says what to do about the thread's unfinished runs.
	WhenBusy Strategy

	// Caller is who the run is for, and is recorded as [fermata.Options.By]. Callers get
	// fair shares of the workers.
	Caller   string
	KeyLimit KeyLimit
}

// KeyLimit bounds how many of the runs with one Key execute at once, in all processes
// together. The others wait, oldest first. The zero value is no limit.
type KeyLimit struct {
	Key     string
	Running int
}

// Strategy is what a new run does about the unfinished runs of its thread.
type Strategy string

// The strategies. The zero value is Enqueue.
const (
	// Enqueue waits for them.
	Enqueue Strategy = "enqueue"
	// Reject fails with [fermata.ErrBusy].
	Reject Strategy = "reject"
	// Interrupt cancels them, and keeps what they have done.
	Interrupt Strategy = "interrupt"
	// Rollback cancels them, and takes back what they have written.
	Rollback Strategy = "rollback"
)

// Command is one of a thread's verbs, to be carried out later and perhaps elsewhere.
// The zero value runs a new thread with no input, and continues any other.
//
// Input and edits are encoded as a JSON object, whose members are written as
// [fermata.Values] are. So pass a map, or a struct with only the fields to write.
type Command struct {
	verb    runs.Verb
	values  any
	answers fermata.Answers
	from    *int64
	options fermata.Options
}

// Input is [fermata.Thread.Run]. The input may be nil.
func Input(input any) Command { return Command{verb: runs.VerbRun, values: input} }

// Resume is [fermata.Thread.Resume]. The edit may be nil. Submitting it checks the
// answers and closes their questions.
func Resume(answers fermata.Answers, edit any) Command {
	return Command{verb: runs.VerbResume, answers: answers, values: edit}
}

// Continue is [fermata.Thread.Continue].
func Continue() Command { return Command{verb: runs.VerbContinue} }

// Fork is [fermata.Thread.Fork] or, with a nil edit, [fermata.Thread.Replay].
func Fork(from fermata.CheckpointID, edit any) Command {
	return Command{verb: runs.VerbFork, from: new(int64(from)), values: edit}
}

// With returns the command with options of its own. Only those that can be stored count:
// Durability, StepLimit, Concurrency, BreakBefore, BreakAfter, Abandon, Reuse and Metadata.
func (c Command) With(options fermata.Options) Command {
	c.options = options
	return c
}

func (c Command) encode() (command runs.Command, err error) {
	o := c.options
	command = runs.Command{
		Verb: c.verb, From: c.from, Durability: o.Durability, StepLimit: o.StepLimit, Concurrency: o.Concurrency, Reuse: o.Reuse,
		BreakBefore: o.BreakBefore, BreakAfter: o.BreakAfter, Abandon: o.Abandon, Metadata: o.Metadata,
	}
	if c.verb == "" {
		command.Verb = runs.VerbStart
	}
	if c.verb == runs.VerbResume && len(c.answers) == 0 {
		return command, errors.New("Resume was given no answers")
	}
	if err := recode(c.values, &command.Values); err != nil {
		return command, fmt.Errorf("the input or the edit must encode as a JSON object: %w", err)
	}
	if err := recode(c.answers, &command.Answers); err != nil {
		return command, fmt.Errorf("an answer: %w", err)
	}
	return command, o.Metadata.Validate()
}

func recode(from, into any) error {
	encoded, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, into)
}

// Submit queues a run, and returns once that is durable.
func (r *Runner) Submit(ctx context.Context, request Request) (Run, error) {
	sub, err := r.submission(request)
	if err != nil {
		return Run{}, fmt.Errorf("submit to thread %q: %w: %w", request.Thread, fermata.ErrMisuse, err)
	}
	if len(sub.Answers) > 0 {
		thread, err := r.queue.Store.Get(ctx, request.Thread)
		if err != nil {
			return Run{}, err
		}
		sub.Leased = thread.Leased
	}
	return runOf(r.queue.Submit(ctx, sub))
}

func (r *Runner) submission(request Request) (sub runs.Submission, err error) {
	switch {
	case !r.graphs[request.Graph]:
		return sub, fmt.Errorf("Config.Graphs has no graph %q", request.Graph)
	case !slices.Contains([]Strategy{"", Enqueue, Reject, Interrupt, Rollback}, request.WhenBusy):
		return sub, fmt.Errorf("there is no strategy %q", request.WhenBusy)
	case request.Delay < 0:
		return sub, errors.New("the Delay is negative")
	case request.KeyLimit != KeyLimit{} && (request.KeyLimit.Key == "" || request.KeyLimit.Running < 1):
		return sub, errors.New("a KeyLimit needs a Key, and a Running of at least 1")
	}
	command, err := request.Command.encode()
	if err != nil {
		return sub, err
	}
	sub = runs.Submission{
		Spec: runs.Spec{
			ID: uuid.NewString(), Thread: request.Thread, Graph: request.Graph, Owner: request.Caller, By: request.Caller,
			LimitKey: request.KeyLimit.Key, Limit: request.KeyLimit.Running,
		},
		Strategy: runs.Strategy(request.WhenBusy), Delay: request.Delay,
		Answers: runs.AsAnswers(command.Answers), Edits: len(command.Values) > 0,
	}
	if sub.Request, err = json.Marshal(command); request.Key != "" {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", request.Graph, request.Caller, sub.Request))
		sub.ID = uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendf(nil, "runner %q %q", request.Thread, request.Key)).String()
		sub.Fingerprint = hex.EncodeToString(sum[:16])
	}
	return sub, errors.Join(err, store.ValidateID(request.Thread))
}
