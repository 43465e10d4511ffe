// Package ours is Fermata's side of every benchmark. It uses only the public API.
package ours

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/bench/internal/job"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/store"
)

type contender struct {
	stores map[string]storeurl.Store

	loopGraph   *fermata.Graph[counter]
	fanOutGraph *fermata.Graph[squares]
	gateGraph   *fermata.Graph[approval]
	chatGraph   *fermata.Graph[conversation]
}

// task is a job with its store open. The store is nil if the job has none.
type task struct {
	job.Job
	store   store.Store
	options fermata.Options
}

// Works returns all that Fermata can be asked to do.
func Works(ctx context.Context) (job.Works, error) {
	c := &contender{stores: map[string]storeurl.Store{}}
	var errs [4]error
	c.loopGraph, errs[0] = newLoop()
	c.fanOutGraph, errs[1] = newFanOut()
	c.gateGraph, errs[2] = newGate()
	c.chatGraph, errs[3] = newChat()

	works := job.Works{"close": c.close}
	for name, work := range map[string]func(context.Context, task) (job.Reply, error){
		"loop": c.loop, "fanout": c.fanOut, "pause": c.pause, "chat": c.chat, "transcript": c.transcript,
		"open": c.open, "park": c.park, "crowd": c.crowd, "wait": waitOnModel,
		"sleep": sleep, "signals": signals, "check": c.check,
		"unmarshal": unmarshal, "calls": calls, "rounds": rounds, "agent": agentTurns(3), "serial_agent": agentTurns(1),
	} {
		works[name] = func(j job.Job) (job.Reply, error) {
			t, err := c.prepare(ctx, j)
			if err != nil {
				return job.Reply{}, err
			}
			return work(ctx, t)
		}
	}
	return works, errors.Join(errs[:]...)
}

func (c *contender) prepare(ctx context.Context, j job.Job) (task, error) {
	t := task{Job: j, options: fermata.Options{Durability: fermata.Durability(j.Durability), StepLimit: max(2*j.Size, fermata.DefaultStepLimit)}}
	if j.Store == "" {
		return t, nil
	}
	if c.stores[j.Store] == nil {
		s, err := storeurl.Open(ctx, j.Store, storeurl.Config{Keys: j.Keys})
		if err != nil {
			return t, err
		}
		c.stores[j.Store] = s
	}
	t.store = c.stores[j.Store]
	return t, nil
}

func (c *contender) close(job.Job) (_ job.Reply, err error) {
	for _, s := range c.stores {
		err = errors.Join(err, s.Close())
	}
	clear(c.stores)
	return job.Reply{}, err
}

// timeRuns runs a graph on a new thread each time, and returns the last state.
func timeRuns[S any](ctx context.Context, t task, graph *fermata.Graph[S], input func(*S)) (seconds float64, final S, err error) {
	graph = graph.With(t.options)
	if t.store == nil {
		seconds, err = t.Time(func() (err error) {
			final, err = graph.Invoke(ctx, input)
			return err
		})
		return seconds, final, err
	}
	var id string
	seconds, err = t.Time(func() error {
		id = rand.Text()
		_, err := graph.Thread(t.store, id).Run(ctx, input)
		return err
	})
	if err == nil {
		final, err = stored[S](ctx, t.store, id)
	}
	return seconds, final, err
}

// stored reads a state without its graph, and so from the store alone.
func stored[S any](ctx context.Context, s store.Store, thread string) (state S, err error) {
	snapshot, err := fermata.Inspect(s, thread).State(ctx)
	if err == nil {
		err = snapshot.Checkpoint.Decode(&state)
	}
	return state, err
}

func (c *contender) loop(ctx context.Context, t task) (job.Reply, error) {
	seconds, final, err := timeRuns(ctx, t, c.loopGraph, func(s *counter) { s.Limit = t.Size })
	return job.Reply{Seconds: seconds, Result: strconv.Itoa(final.Count)}, err
}

func (c *contender) fanOut(ctx context.Context, t task) (job.Reply, error) {
	seconds, final, err := timeRuns(ctx, t, c.fanOutGraph, func(s *squares) { s.Size = t.Size })
	return job.Reply{Seconds: seconds, Result: job.Digest(final.Squares.Slice())}, err
}

func (c *contender) pause(ctx context.Context, t task) (job.Reply, error) {
	graph := c.gateGraph.With(t.options)
	var thread *fermata.Thread[approval]
	seconds, err := t.Time(func() error {
		thread = graph.Thread(t.store, rand.Text())
		question, err := ask(ctx, thread)
		if err == nil {
			_, err = thread.Resume(ctx, fermata.Answers{question: "yes"})
		}
		return err
	})
	if err != nil {
		return job.Reply{}, err
	}
	final, err := stored[approval](ctx, t.store, thread.ID())
	return job.Reply{Seconds: seconds, Result: final.Answer}, err
}

// ask runs a thread up to its question, and returns that question's ID.
func ask(ctx context.Context, thread *fermata.Thread[approval]) (string, error) {
	paused, err := thread.Run(ctx, func(s *approval) { s.Request = "ship?" })
	if err != nil {
		return "", err
	}
	if len(paused.Interrupts) != 1 {
		return "", fmt.Errorf("the thread asked %d questions, not one", len(paused.Interrupts))
	}
	return paused.Interrupts[0].ID, nil
}

const chatThread = "chat"

func (c *contender) chat(ctx context.Context, t task) (job.Reply, error) {
	thread := c.chatGraph.With(t.options).Thread(t.store, chatThread)
	var last fermata.Snapshot[conversation]
	seconds, err := t.Time(func() (err error) {
		for turn := t.After; turn < t.After+t.Size && err == nil; turn++ {
			last, err = thread.Run(ctx, func(s *conversation) { s.Messages.Append(llm.User(job.Text(2 * turn))) })
		}
		return err
	})
	return job.Reply{Seconds: seconds, Result: last.State.Messages.Last().Text}, err
}

func (c *contender) transcript(ctx context.Context, t task) (job.Reply, error) {
	final, err := stored[conversation](ctx, t.store, chatThread)
	var texts []string
	for _, message := range final.Messages.All() {
		texts = append(texts, message.Text)
	}
	return job.Reply{Result: job.Digest(texts)}, err
}

// unmarshal times one decoding of the chat's messages by encoding/json.
func unmarshal(ctx context.Context, t task) (job.Reply, error) {
	snapshot, err := fermata.Inspect(t.store, chatThread).State(ctx)
	if err != nil {
		return job.Reply{}, err
	}
	var messages []llm.Message
	seconds, err := t.Time(func() error { return json.Unmarshal(snapshot.State["messages"], &messages) })
	if err != nil {
		return job.Reply{}, err
	}
	return job.Reply{Seconds: seconds, Result: messages[len(messages)-1].Text}, nil
}
