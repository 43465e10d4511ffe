package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

func (s *Server) cronRoutes() []route {
	return []route{
		jsonRoute("POST /runs/crons", "Run on a schedule, on a new thread each time", once(s, s.createCron)),
		jsonRoute("POST /threads/{thread_id}/runs/crons", "Run on a schedule, on one thread", once(s, s.createCron)),
		jsonRoute("POST /runs/crons/search", "Search crons", s.searchCrons),
		jsonRoute("POST /runs/crons/count", "Count crons", counting(s.matchCrons)),
		jsonRoute("PATCH /runs/crons/{cron_id}", "Change a cron", s.patchCron),
		jsonRoute("DELETE /runs/crons/{cron_id}", "Delete a cron", s.deleteCron),
	}
}

type cronJob struct {
	ledger.Versioned `json:"-"`
	Cron             wire.Cron `json:"cron"`
	Owner            string    `json:"owner,omitempty"`
	// Caller is who its runs are made as: its creator, until its owner changes it.
	Caller Caller `json:"caller"`
}

func (j *cronJob) Index() ledger.Index {
	c := j.Cron
	return ledger.Index{
		ID: c.CronID, Owner: j.Owner, Parent: deref(c.ThreadID), Holder: c.AssistantID,
		Created: c.CreatedAt, Due: deref(c.NextRunDate),
	}
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

var cronSyntax = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// plan sets the time of the cron's first run after now, if it is to have one.
func (j *cronJob) plan(now time.Time) error {
	c := &j.Cron
	c.NextRunDate = nil
	zone, err := time.LoadLocation(deref(c.Timezone))
	if err != nil || zone == time.Local {
		return invalid("timezone must be an IANA name such as Europe/Oslo, not %q", deref(c.Timezone))
	}
	if strings.Contains(c.Schedule, "=") {
		return invalid("give the zone in timezone, not in schedule")
	}
	schedule, err := cronSyntax.Parse(strings.ToLower(strings.TrimSpace(c.Schedule)))
	if err != nil {
		return invalid(`schedule %q is not a cron expression such as "0 9 * * mon-fri": %v`, c.Schedule, err)
	}
	next := schedule.Next(now.In(zone)).UTC()
	if next.IsZero() {
		return invalid("schedule %q names a date that never comes", c.Schedule)
	}
	if c.Enabled && (c.EndTime == nil || !next.After(*c.EndTime)) {
		c.NextRunDate = &next
	}
	return nil
}

func (s *Server) createCron(c *call, in wire.CronCreate) (wire.Cron, error) {
	if made, err := s.crons.Get(c.ctx, c.work); !errors.Is(err, ledger.ErrNotFound) {
		return deref(made).Cron, err
	}
	j := &cronJob{Owner: c.caller.ID, Cron: wire.Cron{CronID: c.work, Enabled: true, CreatedAt: time.Now().UTC()}}
	if id := c.r.PathValue("thread_id"); id != "" {
		thread, err := s.findThread(c.ctx, c.caller, id)
		if err != nil {
			return wire.Cron{}, err
		}
		j.Cron.ThreadID, j.Owner = &id, ownerOf(thread)
	}
	err := s.saveCron(c, j, in)
	return j.Cron, err
}

func (s *Server) patchCron(c *call, in wire.CronCreate) (wire.Cron, error) {
	return s.changeCron(c, func(j *cronJob) error { return s.saveCron(c, j, in) })
}

func (s *Server) deleteCron(c *call, _ none) (none, error) {
	_, err := s.changeCron(c, func(j *cronJob) error { return s.crons.Delete(c.ctx, j) })
	return none{}, err
}

func (s *Server) changeCron(c *call, change func(*cronJob) error) (changed wire.Cron, err error) {
	id := c.r.PathValue("cron_id")
	err = ledger.Retry(c.ctx, func() error {
		j, err := s.crons.Get(c.ctx, id)
		if errors.Is(err, ledger.ErrNotFound) || err == nil && !c.caller.owns(j.Owner) {
			return wire.Errorf(wire.CodeNotFound, "there is no cron %q", id)
		} else if err != nil {
			return err
		}
		err = change(j)
		changed = j.Cron
		return err
	})
	return changed, err
}

// saveCron lays the members that are set over the cron, checks it and stores it.
func (s *Server) saveCron(c *call, j *cronJob, in wire.CronCreate) error {
	in.OnCompletion = cmp.Or(in.OnRunCompleted, in.OnCompletion)
	in.AssistantID = cmp.Or(in.AssistantID, j.Cron.AssistantID)
	in.Metadata = merged(j.Cron.Metadata, in.Metadata)
	var given wire.Object
	_ = json.Unmarshal(c.body, &given) // it has been decoded once already
	payload, err := overlay(j.Cron.Payload, given, in.RunCreate)
	if err != nil {
		return err
	}
	if _, err := deref(in.EndTime).MarshalJSON(); err != nil {
		return invalid("end_time must be a time as in RFC 3339: %v", err)
	}
	if end, named := given["end_time"]; named && wire.IsNull(end) {
		j.Cron.EndTime = nil
	}
	checked, _, err := s.prepareRun(c.ctx, c.caller, payload)
	if err != nil {
		return err
	}
	cron := &j.Cron
	cron.AssistantID, cron.Payload, cron.Metadata = checked.AssistantID, payload, payload.Metadata
	cron.Schedule, cron.EndTime = cmp.Or(in.Schedule, cron.Schedule), cmp.Or(in.EndTime, cron.EndTime)
	cron.Enabled, cron.UpdatedAt = *cmp.Or(in.Enabled, &cron.Enabled), time.Now().UTC()
	if in.Timezone != "" {
		cron.Timezone = &in.Timezone
	}
	if j.Version() == 0 || !c.caller.Admin {
		j.Caller = c.caller
	}
	if err := j.plan(cron.UpdatedAt); err != nil {
		return err
	}
	return s.crons.Save(c.ctx, j)
}

// overlay also takes the members as they were given, since encoding the patch leaves out false and empty ones.
func overlay(base wire.RunCreate, given wire.Object, patch wire.RunCreate) (result wire.RunCreate, err error) {
	var members wire.Object
	given = maps.Clone(given)
	maps.DeleteFunc(given, func(_ string, value json.RawMessage) bool { return wire.IsNull(value) })
	for _, layer := range []json.RawMessage{wire.Raw(base), wire.Raw(given), wire.Raw(patch)} {
		if err := json.Unmarshal(layer, &members); err != nil {
			return result, err
		}
	}
	err = json.Unmarshal(wire.Raw(members), &result)
	return result, err
}

func (s *Server) matchCrons(c *call, search wire.CronSearch) ([]wire.Cron, error) {
	if graph := s.graphs[search.AssistantID]; graph != nil {
		search.AssistantID = graph.assistantID
	}
	jobs, err := s.crons.List(c.ctx, ledger.Query{Owner: c.caller.scope()})
	var matches []wire.Cron
	for _, j := range jobs {
		cron, thread := j.Cron, deref(j.Cron.ThreadID)
		if cmp.Or(search.AssistantID, cron.AssistantID) == cron.AssistantID && cmp.Or(search.ThreadID, thread) == thread &&
			*cmp.Or(search.Enabled, &cron.Enabled) == cron.Enabled && hasAll(cron.Metadata, search.Metadata) {
			matches = append(matches, cron)
		}
	}
	return matches, err
}

var cronOrders = map[string]func(a, b wire.Cron) int{
	"cron_id":       func(a, b wire.Cron) int { return cmp.Compare(a.CronID, b.CronID) },
	"assistant_id":  func(a, b wire.Cron) int { return cmp.Compare(a.AssistantID, b.AssistantID) },
	"thread_id":     func(a, b wire.Cron) int { return cmp.Compare(deref(a.ThreadID), deref(b.ThreadID)) },
	"next_run_date": func(a, b wire.Cron) int { return deref(a.NextRunDate).Compare(deref(b.NextRunDate)) },
	"end_time":      func(a, b wire.Cron) int { return deref(a.EndTime).Compare(deref(b.EndTime)) },
	"created_at":    func(a, b wire.Cron) int { return a.CreatedAt.Compare(b.CreatedAt) },
	"updated_at":    func(a, b wire.Cron) int { return a.UpdatedAt.Compare(b.UpdatedAt) },
}

func (s *Server) searchCrons(c *call, search wire.CronSearch) (wire.List[wire.Cron], error) {
	matches, err := s.matchCrons(c, search)
	if err != nil {
		return nil, err
	}
	return pageOf(c, matches, search.Paging, cronOrders)
}

// fireCrons makes one run for each cron that is due, however many times were missed.
func (s *Server) fireCrons(ctx context.Context) error {
	due, err := s.crons.List(ctx, ledger.Query{DueBy: time.Now()})
	for _, j := range due {
		if a, lookup := s.assistants.Get(ctx, j.Cron.AssistantID); lookup == nil && s.graphs[a.Current.GraphID] == nil {
			continue // it is for replicas with other graphs
		}
		err = errors.Join(err, s.fireCron(ctx, j))
	}
	return err
}

func (s *Server) fireCron(ctx context.Context, j *cronJob) error {
	request := j.Cron.Payload
	request.Metadata = merged(request.Metadata, wire.Object{"cron_id": wire.Raw(j.Cron.CronID)})
	// Every replica derives the same ID, so only the first makes the run.
	_, err := s.submit(ctx, submission{
		id: derivedID("cron", j.Cron.CronID, j.Cron.NextRunDate.Format(time.RFC3339Nano)), fingerprint: "cron",
		thread: deref(j.Cron.ThreadID), request: request, caller: j.Caller,
	})
	if err != nil {
		if refusal := classify(err); refusal == nil || refusal.Code == wire.CodeUnavailable {
			return err
		}
		s.config.Logger.WarnContext(ctx, "skipped a cron's run", "cron", j.Cron.CronID, "error", err)
	}
	planning := j.plan(time.Now())
	if err := s.crons.Save(ctx, j); !errors.Is(err, ledger.ErrConflict) {
		return errors.Join(planning, err)
	}
	return nil
}
