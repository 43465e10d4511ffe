package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/runs"
	"github.com/fermata/fermata/recall"
	"github.com/fermata/fermata/runner"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/queue"
	"github.com/fermata/fermata/server/internal/webhook"
	"github.com/fermata/fermata/store"
)

// Config configures a [Server]. Only Store is required.
type Config struct {
	// Graphs are served under their names, which clients use as graph IDs. With
	// none, the server only shows the threads that the store holds.
	Graphs []fermata.AnyGraph
	// Descriptions say, by name, what graphs are for. Other agents read them in
	// the list of MCP tools and on A2A cards.
	Descriptions map[string]string
	// Store keeps the threads. On SQLite and PostgreSQL it also keeps the runs,
	// assistants and crons, through any wrapper with the method Unwrap() store.Store.
	// With any other store those are kept in memory.
	Store store.Store
	// Memory configures the long-term memory that the /store routes reach. Give
	// it the Embedder that the graphs use.
	Memory recall.Config
	// Options are the defaults of every run. LeaseTTL is also how long a replica
	// may be silent before others take over its runs.
	Options fermata.Options
	// BundleApprovals shows the tool approvals that are open together as one
	// interrupt with several requests, to be answered at once. Front ends that
	// answer without naming an interrupt, as agent-chat-ui does, need it for a
	// reply that makes several gated calls.
	BundleApprovals bool
	// IgnoredInput names fields that clients may write though a graph's state lacks
	// them, such as the "tools" that CopilotKit always sends. They are dropped. Any
	// other such field is refused.
	IgnoredInput []string
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// MeterProvider measures requests and the queue. It defaults to [otel.GetMeterProvider].
	MeterProvider metric.MeterProvider

	// APIKeys are secrets that give access to everything. A client sends one in
	// X-Api-Key, or as a bearer token.
	APIKeys []string
	// Authenticate says who sent a request that has none of the APIKeys. Any
	// error refuses the request, and is not shown to the client.
	Authenticate func(*http.Request) (Caller, error)
	// Guarded names the graphs whose questions have audiences, each with its input
	// fields. A caller who is no admin can then only run such a graph with those
	// fields, answer, signal and cancel, and only add the user's own messages to a
	// conversation. Otherwise the owner of a thread could edit a way past the question.
	Guarded map[string][]string
	// Authorize, if set, is asked about each action that the rules above allow, an
	// admin's too. An error refuses it, and its text is shown to the client. It may be
	// asked several times for one request, and is asked each time that a cron fires.
	Authorize func(ctx context.Context, action Action) error
	// Insecure allows serving beyond loopback with neither APIKeys nor
	// Authenticate, as behind a proxy that does the checking.
	Insecure bool
	// Hosts are the names under which the server may be reached, besides
	// localhost and IP addresses. If it is empty, a server that authenticates or
	// is Insecure answers to any name.
	Hosts []string
	// Origins are the web origins, such as "https://app.example.com", whose
	// pages may call the server. Each may hold one "*".
	Origins []string

	// Webhooks are the URLs at or below which a run's webhook may be.
	Webhooks []string
	// WebhookSecret, if set, signs each webhook. See [VerifyWebhook]. With one of
	// the form "whsec_...", the Standard Webhooks libraries can verify it too.
	WebhookSecret string

	// StreamTTL is how long a run's events can be replayed after it has ended.
	// The default is ten minutes.
	StreamTTL time.Duration
	// ThreadTTL deletes a thread that this server made once it has not changed
	// for so long, unless the client chose a time. Zero keeps threads for good.
	ThreadTTL time.Duration

	Limits Limits
	// KeyLimit, if set, is asked as each run is accepted for a limit of its own, such as one
	// for each customer or for each system that runs call. It holds across replicas.
	KeyLimit func(Run) runner.KeyLimit
}

// Limits bound what clients can make a server do. Zero means the default.
type Limits struct {
	// BodyBytes is the largest request body. The default is 8 MiB.
	BodyBytes int
	// Depth is how deeply a request's JSON may nest. The default is 100.
	Depth int
	// Running is how many runs of each graph one replica executes at once. The
	// default, and on PostgreSQL the most, is 10,000.
	Running int
	// RunningPerCaller is how many runs on one caller's threads execute at once, on all
	// replicas together. The default is no limit.
	RunningPerCaller int
	// Pending is about how many runs may wait to start. The default is 100,000.
	Pending int
	// RunsPerThread is how many unfinished runs a thread may have. The default is 100.
	RunsPerThread int
	// StreamBytes is how much of a run's latest events is kept. The default is 64 MiB.
	StreamBytes int
	// Stall is how long a client may take to send its body, or to accept one
	// write of a reply. The default is 30 seconds.
	Stall time.Duration
}

func (c Config) withDefaults() Config {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.MeterProvider == nil {
		c.MeterProvider = otel.GetMeterProvider()
	}
	c.Options.LeaseTTL = cmp.Or(c.Options.LeaseTTL, journal.DefaultLeaseTTL)
	c.StreamTTL = cmp.Or(c.StreamTTL, 10*time.Minute)
	c.Limits = Limits{
		BodyBytes:        cmp.Or(c.Limits.BodyBytes, 8<<20),
		Depth:            cmp.Or(c.Limits.Depth, 100),
		Running:          cmp.Or(c.Limits.Running, 10_000),
		RunningPerCaller: c.Limits.RunningPerCaller,
		Pending:          cmp.Or(c.Limits.Pending, 100_000),
		RunsPerThread:    cmp.Or(c.Limits.RunsPerThread, 100),
		StreamBytes:      cmp.Or(c.Limits.StreamBytes, 64<<20),
		Stall:            cmp.Or(c.Limits.Stall, 30*time.Second),
	}
	return c
}

func (c Config) validate() error {
	var problems []error
	if c.Store == nil {
		problems = append(problems, errors.New("there is no Store; memory.New makes one that needs no set-up"))
	}
	problems = append(problems, runs.CheckGraphs(c.Graphs)...)
	for _, key := range c.APIKeys {
		if strings.TrimSpace(key) == "" {
			problems = append(problems, errors.New("one of the APIKeys is empty"))
		}
	}
	for _, origin := range c.Origins {
		if _, host, ok := strings.Cut(normalOrigin(origin), "://"); origin != "*" && (!ok || strings.Contains(host, "/")) {
			problems = append(problems, fmt.Errorf("origin %q must look like https://app.example.com", origin))
		}
	}
	l := c.Limits
	if min(l.BodyBytes, l.Depth, l.Running, l.RunningPerCaller, l.Pending, l.RunsPerThread, l.StreamBytes) < 0 ||
		min(l.Stall, c.StreamTTL, c.ThreadTTL, c.Options.LeaseTTL) < 0 {
		problems = append(problems, errors.New("a limit or a time is negative"))
	}
	return errors.Join(problems...)
}

// core returns the part of the configuration that is not about HTTP.
func (c Config) core(webhooks webhook.AllowList) core.Config {
	var limit func(*queue.Run) (string, int)
	if c.KeyLimit != nil {
		limit = func(run *queue.Run) (string, int) {
			chosen := c.KeyLimit(runOf(run))
			return chosen.Key, chosen.Running
		}
	}
	return core.Config{
		Descriptions: c.Descriptions, Guarded: c.Guarded, Authorize: c.authorizer(), NamelessAdmin: c.namelessAdmin(), Limit: limit,
		Graphs: c.Graphs, Store: c.Store, Memory: c.Memory, Options: c.Options, BundleApprovals: c.BundleApprovals, Logger: c.Logger,
		IgnoredInput: c.IgnoredInput, Meter: c.MeterProvider.Meter("github.com/fermata/fermata/server"),
		Webhooks: webhooks, WebhookSecret: c.WebhookSecret, StreamTTL: c.StreamTTL, ThreadTTL: c.ThreadTTL,
		Limits: core.Limits{
			Running: c.Limits.Running, RunningPerCaller: c.Limits.RunningPerCaller,
			Pending: c.Limits.Pending, RunsPerThread: c.Limits.RunsPerThread, StreamBytes: c.Limits.StreamBytes,
		},
	}
}
