package langgraph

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
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/web"
)

func (api *API) streamRoutes() []web.Route {
	values := web.TypeOf[wire.Object]()
	routes := []web.Route{
		web.StreamRoute("GET /threads/{thread_id}/stream", "Stream the runs of a thread as they come", api.streamThread).WithQuery("stream_mode"),
	}
	for _, runs := range runPaths {
		routes = append(routes,
			web.StreamRoute("POST "+runs+"/stream", "Start a run and stream its events", api.streamNewRun),
			web.RawRoute("POST "+runs+"/wait", "Start a run and wait for its last values", api.awaitNewRun).Replying(values).WithQuery(wire.QueryFailOnCancel),
			web.StreamRoute("GET "+runs+"/{run_id}/stream", "Stream a run's events", api.rejoinStream).WithQuery("stream_mode", "cancel_on_disconnect"),
			web.RawRoute("GET "+runs+"/{run_id}/join", "Wait for a run's last values", api.rejoinWait).Replying(values).
				WithQuery("cancel_on_disconnect", wire.QueryFailOnCancel),
		)
	}
	return routes
}

func (api *API) streamNewRun(c *web.Call, in wire.RunCreate) error {
	run, err := api.submit(c.Ctx, c.Submission(core.Streaming(in), ""))
	if err != nil {
		return err
	}
	return api.attend(c, run, in.OnDisconnect == "cancel", func() error { return api.stream(c, run, queue.FromStart, nil) })
}

func (api *API) awaitNewRun(c *web.Call, in wire.RunCreate) error {
	if in.StreamResumable {
		in = core.Streaming(in)
	}
	strict, err := c.Flag(wire.QueryFailOnCancel)
	if err != nil {
		return err
	}
	sub := c.Submission(in, "")
	sub.Awaited = true
	run, err := api.submit(c.Ctx, sub)
	if err != nil {
		return err
	}
	return api.attend(c, run, in.OnDisconnect == "cancel", func() error { return api.await(c, run, strict) })
}

func (api *API) rejoinStream(c *web.Call, _ web.None) error {
	modes := c.List("stream_mode")
	return api.rejoin(c, func(run *queue.Run) error {
		after, err := lastEventID(c.Request.Header.Get(wire.HeaderLastEventID), run)
		if err = cmp.Or(err, api.CheckModes(modes)); err != nil {
			return err
		}
		return api.stream(c, run, after, modes)
	})
}

func (api *API) rejoinWait(c *web.Call, _ web.None) error {
	strict, err := c.Flag(wire.QueryFailOnCancel)
	if err != nil {
		return err
	}
	return api.rejoin(c, func(run *queue.Run) error { return api.await(c, run, strict) })
}

func (api *API) rejoin(c *web.Call, follow func(*queue.Run) error) error {
	run, err := api.FindRun(c.Ctx, c.Caller, c.Request.PathValue("thread_id"), c.Request.PathValue("run_id"))
	cancel, badFlag := c.Flag("cancel_on_disconnect")
	if err := cmp.Or(err, badFlag); err != nil {
		return err
	}
	if run.Hidden() && run.Cancel != wire.StrategyRollback {
		return core.NoRun(run.ID)
	}
	return api.attend(c, run, cancel, func() error { return follow(run) })
}

func lastEventID(header string, run *queue.Run) (int64, error) {
	switch id, err := strconv.ParseInt(header, 10, 64); {
	case header == "" && run.Ended():
		return queue.NoEvents, nil
	case header == "" || header == "-":
		return queue.FromStart, nil
	case err != nil || id < queue.FromStart:
		return 0, core.Invalid("Last-Event-ID must be the id of an event, or -1 for all, not %q", header)
	default:
		return id, nil
	}
}

// attend calls follow, and cancels the run if the client leaves first and asked for that.
func (api *API) attend(c *web.Call, run *queue.Run, cancel bool, follow func() error) error {
	cancel = cancel && api.PermitCancel(c.Ctx, c.Caller, run, wire.StrategyInterrupt) == nil
	err := follow()
	if cancel && c.Gone(err) {
		if err := api.Queue.Cancel(context.WithoutCancel(c.Ctx), run, wire.StrategyInterrupt); err != nil {
			api.Config.Logger.WarnContext(c.Ctx, "could not cancel a run whose client left", "run", run.ID, "error", err)
		}
	}
	return err
}

func (api *API) stream(c *web.Call, run *queue.Run, after int64, modes []string) error {
	c.Writer.Header().Set("Location", locate(c, run)+"/stream")
	out, err := c.StartSSE()
	defer out.Ticker.Stop()
	if err != nil {
		return err
	}
	ended, err := api.relay(out, run.ID, after, "", modes)
	if errors.Is(err, queue.ErrEventsExpired) {
		out.Add(wire.EventError, wire.Raw(queue.ErrEventsExpired), "")
		return out.Flush()
	} else if err != nil {
		return err
	}
	out.Add(wire.EventEnd, wire.Raw(wire.RunEnded{RunID: ended.ID, Status: ended.Outcome.Status}), "")
	return out.Flush()
}

// relay sends a run's events in the given modes, or all, and adds its error if it ends with one.
func (api *API) relay(out *web.SSE, run string, after int64, idPrefix string, modes []string) (*queue.Run, error) {
	follower := api.Follow(run, after)
	defer follower.Close()
	for {
		events, ended, err := follower.Next(out.C.Ctx, out.Ticker.C)
		if err != nil {
			return nil, err
		}
		if ended != nil {
			if ended.Outcome.Error != nil {
				out.Add(wire.EventError, wire.Raw(ended.Outcome.Error), "")
			}
			return ended, nil
		}
		for _, event := range events {
			if mode := modeOf(event.Name); len(modes) == 0 || mode == wire.EventMetadata || mode == wire.EventWaits || slices.Contains(modes, mode) {
				out.AddLogged(event, idPrefix)
			}
		}
		// Clients time the heartbeats, so one is sent only for a tick.
		if len(events) == 0 || len(out.Buffer) > 0 {
			if err := out.Flush(); err != nil {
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
func (api *API) await(c *web.Call, run *queue.Run, strict bool) error {
	c.Writer.Header().Set("Location", locate(c, run)+"/join")
	follower := api.Queue.Follow(run.ID, queue.NoEvents)
	defer follower.Close()
	tick := time.NewTimer(headerDelay)
	defer tick.Stop()
	for {
		_, ended, err := follower.Next(c.Ctx, tick.C)
		if ended != nil && strict && ended.Outcome.Status == wire.RunInterrupted {
			return c.Reply(wire.Object{wire.KeyError: wire.Raw(wire.Cancelled(run.ID))})
		} else if ended != nil {
			var result wire.Object
			if result, err = api.Result(c.Ctx, ended); err == nil {
				return c.Reply(result)
			}
		}
		// Even a failure comes after a 200, or clients would start the run again.
		c.Start(http.StatusOK, "application/json")
		if err := cmp.Or(c.Send([]byte("\n")), err); err != nil {
			return err
		}
		tick.Reset(web.HeartbeatEvery)
	}
}

// streamThread numbers its events "run:id", so that a client can come back to any of them.
func (api *API) streamThread(c *web.Call, _ web.None) error {
	thread, err := c.Thread()
	if err != nil {
		return err
	}
	modes := c.List("stream_mode")
	for _, mode := range modes {
		if mode != "run_modes" && mode != "lifecycle" {
			return core.Unsupported("stream_mode %q is not supported on a thread; use run_modes or lifecycle", mode)
		}
	}
	var only []string
	if len(modes) > 0 && !slices.Contains(modes, "run_modes") {
		only = []string{wire.EventMetadata}
	}
	since, last, after, err := api.threadPosition(c, thread.ID)
	if err != nil {
		return err
	}
	runs := api.Queue.FollowThread(thread.ID, since)
	defer runs.Close()
	out, err := c.StartSSE()
	defer out.Ticker.Stop()
	for err == nil {
		var run *queue.Run
		if run, err = runs.Next(c.Ctx, out.Ticker.C); run != nil && c.Caller.Owns(run.Owner) {
			from := int64(queue.FromStart)
			if run.ID == last {
				from = after
			}
			err = api.relayOnThread(out, run.ID, from, only)
		}
		if err == nil {
			err = out.Flush()
		}
	}
	return err
}

func (api *API) relayOnThread(out *web.SSE, id string, after int64, modes []string) error {
	run, err := api.relay(out, id, after, id+":", modes)
	if errors.Is(err, queue.ErrEventsExpired) {
		out.Add(wire.EventError, wire.Raw(queue.ErrEventsExpired), "")
		return nil
	} else if err != nil {
		return err
	}
	out.Add(wire.EventMetadata, wire.Raw(wire.RunEnded{RunID: run.ID, Status: "run_done"}), "")
	return nil
}

// threadPosition reads the Last-Event-ID of a thread's stream.
func (api *API) threadPosition(c *web.Call, thread string) (since time.Time, run string, after int64, err error) {
	header := c.Request.Header.Get(wire.HeaderLastEventID)
	switch header {
	case "":
		return time.Now(), "", 0, nil
	case "-", "-1":
		return time.Time{}, "", 0, nil
	}
	run, event, _ := strings.Cut(header, ":")
	last, err := api.FindRun(c.Ctx, c.Caller, thread, run)
	if err != nil {
		return since, "", 0, err
	}
	after, err = lastEventID(event, last)
	return last.Updated.Add(-time.Nanosecond), run, after, err
}
