package core

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/server/internal/queue"
)

// Follower reads a run's events as clients see them. Dialects use it, and not the
// queue's own, whose events may be packed.
type Follower struct {
	log      *queue.Follower
	run      string
	unpacker unpacker
	// pending are read from the log and not yet returned.
	pending []runs.Event
	// lenient lets events be passed over until one can be unpacked.
	lenient bool
}

// Follow returns a follower of a run's events after the given ID. The caller closes it.
func (s *Service) Follow(run string, after int64) *Follower {
	return &Follower{log: s.Queue.Follow(run, after), run: run, unpacker: unpacker{service: s}, lenient: after == queue.FromStart}
}

// Close frees the follower.
func (f *Follower) Close() { f.log.Close() }

// Next returns more events, or else the run once it has ended and all its events
// have been returned, or else nothing at the next tick. It returns at most one large state at a time.
func (f *Follower) Next(ctx context.Context, tick <-chan time.Time) ([]runs.Event, *queue.Run, error) {
	for {
		if len(f.pending) == 0 {
			events, ended, err := f.log.Next(ctx, tick)
			if f.pending = events; len(events) == 0 {
				return nil, ended, err
			}
		}
		plain := slices.IndexFunc(f.pending, isPacked)
		if plain < 0 {
			plain = len(f.pending)
		}
		events := f.pending[:max(plain, 1)]
		if f.pending = f.pending[len(events):]; plain > 0 {
			return events, nil, nil
		}
		switch event, err := f.unpack(ctx, events[0]); {
		case err == nil:
			f.lenient = false
			return []runs.Event{event}, nil, nil
		case !errors.Is(err, errNoBase):
			return nil, nil, err
		case !f.lenient:
			return nil, nil, queue.ErrEventsExpired
		}
	}
}

func isPacked(event runs.Event) bool { return strings.HasPrefix(event.Name, packedMark) }

func (f *Follower) unpack(ctx context.Context, event runs.Event) (runs.Event, error) {
	var p packed
	if err := json.Unmarshal(event.Data, &p); err != nil {
		return event, err
	}
	if !p.Fresh && f.unpacker.last == nil && !f.lenient {
		if err := f.catchUp(ctx, event.ID); err != nil {
			return event, err
		}
	}
	state, err := f.unpacker.state(ctx, &p)
	if err != nil {
		return event, err
	}
	event.Name, event.Data = strings.TrimPrefix(event.Name, packedMark), f.unpacker.event(&p, state)
	return event, nil
}

// catchUp reads the packed events before one, for a follower that began after them.
func (f *Follower) catchUp(ctx context.Context, until int64) error {
	earlier := f.unpacker.service.Queue.Follow(f.run, queue.FromStart)
	defer earlier.Close()
	for {
		events, ended, err := earlier.Next(ctx, nil)
		if ended != nil || err != nil {
			return err
		}
		for _, event := range events {
			if event.ID >= until {
				return nil
			}
			var p packed
			if !isPacked(event) || json.Unmarshal(event.Data, &p) != nil {
				continue
			}
			if _, err := f.unpacker.state(ctx, &p); err != nil && !errors.Is(err, errNoBase) {
				return err
			}
		}
	}
}
