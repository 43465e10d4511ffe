package langgraph

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fermata/fermata/server/internal/ledger"
	"github.com/fermata/fermata/server/internal/queue"
)

// turns numbers a thread's runs from 1, so that the seq of its events rises from
// run to run. A run gets its number when a command or a subscriber first meets
// it, and so a thread that only the classic routes use has no such record.
type turns struct {
	ledger.Versioned `json:"-"`
	Thread           string `json:"thread"`
	Last             int64  `json:"last"`
	// Recent are the runs of the latest turns, oldest first.
	Recent []string `json:"recent"`
	// Taken is a moment during the last turn.
	Taken time.Time `json:"taken"`
	// Watched is the last turn whose end was sent to a subscriber to status alone.
	Watched int64 `json:"watched,omitempty"`
}

// recentTurns is how many runs back a subscriber can begin.
const recentTurns = 100

func (t *turns) Index() ledger.Index { return ledger.Index{ID: t.Thread, Parent: t.Thread} }

func (t *turns) first() int64 { return t.Last - int64(len(t.Recent)) + 1 }

// of returns a run's turn, or 0.
func (t *turns) of(run string) int64 {
	if i := slices.Index(t.Recent, run); i >= 0 {
		return t.first() + int64(i)
	}
	return 0
}

func (api *API) turnTable() ledger.Table[*turns] {
	return ledger.Table[*turns]{Ledger: api.Ledger, Kind: "turns"}
}

func (api *API) turnsOf(ctx context.Context, thread string) (*turns, error) {
	t, err := api.turnTable().Get(ctx, thread)
	if errors.Is(err, ledger.ErrNotFound) {
		return &turns{Thread: thread}, nil
	}
	return t, err
}

// changeTurns saves a thread's turns if change reports that it changed them.
func (api *API) changeTurns(ctx context.Context, thread string, change func(*turns) bool) error {
	return ledger.Retry(ctx, func() error {
		t, err := api.turnsOf(ctx, thread)
		if err != nil || !change(t) {
			return err
		}
		return api.turnTable().Save(ctx, t)
	})
}

// takeTurn returns the turn of a run that has started, which is the next if it
// had none. It returns 0 for a run that was over before the last turn began.
func (api *API) takeTurn(ctx context.Context, run *queue.Run) (turn int64, err error) {
	err = api.changeTurns(ctx, run.Thread, func(t *turns) bool {
		if turn = t.of(run.ID); turn != 0 || run.Ended() && run.Updated.Before(t.Taken) && !isCommanded(run) {
			return false
		}
		t.Last++
		t.Recent, t.Taken, turn = append(t.Recent[max(len(t.Recent)-recentTurns+1, 0):], run.ID), run.Updated, t.Last
		return true
	})
	return turn, err
}

// placeRun returns a run's turn or, while it waits, the earliest that it can get.
func (api *API) placeRun(ctx context.Context, run *queue.Run) (int64, error) {
	if !run.Waiting() {
		return api.takeTurn(ctx, run)
	}
	active, err := api.Queue.Active(ctx, run.Thread)
	if err != nil {
		return 0, err
	}
	// Read after the lane, so that a run which still waits is surely behind the active one.
	if run, err = api.Queue.Get(ctx, run.ID); err != nil {
		return 0, err
	}
	if !run.Waiting() || active == "" {
		return api.takeTurn(ctx, run)
	}
	ahead, err := api.Queue.Get(ctx, active)
	if err != nil {
		return 0, err
	}
	turn, err := api.takeTurn(ctx, ahead)
	return turn + 1, err
}

func (api *API) forgetTurns(ctx context.Context, thread string) error {
	return api.turnTable().DeleteAll(ctx, ledger.Query{Parent: thread})
}
