package fermata_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func TestParallelPausesAreAnsweredInAnyOrder(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		thread := func() *fermata.Thread[job] {
			return workflow(t, "tools", func(ctx context.Context, s *job) error {
				var refunds []*fermata.Future[string]
				for _, order := range []string{"11", "12", "13"} {
					refunds = append(refunds, fermata.Go(ctx, "refund", func(ctx context.Context, _ string) (string, error) {
						c.hit(order)
						answer, err := fermata.Ask[string](ctx, "Refund?")
						return order + answer, err
					}))
				}
				results, err := fermata.WaitAll(refunds...)
				s.Log.Append(results...)
				return err
			}).Thread(open(), "t")
		}
		id := func(i fermata.Interrupt) string { return i.ID }
		ids := each(ok(thread().Run(t.Context(), nil))(t).Interrupts, id)
		if len(ids) != 3 || ids[0] == ids[1] || ids[1] == ids[2] || !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(ids[0]) {
			t.Fatalf("the IDs are %q", ids)
		}
		res := ok(thread().Resume(t.Context(), fermata.Answers{ids[1]: "b"}))(t)
		equal(t, each(res.Interrupts, id), []string{ids[0], ids[2]})
		c.want(t, map[string]int{"11": 1, "12": 2, "13": 1})
		ok(thread().Resume(t.Context(), fermata.Answers{ids[2]: "c"}))(t)
		wantLog(t, ok(thread().Resume(t.Context(), fermata.Answers{ids[0]: "a"}))(t), "11a", "12b", "13c")
		c.want(t, map[string]int{"11": 2, "12": 2, "13": 2})
	})
}

func TestAnAnswerIsUsedOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		b := fermata.NewBuilder[job]("shop")
		b.Subgraph("form", line(t, "form", map[string]nodeFunc{"size": asks("size"), "colour": asks("colour")}, "size colour"))
		chain(b, "form")
		s := open()
		thread := compile(t, b).Thread(s, "t")
		size := only(t, ok(thread.Run(t.Context(), nil))(t))
		colour := only(t, ok(thread.Resume(t.Context(), fermata.Answers{size.ID: "M"}))(t))
		equal(t, colour.Path.String(), "form/colour")

		records := stored(t, s, "t")
		for _, answers := range []fermata.Answers{{size.ID: "XL"}, {"unknown": "XL"}, nil, {colour.ID: "red", size.ID: "XL"}} {
			_, err := thread.Resume(t.Context(), answers, note("edit"))
			wantIs(t, err, fermata.ErrNotOpen, fermata.ErrRefused)
			equal(t, stored(t, s, "t"), records)
		}
		wantLog(t, ok(thread.Resume(t.Context(), fermata.Answers{colour.ID: "red"}))(t), "size=M", "colour=red")
	})
}

func TestTwoQuestionsInOneNodeGetTheirOwnAnswers(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		thread := workflow(t, "trip", func(ctx context.Context, s *job) error {
			c.hit("trip")
			s.Total.Add(1)
			return errors.Join(asks("city")(ctx, s), asks("date")(ctx, s))
		}).Thread(open(), "t")
		res := ok(thread.Run(t.Context(), nil))(t)
		ok(thread.Resume(t.Context(), answer(t, res, "Oslo")))(t)
		res = ok(thread.Continue(t.Context()))(t)
		equal(t, res.Status, fermata.StatusPaused)
		equal(t, res.Next, []string{"trip"})
		equal(t, ok(fermata.QuestionOf[string](only(t, res)))(t), "date")
		c.want(t, map[string]int{"trip": 2})

		res = ok(thread.Resume(t.Context(), answer(t, res, "May")))(t)
		wantLog(t, res, "city=Oslo", "date=May")
		equal(t, res.State.Total.Value(), 1)
		c.want(t, map[string]int{"trip": 3})
	})
}

func logAnswer[T any](c *counter, name string, options fermata.AskOptions[T]) nodeFunc {
	return func(ctx context.Context, s *job) error {
		c.hit(name)
		answer, err := fermata.AskWith(ctx, name, options)
		s.Log.Append(fmt.Sprintf("%#v", answer))
		return err
	}
}

func TestEmptyAnswersCountAndInvalidOnesAreRefused(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		var c counter
		s := open()
		thread := abreast(t, map[string]nodeFunc{
			"a": logAnswer(&c, "a", fermata.AskOptions[bool]{}),
			"b": logAnswer(&c, "b", fermata.AskOptions[int]{}),
			"c": logAnswer(&c, "c", fermata.AskOptions[string]{}),
			"d": logAnswer(&c, "d", fermata.AskOptions[any]{Schema: json.RawMessage(`{"type": "null"}`)}),
		}).Thread(s, "t")
		open4 := ok(thread.Run(t.Context(), nil))(t).Interrupts
		records := stored(t, s, "t")
		for i, bad := range []any{nil, "seven", 7, false} {
			_, err := thread.Resume(t.Context(), fermata.Answers{open4[i].ID: bad})
			wantIs(t, err, fermata.ErrInvalidAnswer, fermata.ErrRefused)
			equal(t, wantAs[*fermata.AnswerError](t, err).ID, open4[i].ID)
		}
		equal(t, stored(t, s, "t"), records)
		c.want(t, map[string]int{"a": 1, "b": 1, "c": 1, "d": 1})

		res := ok(thread.Resume(t.Context(), fermata.Answers{open4[0].ID: false, open4[1].ID: 0, open4[2].ID: "", open4[3].ID: nil}))(t)
		wantLog(t, res, "false", "0", `""`, "<nil>")
	})
}

func TestAnAnswerSurvivesItsNodesFailure(t *testing.T) {
	for _, attempts := range []int{1, 2} {
		var c counter
		b := fermata.NewBuilder[job]("pay")
		b.Node("pay", func(ctx context.Context, s *job) (err error) {
			if s.Level, err = fermata.Ask[int](ctx, "How much?"); err != nil {
				return err
			}
			if s.Name, err = fermata.Do(ctx, "tool", c.effect("tool")); err == nil && c.hit("model") == 1 {
				return errBoom
			}
			return err
		})
		b.Configure("pay", fermata.NodeConfig[job]{Retry: fermata.Retry{Attempts: attempts, Delay: time.Microsecond}})
		chain(b, "pay")
		thread := inMemory(compile(t, b))
		res, err := thread.Resume(t.Context(), answer(t, ok(thread.Run(t.Context(), nil))(t), 250))
		if attempts == 1 {
			wantIs(t, err, errBoom)
			equal(t, res.Interrupts, nil)
			res, err = thread.Continue(t.Context())
		}
		must(t, err)
		equal(t, res.State.Level, 250)
		c.want(t, map[string]int{"tool": 1, "model": 2})
	}
}

func TestAnAnswerSurvivesACrashInEveryMode(t *testing.T) {
	for _, mode := range modes {
		h := fermatatest.New(workflow(t, "gate", asks("gate")).With(fermata.Options{Durability: mode}))
		h.CrashAt(fermatatest.Point{Name: "gate", After: true})
		ok(h.Run(t.Context(), nil))(t)
		wantIs(t, errOf(h.Answer(t.Context(), "250")), fermatatest.ErrCrashed)
		equal(t, ok(h.State(t.Context()))(t).Status, fermata.StatusStopped)
		wantLog(t, ok(h.Continue(t.Context()))(t), "gate=250")
	}
}

func TestAPauseCannotBeSwallowed(t *testing.T) {
	var c counter
	ask := func(ctx context.Context, _ string) (bool, error) { return fermata.Ask[bool](ctx, "Send?") }
	for name, swallow := range map[string]func(context.Context) error{
		"dropped":  func(ctx context.Context) error { _, _ = ask(ctx, ""); return nil },
		"replaced": func(ctx context.Context) error { _, _ = ask(ctx, ""); return errBoom },
		"panicked": func(ctx context.Context) error { _, _ = ask(ctx, ""); panic("no answer") },
		"in Do": func(ctx context.Context) error {
			return errOf(fermata.Do(ctx, "tool", func(ctx context.Context, _ string) (string, error) {
				return fmt.Sprint(ask(ctx, "")), nil
			}))
		},
		"never awaited": func(ctx context.Context) error { fermata.Go(ctx, "tool", ask); return nil },
		"then an effect": func(ctx context.Context) error {
			_, _ = ask(ctx, "")
			_, _ = fermata.Do(ctx, "send", c.effect("send"))
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := fermata.NewBuilder[job]("mail")
			b.Node("send", func(ctx context.Context, s *job) error { s.Name = "sent"; return swallow(ctx) })
			b.Node("after", c.logs("after"))
			b.Configure("send", fermata.NodeConfig[job]{
				Retry:   fermata.Retry{Attempts: 3, If: func(error) bool { return c.hit("retry") < 0 }},
				OnError: func(ctx context.Context, s *job, _ error) error { return c.logs("handler")(ctx, s) },
			})
			chain(b, "send", "after")
			events := collect(t, inMemory(compile(t, b)).Stream().Run(t.Context(), nil))
			equal(t, eventsOf[fermata.TaskEndEvent](events)[0].Outcome, fermata.OutcomePaused)
			res := eventsOf[fermata.ResultEvent[job]](events)[0].Snapshot
			only(t, res)
			equal(t, res.State.Name, "")
			c.want(t, nil)
		})
	}
}

func TestNewInputIsNeverTakenForAnAnswer(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		thread := workflow(t, "gate", asks("gate")).Thread(open(), "t")
		first := only(t, ok(thread.Run(t.Context(), note("hello")))(t))
		wantIs(t, errOf(thread.Run(t.Context(), note("hello again"))), fermata.ErrUnfinished, fermata.ErrRefused)
		equal(t, only(t, ok(thread.State(t.Context()))(t)), first)

		res := ok(thread.With(fermata.Options{Abandon: true}).Run(t.Context(), note("hello again")))(t)
		wantLog(t, res, "hello", "hello again")
		wantIs(t, errOf(thread.Resume(t.Context(), fermata.Answers{first.ID: "yes"})), fermata.ErrNotOpen)
	})
}

func TestAbandonKeepsFinishedWorkAndRunsTheHook(t *testing.T) {
	var c counter
	b := fermata.NewBuilder[job]("g")
	b.Node("done", c.logs("done"))
	b.Node("open", func(ctx context.Context, s *job) error {
		ok(fermata.Do(ctx, "lookup", c.effect("lookup")))(t)
		return asks("open")(ctx, s)
	})
	b.Edge(fermata.Start, "done")
	b.Edge(fermata.Start, "open")
	b.OnAbandon(func(s *job, results []fermata.Recorded) error {
		for _, r := range results {
			s.Log.Append(fmt.Sprintf("%s.%s=%s", r.Node, r.Name, r.Value))
		}
		return nil
	})
	thread := inMemory(compile(t, b)).With(fermata.Options{Abandon: true})
	ok(thread.Run(t.Context(), nil))(t)
	wantLog(t, ok(thread.Run(t.Context(), note("new")))(t), "done", `open.lookup="lookup"`, "new", "done")
}

func TestABoundQuestionIsAskedAgainWhenItChanges(t *testing.T) {
	thread := inMemory(workflow(t, "gate", func(ctx context.Context, s *job) error {
		approved, err := fermata.AskWith(ctx, "Ship "+s.Name+"?", fermata.AskOptions[bool]{Bind: true})
		s.Log.Append(fmt.Sprint(s.Name, approved))
		return err
	}))
	first := ok(thread.Run(t.Context(), func(s *job) { s.Name = "v1" }))(t)
	second := ok(thread.Resume(t.Context(), answer(t, first, true), func(s *job) { s.Name = "v2" }))(t)
	equal(t, string(only(t, second).Question), `"Ship v2?"`)
	wantLog(t, ok(thread.Resume(t.Context(), answer(t, second, false)))(t), "v2false")
}

func TestAnOldApprovalDoesNotOutrankALaterRefusal(t *testing.T) {
	version := "v1"
	ask := func(ctx context.Context, s *job) error {
		approved, err := fermata.AskWith(ctx, "Ship "+version+"?", fermata.AskOptions[bool]{Bind: true})
		s.Log.Append(fmt.Sprint(version, approved))
		return err
	}
	threads := memory.New()
	thread := func() *fermata.Thread[job] { return workflow(t, "g", ask).Thread(threads, "t") } // with nothing cached
	first := ok(thread().Run(t.Context(), nil))(t)
	version = "v2"
	second := ok(thread().Resume(t.Context(), answer(t, first, true)))(t)
	version = "v1"
	third := ok(thread().Resume(t.Context(), answer(t, second, false)))(t)
	if again := only(t, third); string(again.Question) != `"Ship v1?"` || again.ID == only(t, first).ID {
		t.Fatalf("got %+v, want the first question under a new ID", again)
	}
	wantLog(t, ok(thread().Resume(t.Context(), answer(t, third, false)))(t), "v1false")
}

func TestAQuestionThatIsNoLongerAskedIsWithdrawn(t *testing.T) {
	thread := inMemory(workflow(t, "g", func(ctx context.Context, s *job) error {
		ask := func(ctx context.Context, _ string) (string, error) { return fermata.Ask[string](ctx, "?") }
		fermata.Go(ctx, "a", ask)
		fermata.Go(ctx, "b"+s.Name, ask)
		return nil
	}))
	open := ok(thread.Run(t.Context(), nil))(t).Interrupts
	res := ok(thread.Resume(t.Context(), fermata.Answers{open[0].ID: "x"}, func(s *job) { s.Name = "2" }))(t)
	if only(t, res).ID == open[1].ID {
		t.Fatal("the old question is still the open one")
	}
}

func TestAnAnswerThatCannotBeDecodedIsAskedForAgain(t *testing.T) {
	thread := inMemory(workflow(t, "when", func(ctx context.Context, s *job) error {
		when, err := fermata.Ask[time.Time](ctx, "When?")
		s.Level = when.Year()
		return err
	}))
	res := ok(thread.Resume(t.Context(), answer(t, ok(thread.Run(t.Context(), nil))(t), "soon")))(t)
	wantText(t, errors.New(only(t, res).Rejected), "soon")
	equal(t, ok(thread.Resume(t.Context(), answer(t, res, "2031-01-02T03:04:05Z")))(t).State.Level, 2031)
}

func TestADeadlineGivesTheDefaultAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memory.New()
		thread := workflow(t, "gate", func(ctx context.Context, s *job) (err error) {
			s.Name, err = fermata.AskWith(ctx, "?", fermata.AskOptions[string]{Deadline: time.Now().Add(time.Hour), Default: "no"})
			return err
		}).Thread(s, "t")
		res := ok(thread.Run(t.Context(), nil))(t)
		time.Sleep(59 * time.Minute)
		equal(t, only(t, ok(thread.Continue(t.Context()))(t)), only(t, res))
		equal(t, len(collect(t, fermata.Threads(t.Context(), s, store.Filter{DueBy: time.Now()}))), 0)

		time.Sleep(time.Minute)
		equal(t, len(collect(t, fermata.Threads(t.Context(), s, store.Filter{DueBy: time.Now()}))), 1)
		wantIs(t, errOf(thread.Resume(t.Context(), answer(t, res, "yes"))), fermata.ErrExpired)
		equal(t, ok(thread.Continue(t.Context()))(t).State.Name, "no")
	})
}

func TestOwnGoroutinesCanEachAskUnderAName(t *testing.T) {
	thread := inMemory(workflow(t, "g", func(ctx context.Context, s *job) error {
		var wg sync.WaitGroup
		answers := make([]string, 3)
		for i := range answers {
			wg.Go(func() { answers[i], _ = fermata.AskWith(ctx, i, fermata.AskOptions[string]{Name: fmt.Sprint(i)}) })
		}
		wg.Wait()
		s.Log.Append(answers...)
		return nil
	}))
	answers := fermata.Answers{}
	for _, interrupt := range ok(thread.Run(t.Context(), nil))(t).Interrupts {
		answers[interrupt.ID] = "to " + string(interrupt.Question)
	}
	wantLog(t, ok(thread.Resume(t.Context(), answers))(t), "to 0", "to 1", "to 2")
}

func TestPausingNeedsAThread(t *testing.T) {
	wantIs(t, errOf(workflow(t, "gate", asks("gate")).Invoke(t.Context(), nil)), fermata.ErrNeedsThread)
	wantIs(t, errOf(fermata.Ask[bool](t.Context(), "?")), fermata.ErrMisuse)
	forged := workflow(t, "g", func(context.Context, *job) error { return fermata.ErrPaused })
	wantIs(t, errOf(inMemory(forged).Run(t.Context(), nil)), fermata.ErrMisuse)
}

func TestAnAnswerAboutAFailureGoesToNoOtherQuestion(t *testing.T) {
	for skippable, want := range map[bool][]string{true: {"delete=2"}, false: {"delete=1"}} {
		var c counter
		thread := inMemory(workflow(t, "g", func(ctx context.Context, s *job) error {
			_, err := fermata.Do(ctx, "check", func(context.Context, string) (bool, error) {
				return true, map[int]error{1: errBoom}[c.hit("check")]
			})
			if err != nil && skippable {
				_ = asks("skip")(ctx, s)
			}
			return asks("delete")(ctx, s)
		}))
		res := ok(thread.Run(t.Context(), nil))(t)
		for i := 1; res.Status == fermata.StatusPaused; i++ {
			res = ok(thread.Resume(t.Context(), answer(t, res, fmt.Sprint(i))))(t)
		}
		wantLog(t, res, want...)
	}
}
