package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/fermata/fermata/bench/internal/job"
)

func oneStep(ctx dbos.Context, count int) (int, error) {
	return dbos.RunAsStep(ctx, func(context.Context) (int, error) { return count + 1, nil }, dbos.WithStepName("step"))
}

// serveDBOS starts a workflow for each request and waits for it, until the process is
// stopped. It uses no queue, which is DBOS's cheapest way.
func serveDBOS(url, port string) error {
	quiet := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	durable, err := dbos.NewContext(context.Background(), dbos.Config{AppName: "bench", DatabaseURL: url, Logger: quiet})
	if err != nil {
		return err
	}
	dbos.RegisterWorkflow(durable, oneStep)
	if err := dbos.Launch(durable); err != nil {
		return err
	}
	defer func() { _ = dbos.Shutdown(durable, 10*time.Second) }()
	return job.ServeRuns(context.Background(), port, func(_ context.Context, count int) (int, error) {
		workflow, err := dbos.RunWorkflow(durable, oneStep, count)
		if err != nil {
			return 0, err
		}
		return workflow.GetResult()
	})
}
