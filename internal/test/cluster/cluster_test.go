//go:build unix

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/pgproxy"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
)

// cluster is three replicas, any of which may be replaced at any time, and the two
// hosts of their database.
type cluster struct {
	t                *testing.T
	url              string
	primary, standby *pgproxy.Proxy
	replicas         [3]atomic.Pointer[replica]
	isNew            bool
	// busy gets a replica that has just begun an effect, if anyone is waiting for one.
	busy chan *replica

	mu sync.Mutex
	// keys holds the key that each effect was given, each time that it was begun.
	keys map[string][]string
}

func startCluster(t *testing.T, database string) *cluster {
	c := &cluster{t: t, busy: make(chan *replica), keys: map[string][]string{}}
	for _, proxy := range []**pgproxy.Proxy{&c.primary, &c.standby} {
		var err error
		*proxy, err = pgproxy.Start(database)
		must(t, err)
		t.Cleanup(func() { must(t, (*proxy).Close()) })
	}
	c.standby.Refuse(true)
	c.url = strings.Replace(c.primary.URL, c.primary.Addr, c.primary.Addr+","+c.standby.Addr, 1)
	for i := range c.replicas {
		c.start(i)
	}
	return c
}

func (c *cluster) start(i int) {
	c.replicas[i].Store(startReplica(c.t, c.url, c.isNew, func(by *replica, effect, key string) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.keys[effect] = append(c.keys[effect], key)
		select {
		case c.busy <- by:
		default:
		}
	}))
}

// victim returns a replica that is in the middle of an effect.
func (c *cluster) victim(ctx context.Context) (int, *replica) {
	for {
		select {
		case r := <-c.busy:
			for i := range c.replicas {
				if c.replicas[i].Load() == r {
					return i, r
				}
			}
		case <-ctx.Done():
			c.t.Fatal("no effect was begun")
		}
	}
}

// faults are given a replica that is in the middle of an effect.
var faults = []struct {
	name   string
	strike func(c *cluster, i int, victim *replica)
}{
	{"SIGKILL", kill},
	{"SIGSTOP", func(c *cluster, _ int, victim *replica) {
		must(c.t, victim.process.Signal(syscall.SIGSTOP))
		time.Sleep(2 * leaseTTL)
		must(c.t, victim.process.Signal(syscall.SIGCONT))
	}},
	{"a database that refuses", func(c *cluster, _ int, _ *replica) {
		c.primary.Refuse(true)
		time.Sleep(leaseTTL + time.Second)
		c.primary.Refuse(false)
	}},
	{"a deploy to the first replica", func(c *cluster, _ int, _ *replica) { c.deploy(0) }},
	{"a deploy to the second", func(c *cluster, _ int, _ *replica) { c.deploy(1) }},
	{"a deploy to the third", func(c *cluster, _ int, _ *replica) { c.deploy(2) }},
	{"connections that stall", func(c *cluster, _ int, _ *replica) { c.primary.Silence() }},
	{"a switchover", func(c *cluster, _ int, _ *replica) {
		c.primary.Demote()
		time.Sleep(time.Second)
		c.standby.Refuse(false)
	}},
	{"SIGKILL again", kill},
}

func kill(c *cluster, i int, victim *replica) {
	victim.end(syscall.SIGKILL)
	c.start(i)
}

func (c *cluster) deploy(i int) {
	c.replicas[i].Load().end(syscall.SIGTERM)
	c.isNew = true
	c.start(i)
}

var client = &http.Client{Timeout: 15 * time.Second}

// insist sends a request to one replica after another, as a client should, until one
// accepts it. Any refusal but of a server that is unavailable is wrong.
func (c *cluster) insist(ctx context.Context, key, request, body string, reply any) {
	method, path, _ := strings.Cut(request, " ")
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		r, _ := http.NewRequestWithContext(ctx, method, c.replicas[rand.N(len(c.replicas))].Load().url+path, strings.NewReader(body))
		r.Header.Set(wire.HeaderIdempotencyKey, key)
		response, err := client.Do(r)
		if err != nil {
			continue
		}
		data, err := io.ReadAll(response.Body)
		if _ = response.Body.Close(); err != nil || response.StatusCode == http.StatusServiceUnavailable {
			continue
		}
		if response.StatusCode/100 != 2 || reply != nil && json.Unmarshal(data, reply) != nil {
			c.t.Errorf("%s: %s %s", request, response.Status, data)
		}
		return
	}
}

// place takes an order through. Half are answered by a run and half with none, and half
// get their first payment before they wait for it.
func (c *cluster) place(ctx context.Context, n int) {
	thread := fmt.Sprint("/fermata/threads/order-", n)
	c.insist(ctx, "start", "POST "+thread+"/runs?wait=true", `{"verb":"run","graph":"order","values":{"log":"placed"}}`, nil)
	pay := func(part string) { c.insist(ctx, part, "POST "+thread+"/signals/paid", `"`+part+`"`, nil) }
	if n%2 == 0 {
		pay("deposit")
	}
	var inbox wire.InboxPage
	c.insist(ctx, "", fmt.Sprint("GET /fermata/inbox?thread_id=order-", n), "", &inbox)
	if len(inbox.Entries) != 1 {
		c.t.Errorf("order %d asks %+v", n, inbox)
		return
	}
	answers := fmt.Sprintf(`"answers":{%q:"approved"}`, inbox.Entries[0].Questions[0].ID)
	if n%4 < 2 {
		c.insist(ctx, "answer", "POST "+thread+"/runs", `{"verb":"resume",`+answers+`}`, nil)
	} else {
		c.insist(ctx, "answer", "POST "+thread+"/answers", `{`+answers+`}`, nil)
	}
	pay("deposit") // for half of them a repeat
	pay("rest")
}

func TestAllThatWasAcceptedTakesEffectOnce(t *testing.T) {
	perFault := 4
	if os.Getenv("FERMATA_TRUST") == "full" {
		perFault = 32
	}
	f := stores.Postgres(t)
	c, threads := startCluster(t, f.URL), f.Open(t)
	ctx, stop := context.WithTimeout(t.Context(), 5*time.Minute)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()

	// Each fault strikes the orders that begin just before it, and those that are still under way.
	orders := perFault * len(faults)
	for i, fault := range faults {
		for n := i * perFault; n < (i+1)*perFault; n++ {
			clients.Go(func() { c.place(ctx, n) })
		}
		index, victim := c.victim(ctx)
		t.Log(fault.name)
		fault.strike(c, index, victim)
	}
	clients.Wait()
	for done := 0; done < 2*orders; time.Sleep(200 * time.Millisecond) {
		page, err := threads.List(ctx, store.Filter{Statuses: []fermata.Status{fermata.StatusDone}, Limit: 1, Count: true})
		if err != nil {
			t.Errorf("%d of %d threads are done: %v", done, 2*orders, err)
			break
		}
		done = page.Total
	}
	for i := range c.replicas {
		c.replicas[i].Load().end(syscall.SIGTERM)
	}
	checkThreads(t, threads, orders)
	c.checkEffects(orders)
	checkRuns(t, threads.(*postgres.Store))
}

func checkThreads(t *testing.T, threads store.Store, orders int) {
	want := map[string]string{"order": `["placed","approved","deposit","rest","cooled","done"]`, "shipping": `["packed"]`}
	counts := map[string]int{}
	for info, err := range fermata.Threads(t.Context(), threads, store.Filter{}) {
		must(t, err)
		last, err := fermata.Inspect(threads, info.ID).State(t.Context())
		must(t, err)
		if counts[info.Graph]++; string(last.State["log"]) != want[info.Graph] || last.Status != fermata.StatusDone || len(last.Signals) > 0 {
			t.Errorf("%s is %s, with the log %s and the signals %v", info.ID, last.Status, last.State["log"], last.Signals)
		}
	}
	if counts["order"] != orders || counts["shipping"] != orders {
		t.Errorf("there are %v threads for %d orders", counts, orders)
	}
}

// checkEffects allows an effect that was in flight to be begun again, but only with the same key.
func (c *cluster) checkEffects(orders int) {
	repeats := 0
	for effect, keys := range c.keys {
		if repeats += len(keys) - 1; len(slices.Compact(keys)) > 1 {
			c.t.Errorf("%s had the keys %q", effect, keys)
		}
	}
	if c.t.Logf("%d effects, and %d repeats of one in flight", len(c.keys), repeats); len(c.keys) != 6*orders {
		c.t.Errorf("there were %d effects for %d orders", len(c.keys), orders)
	}
}

func checkRuns(t *testing.T, threads *postgres.Store) {
	var all, retried int
	var failed []string
	must(t, threads.Pool().QueryRow(t.Context(), `
		SELECT count(*), array_agg(concat_ws(' ', thread, state, convert_from(request, 'UTF8'), convert_from(progress, 'UTF8')))
			FILTER (WHERE ended AND state <> 'succeeded'),
			count(*) FILTER (WHERE (convert_from(progress, 'UTF8')::json->>'attempt')::int > 1)
		FROM `+threads.Schema()+`.fermata_runs`).Scan(&all, &failed, &retried))
	if t.Logf("%d runs, of which %d took more than one attempt", all, retried); len(failed) > 0 {
		t.Errorf("these runs did not succeed:\n%s", strings.Join(failed, "\n"))
	}
	if retried == 0 {
		t.Error("no fault struck a run, so nothing was tested")
	}
}
