//go:build unix

package trust

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/stores"
)

const (
	roleVariable     = "FERMATA_TRUST_ROLE"
	ordersVariable   = "FERMATA_TRUST_ORDERS"
	isolatedVariable = "FERMATA_TRUST_ISOLATED"
)

var (
	full  = os.Getenv("FERMATA_TRUST") == "full"
	seed  = cmp.Or(os.Getenv("FERMATA_TRUST_SEED"), "1")
	modes = []fermata.Durability{fermata.Sync, fermata.Async, fermata.Exit}
)

// roles are what this binary can be in place of a test.
var roles = map[string]func(ctx context.Context, o orders) error{"victim": victim, "answerer": answerer, "sender": sender}

func TestMain(m *testing.M) {
	role, ok := roles[os.Getenv(roleVariable)]
	if !ok {
		goleak.VerifyTestMain(m)
		return
	}
	var o orders
	err := json.Unmarshal([]byte(os.Getenv(ordersVariable)), &o)
	if err == nil {
		err = role(context.Background(), o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// size picks how much of something to do.
func size(short, whole int) int {
	if full {
		return whole
	}
	return short
}

// random returns choices that depend only on the seed and the test's name.
func random(t testing.TB) *rand.Rand {
	hash := fnv.New64a()
	fmt.Fprint(hash, seed, t.Name())
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("FERMATA_TRUST_SEED=%s", seed)
		}
	})
	return rand.New(rand.NewPCG(hash.Sum64(), 0))
}

// orders tell another process what to do.
type orders struct {
	Store string
	// Trial names one of the trials.
	Trial   string
	Mode    fermata.Durability
	Threads []string
	Seed    uint64
	// Events is how many to witness before the fuse is lit, and Fuse its length in
	// microseconds.
	Events, Fuse int
}

// self returns this binary as a command.
func self(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	binary, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), binary, args...)
	// The race detector otherwise sleeps for a second at exit.
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	return cmd
}

// cast returns this binary in a role. Its Stderr is a *bytes.Buffer.
func cast(t testing.TB, role string, o orders) *exec.Cmd {
	t.Helper()
	encoded, err := json.Marshal(o)
	must(t, err)
	cmd := self(t)
	cmd.Env, cmd.Stderr = append(cmd.Env, roleVariable+"="+role, ordersVariable+"="+string(encoded)), new(bytes.Buffer)
	return cmd
}

// isolated reports whether this process was started for one test alone.
func isolated() bool { return os.Getenv(isolatedVariable) != "" }

// again returns the command that runs the test alone, in a process of its own.
func again(t *testing.T) *exec.Cmd {
	t.Helper()
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := self(t, "-test.run="+pattern, "-test.v", "-test.timeout="+strconv.Itoa(size(5, 20))+"m")
	cmd.Env = append(cmd.Env, isolatedVariable+"=1")
	return cmd
}

// relay makes the outcome of a test that ran [again] the outcome of this one.
func relay(t *testing.T, output []byte, err error) {
	t.Helper()
	switch {
	case err == nil && bytes.Contains(output, []byte("--- SKIP: "+t.Name()+" ")):
		t.Skipf("%s", output)
	case err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")):
		t.Fatalf("%v\n%.8000s", err, output)
	}
	for _, logged := range regexp.MustCompile(`_test\.go:\d+: (.*)`).FindAllSubmatch(output, -1) {
		t.Logf("%s", logged[1])
	}
}

// eachMode runs a test in the three modes, side by side.
func eachMode(t *testing.T, test func(t *testing.T, mode fermata.Durability)) {
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			test(t, mode)
		})
	}
}

// eachDurableMode is [eachMode] on SQLite and on PostgreSQL.
func eachDurableMode(t *testing.T, test func(t *testing.T, f stores.Fixture, mode fermata.Durability)) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		eachMode(t, func(t *testing.T, mode fermata.Durability) { test(t, f, mode) })
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
