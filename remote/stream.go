package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/remote/internal/sse"
)

// Mode is a kind of event that a run can stream.
type Mode string

// The modes.
const (
	ModeValues      Mode = wire.ModeValues        // the state after each step
	ModeUpdates     Mode = wire.ModeUpdates       // what each task wrote
	ModeTokens      Mode = wire.ModeMessagesTuple // pieces of replies, for [Event.Chunks]
	ModeMessages    Mode = wire.ModeMessages      // each reply so far, and finished messages
	ModeCustom      Mode = wire.ModeCustom        // what nodes give to [fermata.Emit]
	ModeTasks       Mode = wire.ModeTasks         // the start and end of each task
	ModeCheckpoints Mode = wire.ModeCheckpoints
	ModeDebug       Mode = wire.ModeDebug // tasks and checkpoints together
)

// Event is an event of a run, as the server sent it.
type Event struct {
	// ID is its place in the run, for [Client.Follow].
	ID    string `json:"id,omitempty"`
	RunID string `json:"run_id"`
	// Name is "metadata" for the first event of a run and "end" for the last. Between
	// them it is that of a mode, except that [ModeTokens] sends "messages".
	Name string `json:"event"`
	// Namespace leads to the subgraph that it comes from, as "node:task" for each level.
	Namespace []string        `json:"namespace,omitempty"`
	Data      json.RawMessage `json:"data,omitempty"`
}

// Stream starts a run when the loop starts, and yields its events. A broken
// connection is mended, with no event lost or repeated. A run that fails ends the
// sequence with an [*Error].
//
// If ctx ends or the loop is left, the run goes on: see [Client.Cancel].
func (c *Client) Stream(ctx context.Context, run RunRequest) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		r, err := run.encode("stream")
		if err == nil {
			f := follower{client: c, thread: run.Thread, yield: func(e Event) bool { return yield(e, nil) }}
			err = f.follow(ctx, r)
		}
		if err != nil {
			yield(Event{}, err)
		}
	}
}

// Follow is [Client.Stream] for a run that has been started. It yields the events
// after the one with an ID, or all of them if that is empty.
func (c *Client) Follow(ctx context.Context, thread, run, after string) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		f := follower{client: c, thread: thread, run: run, after: after, yield: func(e Event) bool { return yield(e, nil) }}
		if err := f.follow(ctx, f.rejoin()); err != nil {
			yield(Event{}, err)
		}
	}
}

// follower reads one run's events over as many connections as it takes.
type follower struct {
	client             *Client
	thread, run, after string
	// mode, unless empty, leaves out the events of all others.
	mode  string
	yield func(Event) bool
}

func (f *follower) rejoin() request {
	r := get(runsPath(f.thread, f.run, "stream")...)
	r.after = cmp.Or(f.after, "-1")
	if f.mode != "" {
		r.query = url.Values{"stream_mode": {f.mode}}
	}
	return r
}

func (f *follower) follow(ctx context.Context, r request) error {
	reply, err := f.client.send(ctx, r) //nolint:bodyclose // read does
	if err != nil {
		return err
	}
	f.run = cmp.Or(f.run, runOf(reply))
	for patience := f.client.patience(); ; {
		if before, began := f.after, time.Now(); err == nil {
			if err = f.read(reply); f.after != before || time.Since(began) > sound {
				patience = f.client.patience()
			}
			// Some servers send no end event, and a proxy can close a stream tidily.
			if errors.Is(err, io.EOF) && f.after == before && f.ended(ctx) {
				return nil
			}
		}
		if f.run == "" || !patience.allows(ctx, err) {
			return stopped(ctx, err)
		}
		reply, err = f.client.send(ctx, f.rejoin()) //nolint:bodyclose // read does
	}
}

func (f *follower) ended(ctx context.Context) bool {
	run, err := f.client.Run(ctx, f.thread, f.run)
	return err == nil && run.Status.ended()
}

// read yields the events of one connection, and returns nil if no more are wanted.
func (f *follower) read(reply *http.Response) error {
	defer reply.Body.Close()
	if kind := reply.Header.Get("Content-Type"); !strings.HasPrefix(strings.ToLower(kind), "text/event-stream") {
		return fmt.Errorf("the reply to %s is %q, not a stream of events", reply.Request.URL.Path, kind)
	}
	for events := sse.NewReader(reply.Body, f.client.config.MaxBytes); ; {
		raw, err := events.Next()
		switch {
		case errors.Is(err, sse.ErrTooLarge):
			return f.client.tooLarge()
		case err != nil:
			return brokenError{err}
		case raw.Name == wire.EventError:
			return parseError(raw.Data)
		case !f.yield(f.accept(raw)):
			return nil
		case raw.Name == wire.EventEnd:
			release(reply.Body)
			return nil
		}
	}
}

// release reads the end of a body, so that its connection can be used again.
func release(body io.ReadCloser) {
	defer time.AfterFunc(time.Second, func() { _ = body.Close() }).Stop()
	_, _ = io.CopyN(io.Discard, body, maxErrorBytes)
}

func (f *follower) accept(raw sse.Event) Event {
	if f.run == "" && raw.Name == wire.EventMetadata {
		var started wire.RunStarted
		_ = json.Unmarshal(raw.Data, &started) // then the stream just cannot be mended
		f.run = started.RunID
	}
	f.after = cmp.Or(raw.ID, f.after)
	name, namespace, nested := strings.Cut(raw.Name, "|")
	event := Event{ID: raw.ID, RunID: f.run, Name: name, Data: raw.Data}
	if nested {
		event.Namespace = strings.Split(namespace, "|")
	}
	return event
}

// sound is how long a connection that brings nothing must last to count as having worked.
const sound = 5 * time.Second

// patience paces the attempts to get back to a run.
type patience struct {
	until    time.Time
	attempts int
}

func (c *Client) patience() patience { return patience{until: time.Now().Add(c.config.Reconnect)} }

// allows waits before another attempt, if err calls for one.
func (p *patience) allows(ctx context.Context, err error) bool {
	p.attempts++
	return transient(err) && time.Now().Before(p.until) && backOff(ctx, p.attempts)
}
