package pgqueue

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// maxPayload keeps a notification under PostgreSQL's limit of 8000 bytes.
const maxPayload = 7000

// bus passes signals between replicas. It sends them apart from the writes they
// tell of, and many at once, because commits that notify wait for one another.
type bus struct {
	pool      *pgxpool.Pool
	logger    *slog.Logger
	channel   string
	sender    string
	loops     sync.WaitGroup
	listening atomic.Bool

	mu sync.Mutex
	// unsent is nil unless the bus is started.
	unsent map[string]struct{}
	wake   chan struct{}
}

func newBus(config Config) *bus {
	return &bus{
		pool: config.Pool, logger: config.Logger, channel: "fermata_" + digest(config.Schema), sender: config.Worker,
		wake: make(chan struct{}, 1),
	}
}

func (b *bus) start(ctx context.Context, heard func(string)) {
	b.take()
	b.loops.Go(func() {
		for ctx.Err() == nil {
			err := b.listen(ctx, heard)
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
				b.logger.Warn("lost the connection that hears other replicas; polling meanwhile", "error", err)
			}
		}
	})
	b.loops.Go(func() {
		for {
			select {
			case <-b.wake:
				b.send(ctx, b.take())
			case <-ctx.Done():
				return
			}
		}
	})
}

// Listening reports whether signals from other replicas arrive.
func (b *bus) Listening() bool { return b.listening.Load() }

// Publish sends a signal soon.
func (b *bus) Publish(signal string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.unsent == nil {
		return
	}
	b.unsent[signal] = struct{}{}
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (b *bus) take() map[string]struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	signals := b.unsent
	b.unsent = map[string]struct{}{}
	return signals
}

// send writes payloads of lines: the sender, then one signal a line.
func (b *bus) send(ctx context.Context, signals map[string]struct{}) {
	payloads := []string{b.sender}
	for signal := range signals {
		if len(payloads[len(payloads)-1])+len(signal) > maxPayload {
			payloads = append(payloads, b.sender)
		}
		payloads[len(payloads)-1] += "\n" + signal
	}
	// Watchers also poll, so a signal that is lost only delays them.
	_, _ = b.pool.Exec(ctx, "SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload", b.channel, payloads)
}

func (b *bus) listen(ctx context.Context, heard func(string)) error {
	conn, err := ownConnection(ctx, b.pool)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "LISTEN "+b.channel); err != nil {
		return err
	}
	b.listening.Store(true)
	defer b.listening.Store(false)
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		if sender, signals, _ := strings.Cut(notification.Payload, "\n"); sender != b.sender {
			for signal := range strings.SplitSeq(signals, "\n") {
				heard(signal)
			}
		}
	}
}
