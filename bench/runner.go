package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/bench/internal/job"
	"github.com/fermata/fermata/internal/test/pgproxy"
)

// These measure the server on PostgreSQL, which is the path that production takes.

// schema returns the address of a store that no other measurement has used.
func (l *lab) schema() (address, name string) {
	name, separator := "s_"+strings.ToLower(rand.Text()), "?"
	if strings.Contains(l.postgres, "?") {
		separator = "&"
	}
	return l.postgres + separator + "schema=" + name, name
}

func runsBesideDBOS(end threadEnd) func(*lab, context.Context) ([]samples, error) {
	return func(l *lab, ctx context.Context) ([]samples, error) {
		if !l.alone {
			if _, err := l.start(ctx, dbos); err != nil { // to learn its version
				return nil, err
			}
		}
		return l.runsBeside(ctx, end, dbos.name, dbos.command[0], "serve-dbos")
	}
}

func (l *lab) runsBesideFloor(ctx context.Context) ([]samples, error) {
	return l.runsBeside(ctx, dropThread, "two bare commits", os.Args[0], childFlag, "serve-bare")
}

// runsBeside gives Fermata's server and another the same load in turn.
func (l *lab) runsBeside(ctx context.Context, end threadEnd, name, program string, args ...string) ([]samples, error) {
	address, _ := l.schema()
	ours, err := l.serveFermata(ctx, address)
	if err != nil {
		return nil, err
	}
	servers := []string{ours}
	if !l.alone {
		theirs, err := l.serve(ctx, name, func(port string) *exec.Cmd { return exec.Command(program, append(args, l.postgres, port)...) })
		if err != nil {
			return nil, err
		}
		servers = append(servers, theirs)
	}
	samplers := make([]sampler, len(servers))
	for i, server := range servers {
		if samplers[i], err = warmed(func() (float64, error) { return load(ctx, l.loadTime(), end, server) }); err != nil {
			return nil, err
		}
	}
	return interleave(l.rounds, samplers...)
}

// serveCounted starts a server whose statements are counted.
func (l *lab) serveCounted(ctx context.Context) (server string, proxy *pgproxy.Proxy, err error) {
	address, _ := l.schema()
	if proxy, err = pgproxy.Start(address); err != nil {
		return "", nil, err
	}
	server, err = l.serveFermata(ctx, proxy.URL)
	l.running = append(l.running, proxy.Close)
	return server, proxy, err
}

// post returns the body of a reply that succeeded.
func post(ctx context.Context, url, format string, args ...any) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(fmt.Sprintf(format, args...)))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s %q", url, response.Status, reply)
	}
	return reply, err
}

// serverTokens counts all that the server sends while it streams, its polls included.
func (l *lab) serverTokens(ctx context.Context) ([]samples, error) {
	const streams, tokens = 10, 150
	server, proxy, err := l.serveCounted(ctx)
	if err != nil {
		return nil, err
	}
	costs, err := interleave(min(l.rounds, 3), func() (float64, error) {
		before, _ := proxy.Counts()
		var group errgroup.Group
		for range streams {
			group.Go(func() error {
				events, err := post(ctx, server+"/runs/stream", `{"assistant_id":"tokens","input":{"limit":%d},"stream_mode":"custom","stream_resumable":true}`, tokens)
				if got := bytes.Count(events, []byte("event: custom")); err == nil && got != tokens {
					err = fmt.Errorf("the results do not agree: %d of %d tokens came", got, tokens)
				}
				return err
			})
		}
		err := group.Wait()
		after, _ := proxy.Counts()
		return float64(after-before) / (streams * tokens), err
	}, func() (float64, error) { return 1, nil })
	return costs, err
}

func statementCount(n float64) string { return figure(n) + " statements" }

// serverLongThread has the library build a chat, and gives the server a copy of it.
func (l *lab) serverLongThread(ctx context.Context) ([]samples, error) {
	turns := 2000
	library, err := l.start(ctx, fermata)
	if err != nil {
		return nil, err
	}
	own, _ := l.schema()
	served, _ := l.schema()
	direct, copied := chat{side: library, store: own}, chat{side: library, store: served}
	for _, c := range []*chat{&direct, &copied} {
		if _, err := c.talk(turns); err != nil {
			return nil, err
		}
	}
	server, err := l.serveFermata(ctx, served)
	if err != nil {
		return nil, err
	}
	remote, err := warmed(func() (float64, error) {
		began := time.Now()
		for range turnsPerRound {
			events, err := post(ctx, server+"/threads/chat/runs/stream",
				`{"assistant_id":"chat","input":{"messages":[{"role":"user","content":%q}]},"stream_mode":"updates"}`, job.Text(2*turns))
			if turns++; err == nil && !bytes.Contains(events, []byte(job.Text(2*turns-1))) {
				err = fmt.Errorf("the results do not agree: turn %d gave %q", turns, events)
			}
			if err != nil {
				return 0, err
			}
		}
		return time.Since(began).Seconds() / turnsPerRound, nil
	})
	if err != nil {
		return nil, err
	}
	return interleave(l.rounds, remote, direct.round)
}

// runCosts counts what one run sends to the database, alone and in a crowd.
func (l *lab) runCosts(ctx context.Context, t *table) error {
	server, proxy, err := l.serveCounted(ctx)
	if err != nil {
		return err
	}
	address, _ := l.schema()
	direct, err := l.serveFermata(ctx, address) // the proxy would add to the time
	if err != nil {
		return err
	}
	for _, end := range []threadEnd{dropThread, keepThread} {
		for _, callers := range []int{1, clients} {
			runs := l.scale(200) * min(callers, 10)
			if _, err := runMany(ctx, server, end, callers, runs); err != nil { // to prepare statements on every connection
				return err
			}
			statements, trips := proxy.Counts()
			if _, err := runMany(ctx, server, end, callers, runs); err != nil {
				return err
			}
			moreStatements, moreTrips := proxy.Counts()
			latencies, err := runMany(ctx, direct, end, callers, runs)
			if err != nil {
				return err
			}
			each := func(n int64) string { return figure(float64(n) / float64(runs)) }
			t.add(string(end), fmt.Sprint(callers), duration(latencies.median()), each(moreStatements-statements), each(moreTrips-trips))
		}
	}
	return nil
}

// runMany returns how long each run took.
func runMany(ctx context.Context, server string, end threadEnd, callers, runs int) (samples, error) {
	latencies := make(samples, runs)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callers)
	for i := range runs {
		group.Go(func() error {
			began := time.Now()
			defer func() { latencies[i] = time.Since(began).Seconds() }()
			return runOnce(ctx, server, end, i)
		})
	}
	return latencies, group.Wait()
}

// timers sets many timers for one moment, and checks that each fires once.
func (l *lab) timers(ctx context.Context, t *table) error {
	const replicas = 3
	address, schema := l.schema()
	servers := make([]string, replicas)
	for i := range servers {
		var err error
		if servers[i], err = l.serveFermata(ctx, address); err != nil {
			return err
		}
	}
	pace, err := load(ctx, l.loadTime(), keepThread, servers...)
	if err != nil {
		return err
	}
	count := l.scale(10_000)
	at := time.Now().Add(5*time.Second + time.Duration(3*pace*float64(count)*float64(time.Second)))
	group, setting := errgroup.WithContext(ctx)
	group.SetLimit(clients)
	for i := range count {
		group.Go(func() error {
			_, err := post(setting, servers[i%replicas]+"/runs/wait", `{"assistant_id":"timer","on_completion":"keep","input":{"at":%q}}`, at.Format(time.RFC3339Nano))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if time.Now().After(at) {
		return fmt.Errorf("setting %d timers took past their end", count)
	}
	time.Sleep(time.Until(at))
	if err := l.awaitRuns(ctx, schema, 2*count); err != nil {
		return err
	}
	late, err := lateness(ctx, servers[0], count)
	if err != nil {
		return err
	}
	slices.Sort(late)
	t.add(thousands(count), fmt.Sprint(replicas), duration(late[0]), duration(late.median()), duration(late[count*99/100]), duration(late[count-1]))
	return nil
}

// awaitRuns waits for the timers' runs to end, and fails if there are more than there should be.
func (l *lab) awaitRuns(ctx context.Context, schema string, want int) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, l.postgres)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for all, ended := 0, 0; ended < want; time.Sleep(time.Second) {
		err := conn.QueryRow(ctx, "SELECT count(*), count(*) FILTER (WHERE ended) FROM "+schema+".fermata_runs WHERE graph = 'timer'").Scan(&all, &ended)
		if err != nil {
			return err
		}
		if all > want {
			return fmt.Errorf("the results do not agree: there are %d runs, where %d are right", all, want)
		}
	}
	return nil
}

func lateness(ctx context.Context, server string, count int) (late samples, err error) {
	const page = 1000
	for offset := 0; offset < count; offset += page {
		reply, err := post(ctx, server+"/threads/search", `{"metadata":{"graph_id":"timer"},"sort_by":"thread_id","limit":%d,"offset":%d}`, page, offset)
		if err != nil {
			return nil, err
		}
		var threads []struct{ Values struct{ Late []float64 } }
		if err := json.Unmarshal(reply, &threads); err != nil {
			return nil, err
		}
		for _, thread := range threads {
			if len(thread.Values.Late) != 1 {
				return nil, fmt.Errorf("the results do not agree: a timer fired %d times", len(thread.Values.Late))
			}
			late = append(late, thread.Values.Late[0])
		}
	}
	if len(late) != count {
		return nil, fmt.Errorf("the results do not agree: %d of %d timers fired", len(late), count)
	}
	return late, nil
}
