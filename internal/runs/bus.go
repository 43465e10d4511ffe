package runs

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"time"
)

// maxPayload keeps a notification under PostgreSQL's limit of 8000 bytes.
const maxPayload = 6000

// bus passes signals between replicas, by LISTEN and NOTIFY. A signal is sent with the
// write that it tells of. One that is lost only delays its watchers until they poll.
type bus struct {
	q               *Queue
	conns           *connections
	channel, sender string
	listening       atomic.Bool
}

func newBus(q *Queue, conns *connections, schema string) *bus {
	return &bus{q: q, conns: conns, channel: "fermata_" + digest(schema), sender: rand.Text()}
}

// publishing sends JSON arrays of the sender and then signals.
func (b *bus) publishing(signals []string) []*statement {
	if len(signals) == 0 {
		return nil
	}
	var payloads []string
	payload := []byte(`["` + b.sender + `"`)
	start := len(payload)
	for i, signal := range signals {
		quoted, _ := json.Marshal(signal) //nolint:errchkjson // a string always encodes
		payload = append(append(payload, ','), quoted...)
		if len(payload) > maxPayload || i == len(signals)-1 {
			payloads, payload = append(payloads, string(payload)+"]"), payload[:start]
		}
	}
	return []*statement{sqlOf("SELECT count(pg_notify(?, payload)) FROM unnest(?::text[]) AS payload", b.channel, payloads)}
}

func (b *bus) listen() {
	for ctx := b.q.life; ; {
		b.q.warn("hear other replicas; polling meanwhile", b.hear(ctx))
		if !sleep(ctx, time.Second) {
			return
		}
	}
}

func (b *bus) hear(ctx context.Context) error {
	conn, err := timedValue(ctx, b.q.Patience(), b.conns.own)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	defer b.listening.Store(false)
	for {
		// Saying it again whenever all is quiet shows that the connection still leads somewhere.
		err := Timed(ctx, b.q.Patience(), func(ctx context.Context) error {
			_, err := conn.Exec(ctx, "LISTEN "+b.channel)
			return err
		})
		if err != nil {
			return err
		}
		b.listening.Store(true)
		for err == nil {
			err = Timed(ctx, b.q.Patience(), func(ctx context.Context) error {
				notification, err := conn.WaitForNotification(ctx)
				if err == nil {
					b.pass(notification.Payload)
				}
				return err
			})
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

func (b *bus) pass(payload string) {
	var signals []string
	if strings.HasPrefix(payload, `["`+b.sender) || json.Unmarshal([]byte(payload), &signals) != nil || len(signals) == 0 {
		return
	}
	for _, signal := range signals[1:] {
		b.q.heard(signal)
	}
}
