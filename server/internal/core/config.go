package core

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/recall"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/webhook"
	"github.com/fermata/fermata/store"
)

// Config configures a [Service]. Package server documents the fields, and has
// checked them and filled in their defaults.
type Config struct {
	Graphs          []fermata.AnyGraph
	Descriptions    map[string]string
	Store           store.Store
	Memory          recall.Config
	Options         fermata.Options
	BundleApprovals bool
	IgnoredInput    []string
	Logger          *slog.Logger
	Meter           metric.Meter

	Guarded map[string][]string
	// NamelessAdmin is what the deeds of an admin with no ID are recorded under.
	NamelessAdmin string
	Authorize     func(context.Context, Action) error

	Webhooks      webhook.AllowList
	WebhookSecret string

	StreamTTL, ThreadTTL time.Duration
	Limits               Limits
	// Limit, unless nil, returns the key and the size of a run's own limit.
	Limit func(*queue.Run) (key string, running int)
}

// Limits bound the work that callers can queue.
type Limits struct {
	Running, RunningPerCaller, Pending, RunsPerThread, StreamBytes int
}
