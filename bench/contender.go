package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/fermata/fermata/bench/internal/job"
)

// entrant is a program that does jobs.
type entrant struct {
	name    string
	command []string
	// versioned is set for a peer, which can say what release it is.
	versioned bool
}

var (
	fermata    = entrant{"Fermata", []string{os.Args[0], childFlag, "fermata"}, false}
	bareInsert = entrant{"a bare insert", []string{os.Args[0], childFlag, "bare"}, false}
	eino       = entrant{"Eino", []string{".cache/bin/golang", "eino"}, true}
	dbos       = entrant{"DBOS", []string{".cache/bin/golang", "dbos"}, true}
	langGraph  = entrant{"LangGraph", []string{".cache/python/bin/python", "peers/python/contender.py"}, true}
	langChain  = entrant{"LangChain's create_agent", langGraph.command, true}
)

// noTelemetry keeps LangGraph from calling home, whatever the caller has set.
var noTelemetry = []string{
	"LANGGRAPH_CLI_NO_ANALYTICS=1", "LANGSMITH_TRACING=false", "LANGSMITH_TRACING_V2=false",
	"LANGCHAIN_TRACING=false", "LANGCHAIN_TRACING_V2=false",
}

// contender is an entrant's running process.
type contender struct {
	entrant
	process *exec.Cmd
	jobs    io.WriteCloser
	replies *json.Decoder
}

// start starts a process, which lasts until it is stopped or the measurement ends.
func (l *lab) start(ctx context.Context, e entrant) (*contender, error) {
	c := &contender{entrant: e, process: exec.CommandContext(ctx, e.command[0], e.command[1:]...)}
	c.process.Env, c.process.Stderr = l.environment(e.name), os.Stderr
	replies, err := c.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if c.jobs, err = c.process.StdinPipe(); err != nil {
		return nil, err
	}
	if err := c.process.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", e.name, err)
	}
	c.replies = json.NewDecoder(replies)
	l.running = append(l.running, c.stop)
	if e.versioned {
		reply, err := c.do(job.Job{Work: "versions"})
		l.versions[e.name] = reply.Result
		return c, err
	}
	return c, nil
}

func (l *lab) environment(name string) []string {
	env := append(os.Environ(), noTelemetry...)
	if l.profile != "" && name == fermata.name {
		l.profiles++
		env = append(env, profileVariable+"="+filepath.Join(l.profile, fmt.Sprintf("%s-%d.prof", l.measuring, l.profiles)))
	}
	return env
}

func (c *contender) do(j job.Job) (reply job.Reply, err error) {
	if err = json.NewEncoder(c.jobs).Encode(j); err == nil {
		err = c.replies.Decode(&reply)
	}
	if err == nil && reply.Error != "" {
		err = errors.New(reply.Error)
	}
	if err != nil {
		return reply, fmt.Errorf("%s, at %s: %w", c.name, j.Work, err)
	}
	return reply, nil
}

// check does a job, and fails unless the result is the one wanted of every side.
func (c *contender) check(j job.Job, want string) (job.Reply, error) {
	reply, err := c.do(j)
	if err == nil && reply.Result != want {
		err = fmt.Errorf("the results do not agree: %s gave %q for %s, where %q is right", c.name, reply.Result, j.Work, want)
	}
	return reply, err
}

// sampler times a job, in seconds for each of its units.
func (c *contender) sampler(j job.Job, want string, units int) sampler {
	return func() (float64, error) {
		reply, err := c.check(j, want)
		return reply.Seconds / float64(units), err
	}
}

func (c *contender) stop() error {
	if c.process.ProcessState != nil {
		return nil
	}
	return errors.Join(c.jobs.Close(), c.process.Wait())
}
