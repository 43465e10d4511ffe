package fermata_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// inBackground runs a thread, and returns a function that waits for the result.
func inBackground(t *testing.T, thread *fermata.Thread[job]) func() snapshot {
	var res snapshot
	ended := make(chan error, 1)
	go func() {
		var err error
		res, err = thread.Run(t.Context(), nil)
		ended <- err
	}()
	return func() snapshot {
		t.Helper()
		must(t, within(t, ended))
		return res
	}
}

func within[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(30 * time.Second):
		t.Fatal("it never happened")
	}
	return value
}

// awaitQuestion returns the first question to reach the inbox.
func awaitQuestion(t *testing.T, s store.Store) fermata.Interrupt {
	t.Helper()
	for range 15_000 {
		if inbox := collect(t, fermata.Threads(t.Context(), s, store.Filter{Asking: true})); len(inbox) > 0 {
			return inbox[0].Interrupts[0]
		}
		time.Sleep(2 * time.Millisecond)
	}
	panic("no question reached the inbox")
}

func TestAnAnswerEntersItsTaskWhileASiblingRuns(t *testing.T) {
	// Each shape has slow wait until ask has been given its answer.
	shapes := map[string]func(t *testing.T, ask, slow nodeFunc) *fermata.Graph[job]{
		"nodes": func(t *testing.T, ask, slow nodeFunc) *fermata.Graph[job] {
			return abreast(t, map[string]nodeFunc{"ask": ask, "slow": slow})
		},
		"two graphs down": func(t *testing.T, ask, slow nodeFunc) *fermata.Graph[job] {
			calls := func(g *fermata.Graph[job]) nodeFunc {
				return func(ctx context.Context, _ *job) error { return errOf(fermata.Call(ctx, g, nil)) }
			}
			return abreast(t, map[string]nodeFunc{"ask": calls(workflow(t, "a", calls(workflow(t, "b", ask)))), "slow": slow})
		},
		"futures": func(t *testing.T, ask, slow nodeFunc) *fermata.Graph[job] {
			return workflow(t, "g", func(ctx context.Context, _ *job) error {
				start := func(name string, node nodeFunc) *fermata.Future[bool] {
					return fermata.Go(ctx, name, func(ctx context.Context, _ string) (bool, error) { return true, node(ctx, nil) })
				}
				return errOf(fermata.WaitAll(start("ask", ask), start("slow", slow)))
			})
		},
	}
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, open func() store.Store) {
				var c counter
				answered := make(chan string, 1)
				graph := shape(t, func(ctx context.Context, _ *job) error {
					answer, err := fermata.Ask[string](ctx, "q")
					if err == nil {
						answered <- answer
					}
					return err
				}, func(ctx context.Context, _ *job) error {
					select {
					case answer := <-answered:
						c.hit(answer)
					case <-ctx.Done():
					}
					return nil
				})
				ended := inBackground(t, graph.Thread(open(), "t").With(fermata.Options{Durability: fermata.Exit}))
				elsewhere := open()
				answers := fermata.Answers{awaitQuestion(t, elsewhere).ID: "yes"}
				wantIs(t, errOf(graph.Thread(elsewhere, "t").Resume(t.Context(), answers)), fermata.ErrBusy)
				must(t, graph.Thread(elsewhere, "t").Accept(t.Context(), answers))
				equal(t, ended().Status, fermata.StatusDone)
				c.want(t, map[string]int{"yes": 1})
			})
		})
	}
}

func TestADeadlineIsAppliedBesideASlowNode(t *testing.T) {
	applied := make(chan struct{})
	h := timedOn(memory.New(), abreast(t, map[string]nodeFunc{
		"ask": func(ctx context.Context, s *job) error {
			var from fermata.Origin
			answer, err := fermata.AskWith(ctx, "q", fermata.AskOptions[string]{Deadline: epoch.Add(time.Second), Default: "no", From: &from})
			if err == nil {
				s.Log.Append(answer + " by " + from.By)
				close(applied)
			}
			return err
		},
		"slow": func(context.Context, *job) error { <-applied; return nil },
	}).With(fermata.Options{By: "ada"}))
	ended := inBackground(t, h.Thread)
	awaitQuestion(t, h.store)
	h.clock.Advance(time.Second)
	wantLog(t, ended(), "no by ")
}

func TestOfManyAnswersAtOnceExactlyOneCounts(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		thread := workflow(t, "g", asks("q")).Thread(open(), "t").With(fermata.Options{Wait: true})
		for range 10 {
			id := only(t, ok(thread.Run(t.Context(), func(s *job) { s.Log.Reset() }))(t)).ID
			winners := make(chan string, 4)
			var wg sync.WaitGroup
			for i := range cap(winners) {
				wg.Go(func() {
					answers := fermata.Answers{id: fmt.Sprint(i)}
					var err error
					if i == 0 {
						_, err = thread.Resume(t.Context(), answers)
					} else {
						err = thread.Accept(t.Context(), answers)
					}
					if err == nil {
						winners <- fmt.Sprint("q=", i)
					}
				})
			}
			wg.Wait()
			equal(t, len(winners), 1)
			wantLog(t, ok(thread.Wake(t.Context()))(t), <-winners)
		}
	})
}

func TestAResumeThatMailOvertakesIsRefused(t *testing.T) {
	h := timedOn(memory.New(), workflow(t, "g", asks("q")))
	res := ok(h.Run(t.Context(), nil))(t)
	_, err := h.Resume(t.Context(), answer(t, res, "second"), func(*job) { must(t, h.Accept(t.Context(), answer(t, res, "first"))) })
	wantIs(t, err, fermata.ErrNotOpen, fermata.ErrRefused)
	equal(t, each(ok(h.State(t.Context()))(t).Accepted, func(i fermata.Interrupt) string { return i.ID }), []string{only(t, res).ID})
	wantLog(t, h.wake(t), "q=first")
}

func TestAnAnswerReservedForARunWaitsForItAndCanBeWithdrawn(t *testing.T) {
	s := memory.New()
	h := timedOn(s, workflow(t, "g", races))
	answers := answer(t, ok(h.Run(t.Context(), nil))(t), "yes")
	reserve := func(run string) error {
		return link.With(h.Thread, link.Control{Reserve: run}).Accept(t.Context(), answers)
	}
	must(t, reserve("a"))
	wantIs(t, reserve("b"), fermata.ErrNotOpen)
	must(t, s.Withdraw(t.Context(), "t", "a"))
	must(t, reserve("b"))

	h.clock.Advance(2 * time.Hour)
	h.wantDue(t, false)
	equal(t, ok(h.Continue(t.Context()))(t).Status, fermata.StatusPaused)
	wantLog(t, ok(h.With(fermata.Options{RunID: "b"}).Resume(t.Context(), answers, note("edit")))(t), "edit", "yes")
	only(t, ok(h.Rollback(t.Context(), "b"))(t))
	wantLog(t, h.wake(t), "timeout")
}

func TestGivingUpAStepRecordsItsAnswersAndLeavesItsSignals(t *testing.T) {
	for name, giveUp := range map[string]func(timed) error{
		"abandon": func(h timed) error {
			return errOf(link.With(h.Thread, link.Control{Hold: true}).With(fermata.Options{Abandon: true}).Run(t.Context(), nil))
		},
		"goto": func(h timed) error {
			return errOf(h.EditWith(t.Context(), nil, fermata.EditOptions{Next: []string{fermata.End}}))
		},
		"replay": func(h timed) error {
			return errOf(link.With(h.Thread, link.Control{Hold: true}).Replay(t.Context(), before(t, h.Thread, "ask")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := timedOn(memory.New(), abreast(t, map[string]nodeFunc{"ask": asks("q"), "pay": receives}))
			res := ok(h.Run(t.Context(), nil))(t)
			must(t, h.With(fermata.Options{By: "ada"}).Accept(t.Context(), answer(t, res, "yes")))
			h.send(t, "x")
			must(t, giveUp(h))
			h.wantDue(t, false)
			equal(t, unread(ok(h.State(t.Context()))(t)), []string{"x"})
			equal(t, named(t, h.Thread), []string{`answer by ada: "yes"`})
		})
	}
}

// named returns the decisions that have a By.
func named(t *testing.T, thread *fermata.Thread[job]) (lines []string) {
	t.Helper()
	for _, d := range collect(t, thread.Decisions(t.Context())) {
		if d.By != "" {
			lines = append(lines, fmt.Sprintf("%s by %s: %s%s", d.Kind, d.By, d.Name, d.Value))
		}
	}
	return lines
}

func TestARollbackPutsBackWhatItsRunTook(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		h := timedOn(open(), abreast(t, map[string]nodeFunc{"ask": asks("q"), "pay": receives}))
		must(t, h.Accept(t.Context(), answer(t, ok(h.Run(t.Context(), nil))(t), "yes")))
		h.send(t, "one", "two")
		res := ok(h.Rollback(t.Context(), h.wake(t).RunID))(t)
		equal(t, unread(res), []string{"one", "two"})
		wantLog(t, h.wake(t), "q=yes", "one")
	})
}

func TestACopyAndAnImportHaveTheMailbox(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		graph := line(t, "g", map[string]nodeFunc{"a": receives, "b": asks("q"), "c": receives}, "a b c")
		h := timedOn(open(), graph)
		must(t, paid.Send(t.Context(), h, "one", fermata.SendOptions{Key: "k"}))
		must(t, h.Accept(t.Context(), answer(t, ok(h.Run(t.Context(), nil))(t), "yes")))
		must(t, fermata.Prune(t.Context(), h.store, "t", 1))
		imported := memory.New()
		ok(fermata.Import(t.Context(), imported, strings.NewReader(stored(t, h.store, "t"))))(t)
		must(t, fermata.Copy(t.Context(), h.store, "t", "copy"))
		for _, twin := range []*fermata.Thread[job]{graph.Thread(imported, "t"), graph.Thread(h.store, "copy")} {
			must(t, paid.Send(t.Context(), twin, "again", fermata.SendOptions{Key: "k"}))
			must(t, paid.Send(t.Context(), twin, "two", fermata.SendOptions{}))
			wantLog(t, ok(twin.Wake(t.Context()))(t), "one", "q=yes", "two")
		}
	})
}

func TestAQuestionStoredWithNoMailboxCanBeAcceptedWithOne(t *testing.T) {
	s, graph := memory.New(), workflow(t, "g", asks("q"))
	res := ok(graph.Thread(&watchedStore{Store: s}, "t").Run(t.Context(), nil))(t)
	h := timedOn(s, graph)
	must(t, h.Accept(t.Context(), answer(t, res, "yes")))
	wantLog(t, h.wake(t), "q=yes")
}

func TestOneAnswerWritesNoMoreAmongManyQuestions(t *testing.T) {
	written := func(questions int) int64 {
		var bytes atomic.Int64
		s := hookedStore{memory.New(), func(_ context.Context, batch store.Batch) error {
			bytes.Add(int64(len(fmt.Sprint(batch.Records, batch.Summary, batch.Mail))))
			return nil
		}}
		thread := fanOut(t, questions, func(ctx context.Context, _ *job, item int) error { return errOf(fermata.Ask[bool](ctx, item)) }).Thread(s, "t")
		res := ok(thread.Run(t.Context(), nil))(t)
		equal(t, collect(t, fermata.Threads(t.Context(), s, store.Filter{Asking: true}))[0].Interrupts, res.Interrupts)
		bytes.Store(0)
		ok(thread.Resume(t.Context(), fermata.Answers{res.Interrupts[7].ID: true}))(t)
		return bytes.Load()
	}
	if few, many := written(20), written(1000); many > 2*few {
		t.Errorf("an answer wrote %d bytes among 20 questions, and %d among 1,000", few, many)
	}
}

func TestWhoAnsweredReadsTheSameOnEveryEntryAndOutlivesPruning(t *testing.T) {
	h := timedOn(memory.New(), workflow(t, "g", func(ctx context.Context, s *job) error {
		var excluded []string
		for range 2 {
			var from fermata.Origin
			if _, err := fermata.AskWith(ctx, "ok?", fermata.AskOptions[bool]{ExcludeRequester: true, Exclude: excluded, From: &from}); err != nil {
				return err
			}
			excluded = append(excluded, from.By)
			s.Log.Append(fmt.Sprint(from.By, " after ", from.At.Sub(epoch)))
		}
		return nil
	}))
	as := func(name string) *fermata.Thread[job] { return h.With(fermata.Options{By: name}) }
	res := ok(as("customer").Run(t.Context(), nil))(t)
	wantIs(t, errOf(as("customer").Resume(t.Context(), answer(t, res, true))), fermata.ErrExcluded)
	res = ok(as("ada").Resume(t.Context(), answer(t, res, true)))(t)
	h.clock.Advance(time.Minute)
	wantIs(t, as("ada").Accept(t.Context(), answer(t, res, true)), fermata.ErrExcluded)
	must(t, as("bo").Accept(t.Context(), answer(t, res, true)))
	h.clock.Advance(time.Hour)
	wantLog(t, h.wake(t), "ada after 0s", "bo after 1m0s")

	want := []string{"verb by customer: run", "verb by ada: resume", "answer by ada: true", "answer by bo: true"}
	equal(t, named(t, h.Thread), want)
	for range 2 {
		must(t, fermata.Prune(t.Context(), h.store, "t", 1))
		equal(t, named(t, h.Thread), want)
	}
}

func TestOnlyWhatTheFirstReleaseWouldMisreadIsFormat2(t *testing.T) {
	h := timedOn(memory.New(), line(t, "g", map[string]nodeFunc{
		"ask": asks("q"), "drain": func(ctx context.Context, _ *job) error { return errOf(paid.Drain(ctx)) }, "pay": receives,
	}, "ask drain pay").With(fermata.Options{By: "ada", BreakBefore: []string{"pay"}}))
	must(t, h.Accept(t.Context(), answer(t, ok(h.Run(t.Context(), nil))(t), "yes")))
	h.wake(t)
	equal(t, strings.Count(stored(t, h.store, "t"), `{"v":2`), 0)
	ok(h.Continue(t.Context()))(t)
	equal(t, strings.Count(stored(t, h.store, "t"), `{"v":2,"t":"wait"`), 1)
}
