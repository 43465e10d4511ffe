package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/term"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
	"github.com/fermata/fermata/telemetry"
	"github.com/fermata/fermata/telemetry/prom"
)

const inspectorPath = "/ui/"

type serveFlags struct {
	addr, metrics       string
	logFormat, logLevel choice
	threadTTL           age
	config              server.Config
}

func (p program) serve() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the graphs over HTTP, with the inspector",
		Long: `Serve the graphs over HTTP, with the inspector. On SIGTERM or an interrupt it takes no new
runs and gives those in progress 20 seconds; the next start, or another replica, carries on the rest.

Every flag can also come from the environment: --api-key from FERMATA_API_KEY, and so on, with
commas between several values. FERMATA_WEBHOOK_SECRET signs webhooks.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return p.runServer(cmd, &f) },
	}
	addStoreFlags(cmd, true)
	flags := cmd.Flags()
	flags.StringVar(&f.addr, "addr", server.DefaultAddr, "listen on this `address`; a port alone means loopback")
	flags.StringSliceVar(&f.config.APIKeys, flagAPIKey, nil, "let in only those who send this `key`")
	flags.BoolVar(&f.config.Insecure, "insecure", false, "serve beyond loopback with no key, as behind a proxy that checks callers")
	flags.StringSliceVar(&f.config.Hosts, "host", nil, "answer to this host `name`, besides localhost and IP addresses")
	flags.StringSliceVar(&f.config.Origins, "cors-origin", nil, "let the pages of this `origin` call the server")
	flags.StringSliceVar(&f.config.Webhooks, "webhook", nil, "allow webhooks at or below this `URL`")
	flags.StringSliceVar(&f.config.IgnoredInput, "ignore-input", nil, "drop this `field` from input to a graph whose state lacks it, rather than refuse it")
	flags.Var(&f.threadTTL, "thread-ttl", "delete new threads once they have been unchanged for so long, such as 30d")
	flags.StringVar(&f.metrics, "metrics", "", "serve Prometheus metrics, with no key, at /metrics on this `address`")
	f.logFormat.chosen, f.logLevel.chosen = []string{"text"}, []string{"info"}
	addChoice(cmd, &f.logFormat, "log-format", "how to log", "text", "json")
	addChoice(cmd, &f.logLevel, "log-level", "the least to log", "debug", "info", "warn", "error")
	return cmd
}

func (p program) runServer(cmd *cobra.Command, f *serveFlags) (err error) {
	if err := fromEnv(cmd); err != nil {
		return err
	}
	t := target{store: cmd.Flag(flagStore).Value.String()}
	t.create, _ = cmd.Flags().GetBool(flagCreate) // serve has it
	if t.store == "" && !cmd.Flag(flagStore).Changed {
		t.store, t.create = cmp.Or(p.Store, "memory"), true
	}
	opened, err := openStore(cmd.Context(), t, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opened.Close()) }()
	// What Setup makes must last while runs drain.
	lasting, end := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer end()

	config := f.config
	config.Store, config.Logger = opened, f.logger(term.NewWriter(cmd.ErrOrStderr()))
	config.ThreadTTL, config.WebhookSecret = time.Duration(f.threadTTL), os.Getenv("FERMATA_WEBHOOK_SECRET")
	if err := p.withGraphs(lasting, &config); err != nil {
		return err
	}
	config.Options.Interceptors = append(config.Options.Interceptors, telemetry.Logs(config.Logger))
	if f.metrics != "" {
		stop, err := serveMetrics(f.metrics, &config)
		if err != nil {
			return err
		}
		defer stop()
	}
	if _, forgets := opened.(*memory.Store); forgets {
		config.Logger.Warn("threads are kept in memory, and are lost when the server stops; --store keeps them")
	}
	return listenAndServe(cmd, config, f.addr, func(out *term.Writer, address string) {
		graphs := slices.Sorted(maps.Keys(byName(config.Graphs)))
		config.Logger.Info("serving", "url", address, "graphs", graphs)
		if f.logFormat.String() == "text" {
			out.Printf("Serving %s\n  Inspector: %s%s\n  API:       %[2]s\n", strings.Join(graphs, ", "), address, inspectorPath)
		}
	})
}

func (f *serveFlags) logger(w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.logLevel.String())) // the flag takes only levels
	if f.logFormat.String() == "json" {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}

// listenAndServe serves until the command's context ends, and then drains.
func listenAndServe(cmd *cobra.Command, config server.Config, addr string, announce func(out *term.Writer, address string)) error {
	ctx := cmd.Context()
	srv, err := server.New(ctx, config)
	if err != nil {
		return err
	}
	listener, err := srv.Listen(addr)
	if err != nil {
		hint := "--addr chooses another address"
		if !is[*net.OpError](err) && cmd.Flag("insecure") != nil {
			hint = "see --addr, --api-key and --insecure"
		}
		return errors.Join(fmt.Errorf("%w (%s)", err, hint), srv.Shutdown(ctx))
	}
	announce(term.NewWriter(cmd.OutOrStdout()), urlOf(listener))
	defer context.AfterFunc(ctx, func() { config.Logger.Info("draining") })()
	return srv.Serve(ctx, listener)
}

func urlOf(listener net.Listener) string {
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && addr.IP.IsUnspecified() {
		return "http://localhost:" + strconv.Itoa(addr.Port)
	}
	return "http://" + listener.Addr().String()
}

// serveMetrics has a listener of its own, so that a scraper needs no key to the threads.
func serveMetrics(addr string, config *server.Config) (stop func(), err error) {
	provider, handler, err := prom.NewProvider(prom.Config{})
	if err != nil {
		return nil, err
	}
	measure, err := telemetry.Metrics(telemetry.MetricConfig{Provider: provider})
	if err != nil {
		return nil, err
	}
	if !strings.Contains(addr, ":") {
		addr = "127.0.0.1:" + addr
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	config.Options.Interceptors = append(config.Options.Interceptors, measure)
	config.MeterProvider = provider
	config.Logger.Info("serving metrics", "url", urlOf(listener)+"/metrics")

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", handler)
	web := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			config.Logger.Error("stopped serving metrics", "error", err)
		}
	})
	return func() {
		_ = web.Close() // a scrape that is cut short is repeated
		serving.Wait()
	}, nil
}
