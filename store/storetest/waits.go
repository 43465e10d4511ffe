package storetest

import (
	"fmt"
	"time"

	"github.com/fermata/fermata/store"
)

func testWaitsAreKept(m mailbox) {
	a := store.Wait{ID: "a", Race: "a", Since: 2, Topic: "t", Question: []byte(`{ "q": "\u0000" }`), Audience: []string{"it's", "ü"}, Until: hour(1)}
	b, c := store.Wait{ID: "B", Since: 2}, question("c", 1)
	m.open(a, b, c)
	m.equal("all", m.waits(), []store.Wait{c, b, a})
	m.equal("some", m.waits("a", "none", "c", "a"), []store.Wait{c, a})
	m.open(question("a", 9))
	m.equal("opened twice", m.waits("a"), []store.Wait{a})
	m.change(store.MailChange{Close: []string{"a", "none"}, Open: []store.Wait{question("a", 9)}})
	m.equal("closed and opened", m.waits("a"), []store.Wait{question("a", 9)})
	m.change(store.MailChange{Replace: true, Open: []store.Wait{question("c", 7), question("d", 8)}})
	m.equal("replaced", m.waits(), []store.Wait{c, question("d", 8)})
	m.change(store.MailChange{Replace: true})
	m.equal("replaced by none", m.waits(), []store.Wait{})
}

func testSignalsGoOldestFirst(m mailbox) {
	m.post(signal("s", 3), signal("other", 0), signal("s", 0))
	m.dueAt("with free signals", time.Time{})
	m.open(store.Wait{ID: "short", Since: 1, Topic: "s", Until: hour(3)}, store.Wait{ID: "long", Since: 2, Topic: "s"})
	m.holds("a signal passes over a wait that it is late for", "1:long", "2:", "3:short")
	m.dueAtOnce("with paired signals")
	m.open(store.Wait{ID: "young", Since: 9, Topic: "s"}, store.Wait{ID: "old", Since: 8, Topic: "s"})
	m.post(signal("s", 0))
	m.holds("the oldest wait is first", "1:long", "2:", "3:short", "4:old")
	m.change(store.MailChange{Close: []string{"long"}})
	m.holds("a signal moves on from a closed wait", "1:young", "2:", "3:short", "4:old")
	m.post(signal("s", 0))
	m.change(store.MailChange{Take: []int64{4}})
	m.holds("a wait whose signal is taken gets the next", "1:young", "2:", "3:short", "5:old")
}

func testFirstWinsItsRace(m mailbox) {
	race := func(name string) []store.Wait {
		asked := question(name+"-ask", 1)
		asked.Race = name
		return []store.Wait{
			asked,
			{ID: name + "-x", Race: name, Since: 1, Topic: "x"},
			{ID: name + "-y", Race: name, Since: 1, Topic: "y"},
			{ID: name + "-timer", Race: name, Since: 1, Until: hour(5)},
		}
	}
	m.post(signal("y", 0), signal("x", 5))
	m.open(race("a")...)
	m.holds("the older signal wins", "1:a-y", "2:")
	m.refuses("an answer after a signal", answer("a-ask", 0), false)

	m.open(race("b")...)
	m.refuses("an answer after the timer", answer("b-ask", 5), true)
	m.post(answer("b-ask", 4), signal("x", 4))
	m.holds("a loser takes no signal", "1:a-y", "2:", "3:b-ask", "4:")
	m.change(store.MailChange{Take: []int64{4}})

	m.open(race("c")...)
	m.change(store.MailChange{Settle: []string{"b", "c", "none"}})
	m.equal("only the race that the holder settled is claimed", []bool{m.waits("b-y")[0].Claimed, m.waits("c-y")[0].Claimed}, []bool{false, true})
	m.open(store.Wait{ID: "c-late", Race: "c", Topic: "y"})
	m.post(signal("y", 0))
	m.holds("the holder settles only what is unsettled", "1:a-y", "2:", "3:b-ask", "5:")
	m.change(store.MailChange{Take: []int64{3}})
	m.holds("a race whose winner is taken goes on", "1:a-y", "2:", "5:b-y")

	m.open(race("d")...)
	if m.tryPost(signal("y", 0), answer("d-ask", 0)) == nil {
		m.Error("an answer was accepted behind a signal that won its race")
	}

	m.post(signal("z", 0))
	m.change(store.MailChange{Open: []store.Wait{{ID: "e", Topic: "z"}}, Settle: []string{"e"}})
	m.holds("a signal that is there beats the holder in the commit that opens the race", "1:a-y", "2:", "5:b-y", "6:e")
}

func testManySignalsAndWaits(m mailbox) {
	const count = 300
	var (
		signals []store.Mail
		waits   []store.Wait
		want    []string
	)
	for i := range 2 * count {
		topic, id := fmt.Sprint("topic", i%2), fmt.Sprint("w", i)
		signals, waits = append(signals, signal(topic, 0)), append(waits, store.Wait{ID: id, Since: int64(i), Topic: topic})
		want = append(want, fmt.Sprint(i+1, ":", id))
	}
	m.post(signals[:count]...)
	m.open(waits...)
	m.holds("waits for earlier signals", want[:count]...)
	m.post(signals[count:]...)
	m.holds("signals for earlier waits", want...)
}

func testDueTimes(m mailbox) {
	m.append(m.lease, store.Batch{Summary: &store.Summary{Deadline: hour(1)}})
	m.dueAt("by a summary with no mail", hour(1))
	m.post(signal("s", 0))
	m.dueAt("and a free signal", hour(1))
	m.append(m.lease, store.Batch{Summary: &store.Summary{Deadline: hour(1)}, Mail: &store.MailChange{}})
	m.dueAt("by a summary with mail", time.Time{})
	m.open(store.Wait{ID: "late", Until: hour(4)}, store.Wait{ID: "soon", Until: hour(2).Add(time.Nanosecond)}, question("a", 1))
	m.dueAt("by the first timer", hour(2))
	m.change(store.MailChange{Settle: []string{"soon"}})
	m.dueAtOnce("once the holder has settled it")
	m.change(store.MailChange{Close: []string{"soon"}})
	m.dueAt("by the next timer", hour(4))
	for i, mail := range []store.Mail{answer("a", 0), {Kind: store.MailCancel}, {Kind: "other"}} {
		m.post(mail)
		m.append(m.lease, store.Batch{Summary: &store.Summary{}, Mail: &store.MailChange{}})
		m.dueAtOnce("with an entry of kind " + string(mail.Kind))
		m.change(store.MailChange{Take: []int64{int64(i + 2)}})
		m.dueAt("once that is taken", hour(4))
	}
}

func testInbox(m mailbox) {
	m.append(m.acquire("summary"), store.Batch{Summary: &store.Summary{Interrupts: []byte("?")}})
	m.open(question("b", 2, "finance", "ada"), question("a", 1, "finance"), store.Wait{ID: "timer", Audience: []string{"nobody"}})
	inbox := func(what, interrupts string, names ...string) {
		m.Helper()
		m.equal(what+": Get", string(m.get(mailThread).Interrupts), interrupts)
		page, err := m.store.List(m.Context(), store.Filter{Asking: true, Count: true})
		m.ok(err)
		var got []string
		for _, thread := range page.Threads {
			got = append(got, string(thread.Interrupts))
		}
		want := []string{"?"}
		if interrupts != "" {
			want = append(want, interrupts)
		}
		m.equal(what+": List", []any{got, page.Total}, []any{want, len(want)})
		got = nil
		for _, name := range []string{"ada", "finance", "nobody"} {
			page, err := m.store.List(m.Context(), store.Filter{Audience: []string{"x' OR 1=1", name}, Count: true})
			m.ok(err)
			if page.Total == 1 && len(page.Threads) == 1 {
				got = append(got, name)
			}
		}
		m.equal(what+": audience", got, names)
	}
	inbox("two questions", `["a","b"]`, "ada", "finance")
	m.post(answer("b", 0))
	inbox("one answered", `["a"]`, "finance")
	m.change(store.MailChange{Close: []string{"a"}})
	inbox("the other closed", "")
	m.change(store.MailChange{Take: []int64{1}})
	inbox("the answer taken back", `["b"]`, "ada", "finance")
}

func testGuard(m mailbox) {
	m.open(question("a", 1), question("b", 2), store.Wait{ID: "timer", Race: "a"})
	m.post(answer("a", 0))
	for what, change := range map[string]store.MailChange{
		"closing what an unseen entry settled": {Close: []string{"a"}},
		"closing a loser of its race":          {Close: []string{"timer"}},
		"replacing it":                         {Replace: true},
		"taking what is gone":                  {Seen: 1, Take: []int64{1, 7}},
	} {
		change.Guard = true
		m.fails(what, m.tryChange(change), store.ErrMailChanged)
	}
	m.holds("after the refusals", "1:a")
	m.change(store.MailChange{Guard: true, Close: []string{"b"}})
	m.change(store.MailChange{Guard: true, Seen: 1, Take: []int64{1}, Replace: true})
	m.change(store.MailChange{Take: []int64{1}})
	m.post(store.Mail{Kind: store.MailCancel}, signal("s", 0))
	m.fails("an unseen cancellation", m.tryChange(store.MailChange{Guard: true, Seen: 1}), store.ErrMailChanged)
	m.change(store.MailChange{Guard: true, Seen: 2})
}

func testPutMailBack(m mailbox) {
	paid := signal("s", 0)
	paid.Key = "k"
	m.open(store.Wait{ID: "w", Topic: "s"})
	m.post(paid, signal("s", 1))
	taken := m.mail(store.MailQuery{})[0]
	m.change(store.MailChange{Take: []int64{1}, Close: []string{"w"}})
	for range 2 {
		m.change(store.MailChange{Put: []store.Mail{taken}})
		m.holds("a signal comes back free, in its place", "1:", "2:")
	}
	taken.Wait = ""
	m.equal("as it was", m.mail(store.MailQuery{Taken: true})[0], taken)

	asked, late := question("a", 1), answer("a", 9)
	asked.Until, late.Seq = hour(1), 7
	m.change(store.MailChange{
		Open: []store.Wait{asked, {ID: "w", Topic: "s"}},
		Put:  []store.Mail{late, {Seq: 8, Kind: store.MailSignal, Key: "old", Taken: true}, signal("s", 0)},
	})
	paid.Key = "old"
	m.post(paid)
	m.holds("as imported", "1:w", "2:", "7:a", "9:")
	m.refuses("an answer after one that was put", answer("a", 0), false)
}

func testMailIsPartOfItsBatch(m mailbox) {
	m.append(m.lease, store.Batch{Records: records(1, 1)})
	m.post(signal("s", 0))
	change := &store.MailChange{Take: []int64{1}, Put: []store.Mail{signal("s", 0)}}
	m.fails("another's lease", m.store.Append(m.Context(), newLease(mailThread), store.Batch{Mail: change}), store.ErrLeaseLost)
	m.fails("a gap", m.store.Append(m.Context(), m.lease, store.Batch{Records: records(3, 3), Mail: change}), store.ErrConflict)
	overtaken := store.Batch{Records: records(2, 2), Release: true, Mail: &store.MailChange{Guard: true, Take: []int64{5}}}
	m.fails("overtaken", m.store.Append(m.Context(), m.lease, overtaken), store.ErrMailChanged)
	m.holds("after the refusals", "1:")
	m.equal("the journal", m.journal(mailThread), records(1, 1))
	change.Guard = true
	for range 2 {
		m.append(m.lease, store.Batch{Records: records(2, 2), Release: true, Mail: change})
		m.holds("a repeat changes nothing", "2:")
	}
}

func testWriterWithoutMailbox(m mailbox) {
	m.append(m.lease, store.Batch{Records: records(1, 1)})
	m.open(question("a", 1), store.Wait{ID: "w", Topic: "s"})
	m.post(signal("s", 0), answer("a", 0))
	m.append(m.lease, store.Batch{Records: records(2, 2)})
	blind := store.Batch{Records: records(3, 3), Summary: &store.Summary{Status: "idle"}}
	m.fails("a summary over an answer", m.store.Append(m.Context(), m.lease, blind), store.ErrConflict)
	m.change(store.MailChange{Take: []int64{2}})
	m.append(m.lease, blind)
	m.equal("waits", m.waits(), []store.Wait{})
	m.holds("signals stay", "1:")
	m.dueAt("afterwards", time.Time{})
}

func testDeleteEmptiesMailbox(m mailbox) {
	paid := signal("s", 0)
	paid.Key = "k"
	m.ok(m.box.Post(m.Context(), "other", paid))
	m.open(question("a", 1, "ada"))
	m.post(paid)
	m.ok(m.store.Delete(m.Context(), m.lease))
	m.equal("waits", m.waits(), []store.Wait{})
	m.equal("mail", m.mail(store.MailQuery{Taken: true}), []store.Mail{})
	m.post(paid)
	m.holds("a new thread by that name", "1:")
	m.equal("its audience", m.ids(store.Filter{Audience: []string{"ada"}}), []string{})
	m.equal("another thread", m.get("other").Unread, 1)
}
