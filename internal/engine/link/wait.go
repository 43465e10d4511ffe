package link

import (
	"context"
	"encoding/json"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/store"
)

// A called thread keeps no time and takes no mail of its own. It lists what it waits for,
// its caller opens a wait of its own for each, and sends back how that was settled.

// Wait is a sleep, receive, drain, race or backoff of a remote graph. Its timers are by the
// remote clock, so only how long after Began they end means anything to the caller.
type Wait struct {
	journal.Wait
	Kind journal.CallKind `json:"kind"`
	// Finished is the arm of a future that has finished, and wins unless mail has.
	Finished *int `json:"finished,omitempty"`
}

// WaitsOf returns what a called thread waits for, apart from its plain questions.
func WaitsOf(m *journal.Machine) (waits []Wait) {
	for a := range m.Root.Open() {
		if a.Wait == nil {
			continue
		}
		wait := Wait{Wait: *a.Wait, Kind: journal.ParseKey(a.Name).Kind}
		wait.Within = m.PathOfWait(a)
		if a.BackingOff() {
			wait.Kind = journal.CallSleep
		}
		if arm, _ := a.FirstFinished(a.Wait); arm >= 0 && a.Wait.TakesMail() {
			wait.Finished = &arm
		}
		waits = append(waits, wait)
	}
	return waits
}

// Settlement is how a question or a wait ended on the caller's thread.
type Settlement struct {
	// Won is the arm. Value is an answer, a signal, or the array of a drain's signals.
	Won   int             `json:"won,omitempty"`
	Value json.RawMessage `json:"value,omitempty"`
	// By is who sent it, and At when, in microseconds since 1970.
	By string `json:"by,omitempty"`
	At int64  `json:"at,omitempty"`
	// Senders are as in [Delivery], now that the caller has taken this.
	Senders []string `json:"senders,omitempty"`
}

// Settlements are keyed by the remote ID of the question or wait.
type Settlements map[string]Settlement

// WaitsChanged is the value of a custom event, by which a called thread says in mid-run
// that its caller should look at its waits again.
type WaitsChanged struct{}

// RelayTopic carries [Settlements] to a called thread that is running. They travel as
// signals that nothing waits for, which never make a thread due.
const RelayTopic = "__caller__"

// Relay gives settlements to the run that is at work on a called thread. If it misses
// them, the caller's next entry brings them again.
func Relay(ctx context.Context, box store.Mailbox, thread string, settled Settlements) error {
	value, err := codec.Marshal(settled)
	if err != nil {
		return err
	}
	return journal.Post(ctx, box, thread, journal.Letter{
		Kind: store.MailSignal, Topic: RelayTopic, Sent: time.Now().UnixMicro(), Content: journal.Content{Value: value},
	})
}
