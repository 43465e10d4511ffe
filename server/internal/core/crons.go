package core

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/schedule"
)

// CronJob is the stored record of a cron.
type CronJob struct {
	ledger.Versioned `json:"-"`
	Cron             wire.Cron `json:"cron"`
	Owner            string    `json:"owner,omitempty"`
	// Caller is who its runs are made as: its creator, until its owner changes it.
	Caller Caller `json:"caller"`
}

// Index implements [ledger.Record].
func (j *CronJob) Index() ledger.Index {
	c := j.Cron
	return ledger.Index{
		ID: c.CronID, Owner: j.Owner, Parent: Deref(c.ThreadID), Holder: c.AssistantID,
		Created: c.CreatedAt, Due: Deref(c.NextRunDate),
	}
}

// Plan sets the time of the cron's first run after now, if it is to have one.
func (j *CronJob) Plan(now time.Time) error {
	c := &j.Cron
	c.NextRunDate = nil
	zone, err := time.LoadLocation(Deref(c.Timezone))
	if err != nil || zone == time.Local {
		return Invalid("timezone must be an IANA name such as Europe/Oslo, not %q", Deref(c.Timezone))
	}
	if strings.Contains(c.Schedule, "=") {
		return Invalid("give the zone in timezone, not in schedule")
	}
	times, err := schedule.Parse(c.Schedule, zone)
	if err != nil {
		return Invalid(`schedule %q is not a cron expression such as "0 9 * * mon-fri": %v`, c.Schedule, err)
	}
	next := times.Next(now)
	if next.IsZero() {
		return Invalid("schedule %q names a date that never comes", c.Schedule)
	}
	if c.Enabled && (c.EndTime == nil || !next.After(*c.EndTime)) {
		c.NextRunDate = &next
	}
	return nil
}

// fireCrons makes one run for each cron that is due, however many times were missed.
func (s *Service) fireCrons(ctx context.Context) error {
	due, err := s.Crons.List(ctx, ledger.Query{DueBy: time.Now()})
	for _, j := range due {
		if a, lookup := s.Assistants.Get(ctx, j.Cron.AssistantID); lookup == nil && s.Graphs[a.Current.GraphID] == nil {
			continue // it is for replicas with other graphs
		}
		err = errors.Join(err, s.fireCron(ctx, j))
	}
	return err
}

func (s *Service) fireCron(ctx context.Context, j *CronJob) error {
	request := j.Cron.Payload
	request.Metadata = Merged(request.Metadata, wire.Object{"cron_id": wire.Raw(j.Cron.CronID)})
	// Every replica derives the same ID, so only the first makes the run.
	_, err := s.Submit(ctx, Submission{
		ID: DerivedID("cron", j.Cron.CronID, j.Cron.NextRunDate.Format(time.RFC3339Nano)), Fingerprint: "cron",
		Thread: Deref(j.Cron.ThreadID), Request: request, Caller: j.Caller,
	})
	if err != nil {
		if refusal := Classify(err); refusal == nil || refusal.Code == wire.CodeUnavailable {
			return err
		}
		s.Config.Logger.WarnContext(ctx, "skipped a cron's run", "cron", j.Cron.CronID, "error", err)
	}
	planning := j.Plan(time.Now())
	if err := s.Crons.Save(ctx, j); !errors.Is(err, ledger.ErrConflict) {
		return errors.Join(planning, err)
	}
	return nil
}
