package store_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
)

// TestSender is the other process. For each line of a kind and a thread it posts an entry,
// and says whether that was accepted.
func TestSender(t *testing.T) {
	url := os.Getenv("CHILD_STORE")
	if url == "" {
		t.Skip("runs only as a child of the other tests")
	}
	s := stores.Fixture{URL: url}.Open(t)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var thread string
		mail := store.Mail{Topic: "s", Wait: "w"}
		_, err := fmt.Sscan(lines.Text(), &mail.Kind, &thread)
		must(t, err)
		err = s.Post(t.Context(), thread, mail)
		if _, refused := errors.AsType[*store.WaitError](err); !refused {
			must(t, err)
		}
		fmt.Println(err == nil)
	}
}

type sender struct {
	t       *testing.T
	orders  io.Writer
	replies *bufio.Reader
}

func startSender(t *testing.T, url string) sender {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSender$")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CHILD_STORE="+url), os.Stderr
	orders, err := cmd.StdinPipe()
	must(t, err)
	replies, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it by then
	return sender{t, orders, bufio.NewReader(replies)}
}

// race has the sender post while own runs, and reports whether the entry was accepted.
func (s sender) race(kind store.MailKind, thread string, own func()) (accepted bool) {
	s.t.Helper()
	_, err := fmt.Fprintln(s.orders, kind, thread)
	must(s.t, err)
	own()
	_, err = fmt.Fscanln(s.replies, &accepted)
	must(s.t, err)
	return accepted
}

// races runs a race many times on each SQL store, each on a new thread. Own is to be called
// with the holder's last batch, which it appends at about the moment that the sender posts.
func races(t *testing.T, race func(t *testing.T, s store.Store, other sender, thread string, own func(store.MailChange))) {
	count := 50
	if os.Getenv("FERMATA_TRUST") == "full" {
		count = 10_000
	}
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		s, other := f.Open(t), startSender(t, f.URL)
		for i := range count {
			thread := fmt.Sprint(i)
			race(t, s, other, thread, func(change store.MailChange) {
				w := acquire(t, s, thread)
				if i%2 == 0 {
					time.Sleep(rand.N(500 * time.Microsecond))
				}
				w.steps(1, store.Batch{Summary: &store.Summary{}, Mail: &change, Release: true})
			})
			must(t, s.Delete(t.Context(), acquire(t, s, thread).lease))
		}
	})
}

func TestSignalFromAnotherProcessAgainstLettingGo(t *testing.T) {
	races(t, func(t *testing.T, s store.Store, other sender, thread string, own func(store.MailChange)) {
		other.race(store.MailSignal, thread, func() { own(store.MailChange{Open: []store.Wait{{ID: "w", Topic: "s"}}}) })
		if page, err := s.List(t.Context(), store.Filter{DueBy: time.Now()}); len(page.Threads) != 1 {
			t.Fatalf("the wake-up of thread %s was lost: %v", thread, err)
		}
	})
}

func TestAnswerFromAnotherProcessAgainstItsDeadline(t *testing.T) {
	outcomes := map[bool]int{}
	races(t, func(t *testing.T, s store.Store, other sender, thread string, own func(store.MailChange)) {
		own(store.MailChange{Open: []store.Wait{{ID: "w", Question: []byte("1")}}})
		var won []store.Mail
		accepted := other.race(store.MailAnswer, thread, func() {
			own(store.MailChange{Settle: []string{"w"}})
			var err error
			won, err = s.(store.Mailbox).Mail(t.Context(), thread, store.MailQuery{})
			must(t, err)
		})
		if outcomes[accepted]++; accepted != (len(won) == 1) {
			t.Fatalf("thread %s: the answer was accepted: %t, but the holder then read %v", thread, accepted, won)
		}
	})
	t.Logf("the answer won %d races, and the deadline %d", outcomes[true], outcomes[false])
}

func TestWatchNoticesAnotherProcess(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		noticed, other := make(chan struct{}, 2), startSender(t, f.URL)
		defer f.Open(t).Watch("t", 0, func() { noticed <- struct{}{} })()
		for range 2 {
			other.race(store.MailSignal, "t", func() {})
			select {
			case <-noticed:
			case <-time.After(time.Minute):
				t.Fatal("the signal was not noticed")
			}
		}
	})
}
