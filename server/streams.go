package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/queue"
)

func (s *Server) streamRoutes() []route {
	values := typeOf[wire.Object]()
	routes := []route{
		streamRoute("GET /threads/{thread_id}/stream", "Stream the runs of a thread as they come", s.streamThread).withQuery("stream_mode"),
	}
	for _, runs := range runPaths {
		routes = append(routes,
			streamRoute("POST "+runs+"/stream", "Start a run and stream its events", s.streamNewRun),
			rawRoute("POST "+runs+"/wait", "Start a run and wait for its last values", s.awaitNewRun).replying(values).withQuery(wire.QueryFailOnCancel),
			streamRoute("GET "+runs+"/{run_id}/stream", "Stream a run's events", s.rejoinStream).withQuery("stream_mode", "cancel_on_disconnect"),
			rawRoute("GET "+runs+"/{run_id}/join", "Wait for a run's last values", s.rejoinWait).replying(values).
				withQuery("cancel_on_disconnect", wire.QueryFailOnCancel),
		)
	}
	return routes
}

func (s *Server) streamNewRun(c *call, in wire.RunCreate) error {
	run, err := s.submit(c.ctx, c.submission(streaming(in), ""))
	if err != nil {
		return err
	}
	return s.attend(c, run, in.OnDisconnect == "cancel", func() error { return s.stream(c, run, queue.FromStart, nil) })
}

func (s *Server) awaitNewRun(c *call, in wire.RunCreate) error {
	if in.StreamResumable {
		in = streaming(in)
	}
	strict, err := c.flag(wire.QueryFailOnCancel)
	if err != nil {
		return err
	}
	sub := c.submission(in, "")
	sub.awaited = true
	run, err := s.submit(c.ctx, sub)
	if err != nil {
		return err
	}
	return s.attend(c, run, in.OnDisconnect == "cancel", func() error { return s.await(c, run, strict) })
}

func (s *Server) rejoinStream(c *call, _ none) error {
	modes := c.list("stream_mode")
	return s.rejoin(c, func(run *queue.Run) error {
		after, err := lastEventID(c.r.Header.Get(wire.HeaderLastEventID), run)
		if err = cmp.Or(err, checkModes(modes)); err != nil {
			return err
		}
		return s.stream(c, run, after, modes)
	})
}

func (s *Server) rejoinWait(c *call, _ none) error {
	strict, err := c.flag(wire.QueryFailOnCancel)
	if err != nil {
		return err
	}
	return s.rejoin(c, func(run *queue.Run) error { return s.await(c, run, strict) })
}

func (s *Server) rejoin(c *call, follow func(*queue.Run) error) error {
	run, err := s.findRun(c, c.r.PathValue("thread_id"), c.r.PathValue("run_id"))
	cancel, badFlag := c.flag("cancel_on_disconnect")
	if err := cmp.Or(err, badFlag); err != nil {
		return err
	}
	if run.Hidden() && run.Cancel != wire.StrategyRollback {
		return noRun(run.ID)
	}
	return s.attend(c, run, cancel, func() error { return follow(run) })
}

func lastEventID(header string, run *queue.Run) (int64, error) {
	switch id, err := strconv.ParseInt(header, 10, 64); {
	case header == "" && run.Ended():
		return queue.NoEvents, nil
	case header == "" || header == "-":
		return queue.FromStart, nil
	case err != nil || id < queue.FromStart:
		return 0, invalid("Last-Event-ID must be the id of an event, or -1 for all, not %q", header)
	default:
		return id, nil
	}
}

// attend calls follow, and cancels the run if the client leaves first and asked for that.
func (s *Server) attend(c *call, run *queue.Run, cancel bool, follow func() error) error {
	err := follow()
	if cancel && c.gone(err) {
		if err := s.queue.Cancel(context.WithoutCancel(c.ctx), run, wire.StrategyInterrupt); err != nil {
			s.config.Logger.WarnContext(c.ctx, "could not cancel a run whose client left", "run", run.ID, "error", err)
		}
	}
	return err
}

func (s *Server) stream(c *call, run *queue.Run, after int64, modes []string) error {
	c.w.Header().Set("Location", c.locate(run)+"/stream")
	out, err := c.startSSE()
	defer out.ticker.Stop()
	if err != nil {
		return err
	}
	ended, err := s.relay(out, run.ID, after, "", modes)
	if errors.Is(err, queue.ErrEventsExpired) {
		out.add(wire.EventError, wire.Raw(queue.ErrEventsExpired), "")
		return out.flush()
	} else if err != nil {
		return err
	}
	out.add(wire.EventEnd, wire.Raw(wire.RunEnded{RunID: ended.ID, Status: ended.Outcome.Status}), "")
	return out.flush()
}

// relay sends a run's events in the given modes, or all, and adds its error if it ends with one.
func (s *Server) relay(out *sse, run string, after int64, idPrefix string, modes []string) (*queue.Run, error) {
	follower := s.queue.Follow(run, after)
	defer follower.Close()
	for {
		events, ended, err := follower.Next(out.c.ctx, out.ticker.C)
		if err != nil {
			return nil, err
		}
		if ended != nil {
			if ended.Outcome.Error != nil {
				out.add(wire.EventError, wire.Raw(ended.Outcome.Error), "")
			}
			return ended, nil
		}
		for _, event := range events {
			if mode := modeOf(event.Name); len(modes) == 0 || mode == wire.EventMetadata || slices.Contains(modes, mode) {
				out.addLogged(event, idPrefix)
			}
		}
		// Clients time the heartbeats, so one is sent only for a tick.
		if len(events) == 0 || len(out.buffer) > 0 {
			if err := out.flush(); err != nil {
				return nil, err
			}
		}
	}
}

func modeOf(event string) string {
	name, _, _ := strings.Cut(event, "|")
	if name == wire.ModeMessages {
		return wire.ModeMessagesTuple
	}
	name, _, _ = strings.Cut(name, "/")
	return name
}

// headerDelay lets a quick run be answered in one write, and the client of a slow one learn its ID.
const headerDelay = 100 * time.Millisecond

// await replies with the values of a run that was cancelled, as LangGraph does, unless strict is set.
func (s *Server) await(c *call, run *queue.Run, strict bool) error {
	c.w.Header().Set("Location", c.locate(run)+"/join")
	follower := s.queue.Follow(run.ID, queue.NoEvents)
	defer follower.Close()
	tick := time.NewTimer(headerDelay)
	defer tick.Stop()
	for {
		_, ended, err := follower.Next(c.ctx, tick.C)
		if ended != nil && strict && ended.Outcome.Status == wire.RunInterrupted {
			return c.reply(wire.Object{wire.KeyError: wire.Raw(wire.Cancelled(run.ID))})
		} else if ended != nil {
			var result wire.Object
			if result, err = s.result(c.ctx, ended); err == nil {
				return c.reply(result)
			}
		}
		// Even a failure comes after a 200, or clients would start the run again.
		c.start(http.StatusOK, "application/json")
		if err := cmp.Or(c.send([]byte("\n")), err); err != nil {
			return err
		}
		tick.Reset(heartbeatEvery)
	}
}

// streamThread numbers its events "run:id", so that a client can come back to any of them.
func (s *Server) streamThread(c *call, _ none) error {
	thread, err := s.pathThread(c)
	if err != nil {
		return err
	}
	modes := c.list("stream_mode")
	for _, mode := range modes {
		if mode != "run_modes" && mode != "lifecycle" {
			return unsupported("stream_mode %q is not supported on a thread; use run_modes or lifecycle", mode)
		}
	}
	var only []string
	if len(modes) > 0 && !slices.Contains(modes, "run_modes") {
		only = []string{wire.EventMetadata}
	}
	since, last, after, err := s.threadPosition(c, thread.ID)
	if err != nil {
		return err
	}
	runs := s.queue.FollowThread(thread.ID, since)
	defer runs.Close()
	out, err := c.startSSE()
	defer out.ticker.Stop()
	for err == nil {
		var run *queue.Run
		if run, err = runs.Next(c.ctx, out.ticker.C); run != nil && c.caller.owns(run.Owner) {
			from := int64(queue.FromStart)
			if run.ID == last {
				from = after
			}
			err = s.relayOnThread(out, run.ID, from, only)
		}
		if err == nil {
			err = out.flush()
		}
	}
	return err
}

func (s *Server) relayOnThread(out *sse, id string, after int64, modes []string) error {
	run, err := s.relay(out, id, after, id+":", modes)
	if errors.Is(err, queue.ErrEventsExpired) {
		out.add(wire.EventError, wire.Raw(queue.ErrEventsExpired), "")
		return nil
	} else if err != nil {
		return err
	}
	out.add(wire.EventMetadata, wire.Raw(wire.RunEnded{RunID: run.ID, Status: "run_done"}), "")
	return nil
}

// threadPosition reads the Last-Event-ID of a thread's stream.
func (s *Server) threadPosition(c *call, thread string) (since time.Time, run string, after int64, err error) {
	header := c.r.Header.Get(wire.HeaderLastEventID)
	switch header {
	case "":
		return time.Now(), "", 0, nil
	case "-", "-1":
		return time.Time{}, "", 0, nil
	}
	run, event, _ := strings.Cut(header, ":")
	last, err := s.findRun(c, thread, run)
	if err != nil {
		return since, "", 0, err
	}
	after, err = lastEventID(event, last)
	return last.Updated.Add(-time.Nanosecond), run, after, err
}
