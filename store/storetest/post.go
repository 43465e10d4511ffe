package storetest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/store"
)

func testPostKeepsEntries(m mailbox) {
	m.post()
	m.refuses("an answer to no thread", answer("q", 0), false)
	m.ok(m.box.Withdraw(m.Context(), mailThread, "run"))
	m.fails("a thread that got nothing", errOf(m.store.Get(m.Context(), mailThread)), store.ErrNotFound)
	m.equal("its mail", m.mail(store.MailQuery{}), []store.Mail{})

	first := store.Mail{Kind: store.MailSignal, Key: "it's", Topic: `"{ü}"`, Sent: hour(1), Data: []byte("\x00\xff")}
	m.post(first)
	m.ok(m.store.Release(m.Context(), m.lease))
	m.lease = m.start(mailThread, 3)
	second := store.Mail{Kind: "other", Seq: 99, Head: 99}
	m.post(second)
	first.Seq, second.Seq, second.Head = 1, 2, 3
	m.equal("all", m.mail(store.MailQuery{}), []store.Mail{first, second})
	m.equal("after 1", m.mail(store.MailQuery{After: 1}), []store.Mail{second})
	m.equal("not free", m.mail(store.MailQuery{SkipFree: true}), []store.Mail{second})
	thread, err := m.store.Acquire(m.Context(), m.lease)
	m.ok(err)
	m.equal("as acquired", []int64{thread.LastMail, int64(thread.Unread)}, []int64{2, 2})

	m.ok(m.box.Post(m.Context(), "never leased", first))
	m.equal("a thread made by its mail", m.get("never leased").LastMail, int64(1))
}

func testPostIsAllOrNone(m mailbox) {
	m.open(question("a", 1))
	if m.tryPost(signal("s", 0), answer("a", 0), answer("a", 0)) == nil {
		m.Error("two answers to one question were accepted")
	}
	m.holds("after the refusal")
	m.post(answer("a", 0))
	m.holds("after one answer", "1:a")
}

func testKeysOutliveEntries(m mailbox) {
	paid, yes := signal("paid", 0), answer("a", 0)
	paid.Key, yes.Key = "k1", "k2"
	m.open(question("a", 1))
	m.post(paid, paid, yes)
	m.post(yes, signal("paid", 0))
	m.holds("with repeats left out", "1:", "2:a", "3:")
	m.change(store.MailChange{Take: []int64{1, 2, 3}, Close: []string{"a"}})
	m.post(paid, yes)
	m.holds("after they were taken")
	m.equal("what is left", m.mail(store.MailQuery{Taken: true}), []store.Mail{
		{Seq: 1, Kind: store.MailSignal, Key: "k1", Taken: true}, {Seq: 2, Kind: store.MailAnswer, Key: "k2", Taken: true},
	})
	m.post(signal("paid", 0))
	m.holds("no Seq is used twice", "4:")
}

func testSignalLimits(m mailbox) {
	large := signal("s", 0)
	large.Data = make([]byte, store.MaxSignalBytes+1)
	m.fails("a signal that is too large", m.tryPost(large), store.ErrInvalid)
	large.Data = large.Data[1:]
	m.fails("too many bytes", m.tryPost(slices.Repeat([]store.Mail{large}, store.MaxMailboxBytes/store.MaxSignalBytes+1)...), store.ErrMailboxFull)
	large.Key = "k"
	m.post(large)
	m.post(slices.Repeat([]store.Mail{signal("s", 0)}, store.MaxSignals-1)...)
	m.fails("one too many", m.tryPost(signal("s", 0)), store.ErrMailboxFull)
	m.open(question("a", 1))
	m.post(large, answer("a", 0), store.Mail{Kind: store.MailCancel})
	m.change(store.MailChange{Take: []int64{1}})
	m.post(signal("s", 0))
	m.change(store.MailChange{Put: []store.Mail{large}})
	m.equal("unread", m.get(mailThread).Unread, store.MaxSignals+3)
}

func testQuestionClosesOnce(m mailbox) {
	timed := question("timed", 2)
	timed.Until = hour(5)
	m.open(question("a", 1), timed, question("settled", 3), question("closed", 4), question("last", 5), store.Wait{ID: "timer", Until: hour(9)})
	m.change(store.MailChange{Settle: []string{"settled"}, Close: []string{"closed"}})
	m.post(answer("a", 0))
	for _, id := range []string{"a", "settled", "closed", "timer", "unknown"} {
		m.refuses("an answer to "+id, answer(id, 0), false)
	}
	m.refuses("an answer at the deadline", answer("timed", 5), true)
	m.post(answer("timed", 4))
	m.change(store.MailChange{Close: []string{"a"}})
	m.holds("an answer outlives its wait", "1:a", "2:timed")
	m.open(question("a", 1))
	m.refuses("an answer to a reopened question that has one", answer("a", 0), false)
	m.change(store.MailChange{Take: []int64{1}})
	m.post(answer("a", 0), store.Mail{Kind: store.MailCancel})
	m.refuses("an answer after a cancellation", answer("last", 0), false)
	m.change(store.MailChange{Take: []int64{4}})
	m.post(answer("last", 0))
}

func testReservedAnswers(m mailbox) {
	asked := question("a", 1)
	asked.Race, asked.Until = "r", hour(5)
	m.open(asked, store.Wait{ID: "s", Race: "r", Topic: "s"}, question("b", 2))
	mine, other := answer("a", 0), answer("b", 0)
	mine.Run, mine.Key, other.Run = "mine", "k", "other"
	m.post(mine, other)
	m.dueAt("with reserved answers", time.Time{})
	m.refuses("a second answer", answer("a", 0), false)
	m.ok(m.box.Withdraw(m.Context(), mailThread, "mine"))
	m.dueAt("once withdrawn", hour(5))
	m.post(mine, signal("s", 1))
	m.holds("its key was withdrawn too", "2:b", "3:a", "4:")
	m.ok(m.box.Withdraw(m.Context(), mailThread, "mine"))
	m.holds("the next in the race wins", "2:b", "4:s")
}

func testWatch(m mailbox) {
	var early, late, stopped atomic.Int64
	m.post(signal("s", 0))
	defer m.box.Watch(mailThread, 0, func() { early.Add(1) })()
	m.eventually("mail from before the watch is noticed", func() bool { return early.Load() > 0 })
	stop := m.box.Watch(mailThread, 1, func() { stopped.Add(1) })
	stop()
	stop()
	defer m.box.Watch(mailThread, 1, func() { late.Add(1) })()
	calls := stopped.Load()
	for range 2 {
		before := late.Load()
		m.post(signal("s", 0))
		m.eventually("new mail is noticed", func() bool { return late.Load() > before })
	}
	m.equal("calls after stop", stopped.Load(), calls)
}

func testAnswersAtOnce(m mailbox) {
	for range 10 {
		m.open(question("a", 1))
		var (
			group    sync.WaitGroup
			accepted atomic.Int64
		)
		for range 4 {
			group.Go(func() {
				if m.tryPost(answer("a", 0)) == nil {
					accepted.Add(1)
				}
			})
		}
		group.Wait()
		m.equal("answers accepted", accepted.Load(), int64(1))
		m.change(store.MailChange{Take: []int64{m.get(mailThread).LastMail}, Close: []string{"a"}})
		m.holds("after the take")
	}
}

func testSignalAgainstLettingGo(m mailbox) {
	for round := range int64(20) {
		posted := make(chan error)
		go func() { posted <- m.tryPost(signal("s", 0)) }()
		err := m.store.Append(m.Context(), m.lease, store.Batch{
			Summary: &store.Summary{Status: "paused"}, Release: true, Mail: &store.MailChange{Open: []store.Wait{{ID: "w", Topic: "s"}}},
		})
		m.ok(<-posted)
		m.ok(err)
		m.dueAtOnce("whichever came first")
		m.lease = m.acquire(mailThread)
		m.change(store.MailChange{Guard: true, Seen: round + 1, Take: []int64{round + 1}, Close: []string{"w"}})
	}
}

func testInvalidMail(m mailbox) {
	long := strings.Repeat("x", store.MaxIDBytes+1)
	for what, mail := range map[string]store.Mail{
		"no kind":          {},
		"no topic":         {Kind: store.MailSignal},
		"a long key":       {Kind: store.MailCancel, Key: long},
		"a NUL in a topic": {Kind: store.MailSignal, Topic: "\x00"},
		"a broken run":     {Kind: store.MailAnswer, Wait: "a", Run: "\xff"},
	} {
		m.fails("Post with "+what, m.tryPost(mail), store.ErrInvalid)
		m.fails("Put with "+what, m.tryChange(store.MailChange{Put: []store.Mail{mail}}), store.ErrInvalid)
	}
	for what, wait := range map[string]store.Wait{
		"no ID":             {},
		"a long ID":         {ID: long},
		"a broken question": {ID: "a", Question: []byte("{")},
		"a NUL in a name":   question("a", 1, "\x00"),
	} {
		m.fails("Open with "+what, m.tryChange(store.MailChange{Open: []store.Wait{wait}}), store.ErrInvalid)
	}
	m.fails("Post to no thread", m.box.Post(m.Context(), "", signal("s", 0)), store.ErrInvalid)
	m.fails("Withdraw for no run", m.box.Withdraw(m.Context(), mailThread, ""), store.ErrInvalid)
}

func testClosedMailbox(m mailbox) {
	everyCall := func(ctx context.Context, want error) {
		m.fails("Post", m.box.Post(ctx, mailThread, signal("s", 0)), want)
		m.fails("Mail", errOf(m.box.Mail(ctx, mailThread, store.MailQuery{})), want)
		m.fails("Waits", errOf(m.box.Waits(ctx, mailThread)), want)
		m.fails("Withdraw", m.box.Withdraw(ctx, mailThread, "run"), want)
	}
	cancelled, cancel := context.WithCancel(m.Context())
	cancel()
	everyCall(cancelled, context.Canceled)
	defer m.box.Watch(mailThread, 0, func() {})()
	m.close(m.store)
	everyCall(m.Context(), store.ErrClosed)
}
