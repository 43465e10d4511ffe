package storetest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/fermata/fermata/store"
)

// RunMailbox checks a store that has a [store.Mailbox], as subtests of t. It calls open
// as [Run] does.
func RunMailbox(t *testing.T, open func(t *testing.T) store.Store) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(mailbox)
	}{
		{"PostKeepsEntries", testPostKeepsEntries},
		{"PostIsAllOrNone", testPostIsAllOrNone},
		{"KeysOutliveEntries", testKeysOutliveEntries},
		{"SignalLimits", testSignalLimits},
		{"WaitsAreKept", testWaitsAreKept},
		{"QuestionClosesOnce", testQuestionClosesOnce},
		{"ReservedAnswers", testReservedAnswers},
		{"SignalsGoOldestFirst", testSignalsGoOldestFirst},
		{"FirstWinsItsRace", testFirstWinsItsRace},
		{"ManySignalsAndWaits", testManySignalsAndWaits},
		{"DueTimes", testDueTimes},
		{"Inbox", testInbox},
		{"Guard", testGuard},
		{"PutMailBack", testPutMailBack},
		{"MailIsPartOfItsBatch", testMailIsPartOfItsBatch},
		{"WriterWithoutMailbox", testWriterWithoutMailbox},
		{"DeleteEmptiesMailbox", testDeleteEmptiesMailbox},
		{"Watch", testWatch},
		{"AnswersAtOnce", testAnswersAtOnce},
		{"SignalAgainstLettingGo", testSignalAgainstLettingGo},
		{"InvalidMail", testInvalidMail},
		{"ClosedMailbox", testClosedMailbox},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := subject{checker{t}, open(t)}
			box, ok := store.As[store.Mailbox](s.store)
			if !ok {
				t.Fatal("the store has no mailbox")
			}
			test.run(mailbox{s, box, s.acquire(mailThread)})
		})
	}
}

const mailThread = "t"

// mailbox is that of one thread, whose lease it holds.
type mailbox struct {
	subject
	box   store.Mailbox
	lease store.Lease
}

// hour returns a time on a day that no store's clock will show.
func hour(n int) time.Time { return time.Date(2100, 1, 1, n, 0, 0, 1000, time.UTC) }

func signal(topic string, sent int) store.Mail {
	return store.Mail{Kind: store.MailSignal, Topic: topic, Sent: hour(sent), Data: []byte(topic)}
}

func answer(wait string, sent int) store.Mail {
	return store.Mail{Kind: store.MailAnswer, Wait: wait, Sent: hour(sent), Data: []byte("yes")}
}

func question(id string, since int64, audience ...string) store.Wait {
	return store.Wait{ID: id, Since: since, Question: fmt.Appendf(nil, "%q", id), Audience: audience}
}

func (m mailbox) tryPost(entries ...store.Mail) error {
	return m.box.Post(m.Context(), mailThread, entries...)
}

func (m mailbox) post(entries ...store.Mail) {
	m.Helper()
	m.ok(m.tryPost(entries...))
}

func (m mailbox) tryChange(change store.MailChange) error {
	return m.store.Append(m.Context(), m.lease, store.Batch{Mail: &change})
}

func (m mailbox) change(change store.MailChange) {
	m.Helper()
	m.ok(m.tryChange(change))
}

func (m mailbox) open(waits ...store.Wait) {
	m.Helper()
	m.change(store.MailChange{Open: waits})
}

func (m mailbox) mail(query store.MailQuery) []store.Mail {
	m.Helper()
	found, err := m.box.Mail(m.Context(), mailThread, query)
	m.ok(err)
	return found
}

func (m mailbox) waits(ids ...string) []store.Wait {
	m.Helper()
	found, err := m.box.Waits(m.Context(), mailThread, ids...)
	m.ok(err)
	return found
}

// holds checks the entries that have not been taken, each given as "Seq:Wait".
func (m mailbox) holds(what string, want ...string) {
	m.Helper()
	var got []string
	for _, mail := range m.mail(store.MailQuery{}) {
		got = append(got, fmt.Sprint(mail.Seq, ":", mail.Wait))
	}
	m.equal(what, got, want)
	m.equal(what+": unread", m.get(mailThread).Unread, len(want))
}

func (m mailbox) refuses(what string, mail store.Mail, expired bool) {
	m.Helper()
	refusal, _ := errors.AsType[*store.WaitError](m.tryPost(mail))
	m.equal(what, refusal, &store.WaitError{Wait: mail.Wait, Expired: expired})
}

// dueAt checks when the thread is due, which is never if the time is zero.
func (m mailbox) dueAt(what string, want time.Time) {
	m.Helper()
	m.equal(what, m.get(mailThread).Due, want)
	if want.IsZero() {
		m.equal(what+": listed", m.ids(store.Filter{DueBy: hour(1000)}), []string{})
		return
	}
	m.equal(what+": listed early", m.ids(store.Filter{DueBy: want.Add(-time.Microsecond)}), []string{})
	m.equal(what+": listed on time", m.ids(store.Filter{DueBy: want}), []string{mailThread})
}

func (m mailbox) dueAtOnce(what string) {
	m.Helper()
	if due := m.get(mailThread).Due; due.IsZero() || due.Year() > 2000 {
		m.Errorf("%s: due at %v, want a time long past", what, due)
	}
	m.equal(what+": listed", m.ids(store.Filter{DueBy: time.Unix(-1, 0)}), []string{mailThread})
}
