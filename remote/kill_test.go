package remote_test

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/remote"
)

const callerServerEnv, callerStoreEnv = "REMOTE_TEST_SERVER", "REMOTE_TEST_STORE"

// The caller saves as little as it can, and its lease ends soon after it does.
var callerOptions = fermata.Options{Durability: fermata.Exit, LeaseTTL: 2 * time.Second, Wait: true}

// beTheCaller is the process that gets killed. It answers the open question if there is one.
func beTheCaller(serverURL, storeURL string) {
	ctx := context.Background()
	client := must(remote.NewClient(remote.Config{URL: serverURL}))
	thread := parentOf(client, "shop", "buy").Thread(must(storeurl.Open(ctx, storeURL, storeurl.Config{})), "t").With(callerOptions)
	if state, err := thread.State(ctx); err == nil {
		must(thread.Resume(ctx, fermata.Answers{state.Interrupts[0].ID: "L"}))
	} else {
		must(thread.Run(ctx, ordering("tea")))
	}
	os.Exit(0)
}

// killCaller runs the caller until the remote graph is at its gate.
func killCaller(t *testing.T, serverURL, storeURL string, g gate) {
	t.Helper()
	caller := exec.CommandContext(t.Context(), must(os.Executable()))
	caller.Env, caller.Stderr = append(os.Environ(), callerServerEnv+"="+serverURL, callerStoreEnv+"="+storeURL), os.Stderr
	check(t, caller.Start())
	exited := make(chan error, 1)
	go func() { exited <- caller.Wait() }()
	select {
	case <-g.entered:
		check(t, caller.Process.Kill())
		<-exited
	case err := <-exited:
		t.Fatalf("the caller ended by itself: %v", err)
	}
}

func TestKilledCallerFindsItsRunAgain(t *testing.T) {
	t.Parallel()
	for name, questions := range map[string][]string{"after input": nil, "after an answer": {"size?"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, g, parents := new(shop), newGate(), stores.SQLite(t)
			c := serveShop(t, s.selling(func(ctx context.Context, o *order) error {
				if err := asking(questions...)(ctx, o); err != nil {
					return err
				}
				return g.pass(ctx, o)
			}), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Header.Get("Restarted") != "" && strings.HasSuffix(r.URL.Path, "/stream") {
					close(g.open) // only now, so that the run is found while it is still going
				}
				next.ServeHTTP(w, r)
			})
			want := []string{"quoted tea", "passed"}
			if questions != nil {
				must(parentOf(c.Client, "shop", "buy").Thread(parents.Open(t), "t").Run(t.Context(), ordering("tea")))
				want = []string{"quoted tea", "size? L", "passed"}
			}
			killCaller(t, c.url, parents.URL, g)

			restarted := must(remote.NewClient(remote.Config{URL: c.url, Header: http.Header{"Restarted": {"yes"}}}))
			done := must(parentOf(restarted, "shop", "buy").Thread(parents.Open(t), "t").With(callerOptions).Continue(t.Context()))
			equal(t, "log", done.State.Log.Slice(), want)
			equal(t, "entries", s.entries, map[string]int{"quote": 1, "confirm": 1 + len(questions)})
			_, runs := onlyThread(t, c.Client)
			equal(t, "remote runs", len(runs), 1+len(questions))
		})
	}
}
