package runs

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// metrics measure the queue. No attribute holds an ID or an owner, so the number of
// series does not grow with use.
type metrics struct {
	depth    metric.Int64ObservableGauge
	age      metric.Float64ObservableGauge
	retries  metric.Int64Counter
	lateness metric.Float64Histogram
	observer metric.Registration
}

const (
	graphKey  = attribute.Key("fermata.graph")
	stateKey  = attribute.Key("fermata.run.state")
	reasonKey = attribute.Key("fermata.retry.reason")
)

func newMetrics(meter metric.Meter, backlog *backlog) (*metrics, error) {
	m := new(metrics)
	var errs [5]error
	m.depth, errs[0] = meter.Int64ObservableGauge("fermata.queue.depth", metric.WithUnit("{run}"),
		metric.WithDescription("Runs that have not ended, on all replicas."))
	m.age, errs[1] = meter.Float64ObservableGauge("fermata.queue.oldest", metric.WithUnit("s"),
		metric.WithDescription("Time for which the longest-waiting run has been in its state."))
	m.retries, errs[2] = meter.Int64Counter("fermata.queue.retries", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts after which a run went back to the queue."))
	m.lateness, errs[3] = meter.Float64Histogram("fermata.timer.lateness", metric.WithUnit("s"),
		metric.WithDescription("Time from the end of a timer or a deadline until its run was queued."),
		metric.WithExplicitBucketBoundaries(0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300))
	m.observer, errs[4] = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		m.observe(o, backlog.snapshot())
		return nil
	}, m.depth, m.age)
	return m, errors.Join(errs[:]...)
}

func (m *metrics) observe(o metric.Observer, tallies []tally) {
	type kind struct {
		graph string
		state State
	}
	sums := map[kind]tally{}
	for _, t := range tallies {
		k := kind{t.graph, t.state}
		sums[k] = tally{count: sums[k].count + t.count, stalest: earlier(sums[k].stalest, t.stalest)}
	}
	for k, sum := range sums {
		labels := metric.WithAttributes(graphKey.String(k.graph), stateKey.String(string(k.state)))
		o.ObserveInt64(m.depth, int64(sum.count), labels)
		o.ObserveFloat64(m.age, time.Since(sum.stalest).Seconds(), labels)
	}
}

func (m *metrics) retried(run *Run, reason retryReason) {
	m.retries.Add(context.Background(), 1, metric.WithAttributes(graphKey.String(run.Graph), reasonKey.String(string(reason))))
}

func (m *metrics) woke(graph string, late time.Duration) {
	m.lateness.Record(context.Background(), late.Seconds(), metric.WithAttributes(graphKey.String(graph)))
}

func (m *metrics) close() error { return m.observer.Unregister() }
