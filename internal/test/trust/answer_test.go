//go:build unix

package trust

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv/stores"
)

type gate struct {
	By string `json:"by"`
}

// newGate calls passed each time that its node gets past the question.
func newGate(passed func()) *fermata.Graph[gate] {
	b := fermata.NewBuilder[gate]("gate")
	b.Node("gate", func(ctx context.Context, s *gate) (err error) {
		if s.By, err = fermata.Ask[string](ctx, "who approves?"); err == nil {
			passed()
		}
		return err
	})
	b.Edge(fermata.Start, "gate")
	return compile(b)
}

// heat is one race to answer.
type heat struct {
	Thread, Question, Answer string
	Options                  struct {
		Mode fermata.Durability
		Wait bool
	}
	Start time.Time
}

// result is how a heat went for one process.
type result struct {
	Passed     int
	Error      string
	Refused    bool
	Began, End time.Time
}

// answerer runs the heats on its input.
func answerer(ctx context.Context, o orders) error {
	s, err := storeurl.Open(ctx, o.Store, storeurl.Config{})
	if err != nil {
		return err
	}
	var f result
	graph, in, out := newGate(func() { f.Passed++ }), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var h heat
		if err := in.Decode(&h); errors.Is(err, io.EOF) {
			return s.Close()
		} else if err != nil {
			return err
		}
		thread := graph.Thread(s, h.Thread).With(fermata.Options{Durability: h.Options.Mode, Wait: h.Options.Wait})
		time.Sleep(time.Until(h.Start))
		f = result{Began: time.Now()}
		_, err := thread.Resume(ctx, fermata.Answers{h.Question: h.Answer})
		if f.End = time.Now(); err != nil {
			f.Error = err.Error()
			f.Refused = errors.Is(err, fermata.ErrRefused) && (errors.Is(err, fermata.ErrBusy) || errors.Is(err, fermata.ErrNotOpen))
		}
		if err := out.Encode(f); err != nil {
			return err
		}
	}
}

type rival struct {
	name    string
	heats   *json.Encoder
	results *json.Decoder
}

func startRival(t *testing.T, role, name, store string) rival {
	t.Helper()
	cmd := cast(t, role, orders{Store: store})
	cmd.Cancel = nil // it ends with its input
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		if err := errors.Join(in.Close(), cmd.Wait()); err != nil {
			t.Errorf("%s: %v\n%s", name, err, cmd.Stderr)
		}
	})
	return rival{name, json.NewEncoder(in), json.NewDecoder(out)}
}

func TestTwoProcessesAnswerAtOnce(t *testing.T) {
	t.Parallel()
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		s, graph := f.Open(t), newGate(func() { t.Error("the node passed with no answer") })
		rivals := []rival{startRival(t, "answerer", "north", f.URL), startRival(t, "answerer", "south", f.URL)}
		// Only heats in which the two calls overlapped count towards the number wanted.
		heats, overlaps, wanted, wins := 0, 0, size(20, 1000), map[string]int{}
		for ; overlaps < wanted && heats < 50*wanted; heats++ {
			thread := graph.Thread(s, fmt.Sprint("heat ", heats))
			paused, err := thread.Run(t.Context(), nil)
			must(t, err)
			h := heat{Thread: thread.ID(), Question: paused.Interrupts[0].ID, Start: time.Now().Add(2 * time.Millisecond)}
			h.Options.Mode, h.Options.Wait = modes[heats%len(modes)], heats%2 == 0
			winner, overlapped := race(t, rivals, h)
			if wins[winner]++; overlapped {
				overlaps++
			}
			final, err := thread.State(t.Context())
			if must(t, err); final.State.By != winner || final.Status != fermata.StatusDone {
				t.Fatalf("%s won, but the thread is %s with the answer %q", winner, final.Status, final.State.By)
			}
		}
		if overlaps < wanted {
			t.Errorf("the calls overlapped in only %d of %d heats", overlaps, heats)
		}
		t.Logf("%d races with one winner, the calls overlapping in %d; wins: %v", heats, overlaps, wins)
	})
}

func race(t *testing.T, rivals []rival, h heat) (winner string, overlapped bool) {
	t.Helper()
	for _, r := range rivals {
		h.Answer = r.name
		must(t, r.heats.Encode(h))
	}
	var results [2]result
	for i, r := range rivals {
		must(t, r.results.Decode(&results[i]))
	}
	for i, r := range rivals {
		won, lost := results[i], results[1-i]
		if won.Error == "" && won.Passed == 1 && lost.Refused && lost.Passed == 0 {
			return r.name, won.Began.Before(lost.End) && lost.Began.Before(won.End)
		}
	}
	t.Fatalf("%+v: want one to pass the gate once and the other to be refused, got %+v", h, results)
	return "", false
}
