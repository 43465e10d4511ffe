// Command golang is the contender for the peers written in Go: "golang eino" or
// "golang dbos".
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/cloudwego/eino/compose"
	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/fermata/fermata/bench/internal/job"
)

func main() {
	if len(os.Args) == 4 && os.Args[1] == "serve-dbos" {
		log.Fatal(serveDBOS(os.Args[2], os.Args[3]))
	}
	var works job.Works
	switch strings.Join(os.Args[1:], " ") {
	case "eino":
		works = job.Works{"loop": einoLoop, "versions": version("Eino", "github.com/cloudwego/eino")}
	case "dbos":
		d := new(durable)
		works = job.Works{"loop": d.loop, "close": d.close, "versions": version("DBOS for Go", "github.com/dbos-inc/dbos-transact-golang")}
	default:
		log.Fatal("usage: golang eino|dbos")
	}
	if err := works.Serve(os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func version(name, module string) func(job.Job) (job.Reply, error) {
	return func(job.Job) (job.Reply, error) {
		if build, ok := debug.ReadBuildInfo(); ok {
			for _, dep := range build.Deps {
				if dep.Path == module {
					return job.Reply{Result: name + " " + strings.TrimPrefix(dep.Version, "v")}, nil
				}
			}
		}
		return job.Reply{}, fmt.Errorf("the version of %s was not built in", module)
	}
}

type counter struct{ Count, Limit int }

// einoLoop passes the state along the edge, which is Eino's cheapest way.
func einoLoop(j job.Job) (job.Reply, error) {
	ctx := context.Background()
	step := compose.InvokableLambda(func(_ context.Context, s *counter) (*counter, error) {
		s.Count++
		return s, nil
	})
	again := compose.NewGraphBranch(func(_ context.Context, s *counter) (string, error) {
		if s.Count < s.Limit {
			return "step", nil
		}
		return compose.END, nil
	}, map[string]bool{"step": true, compose.END: true})
	g := compose.NewGraph[*counter, *counter]()
	if err := errors.Join(g.AddLambdaNode("step", step), g.AddEdge(compose.START, "step"), g.AddBranch("step", again)); err != nil {
		return job.Reply{}, err
	}
	graph, err := g.Compile(ctx, compose.WithMaxRunSteps(2*j.Size+1))
	if err != nil {
		return job.Reply{}, err
	}
	var final *counter
	seconds, err := j.Time(func() (err error) {
		final, err = graph.Invoke(ctx, &counter{Limit: j.Size})
		return err
	})
	if err != nil {
		return job.Reply{}, err
	}
	return job.Reply{Seconds: seconds, Result: strconv.Itoa(final.Count)}, nil
}

// durable is DBOS, launched by the first job that needs it.
type durable struct{ ctx dbos.Context }

func countTo(ctx dbos.Context, limit int) (count int, err error) {
	for count < limit && err == nil {
		count, err = dbos.RunAsStep(ctx, func(context.Context) (int, error) { return count + 1, nil }, dbos.WithStepName("step"))
	}
	return count, err
}

func (d *durable) launch(url string) (err error) {
	quiet := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	if d.ctx, err = dbos.NewContext(context.Background(), dbos.Config{AppName: "bench", DatabaseURL: url, Logger: quiet}); err != nil {
		return err
	}
	dbos.RegisterWorkflow(d.ctx, countTo)
	return dbos.Launch(d.ctx)
}

func (d *durable) loop(j job.Job) (job.Reply, error) {
	if d.ctx == nil {
		if err := d.launch(j.Store); err != nil {
			return job.Reply{}, err
		}
	}
	var id string
	seconds, err := j.Time(func() error {
		workflow, err := dbos.RunWorkflow(d.ctx, countTo, j.Size)
		if err == nil {
			id = workflow.GetWorkflowID()
			_, err = workflow.GetResult()
		}
		return err
	})
	if err != nil {
		return job.Reply{}, err
	}
	stored, err := dbos.RetrieveWorkflow[int](d.ctx, id)
	if err != nil {
		return job.Reply{}, err
	}
	count, err := stored.GetResult()
	return job.Reply{Seconds: seconds, Result: strconv.Itoa(count)}, err
}

func (d *durable) close(job.Job) (_ job.Reply, err error) {
	if d.ctx != nil {
		err, d.ctx = dbos.Shutdown(d.ctx, 10*time.Second), nil
	}
	return job.Reply{}, err
}
