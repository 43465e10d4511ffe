package store_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
)

// pairing applies the rule for signals by brute force, with none of a store's shortcuts.
type pairing struct {
	signals []store.Mail
	waits   []store.Wait
	settled map[string]bool // by race
}

func (p *pairing) pair() {
	slices.SortFunc(p.waits, func(a, b store.Wait) int { return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.ID, b.ID)) })
	for i := range p.signals {
		signal := &p.signals[i]
		for _, w := range p.waits {
			if signal.Wait == "" && w.Topic == signal.Topic && !p.settled[w.Race] && (w.Until.IsZero() || signal.Sent.Before(w.Until)) {
				signal.Wait, p.settled[w.Race] = w.ID, true
			}
		}
	}
}

// closeRace closes a race, and takes the signal that won it or else sets that free.
func (p *pairing) closeRace(race string, take bool, change *store.MailChange) {
	p.waits = slices.DeleteFunc(p.waits, func(w store.Wait) bool {
		if w.Race != race {
			return false
		}
		change.Close = append(change.Close, w.ID)
		if i := slices.IndexFunc(p.signals, func(m store.Mail) bool { return m.Wait == w.ID }); i >= 0 && take {
			change.Take, p.signals = append(change.Take, p.signals[i].Seq), slices.Delete(p.signals, i, i+1)
		} else if i >= 0 {
			p.signals[i].Wait = ""
		}
		return true
	})
}

func TestSignalsPairAsByBruteForce(t *testing.T) {
	at := func(n int) time.Time { return time.Unix(int64(n), 0).UTC() }
	for seed := range uint64(60) {
		s, random := stores.Memory(t).Open(t), rand.New(rand.NewPCG(seed, 0))
		lease, model, last := acquire(t, s, "t").lease, pairing{settled: map[string]bool{}}, int64(0)
		for step := range 40 {
			count := pick(random, 1, 1, 2, 9, 30)
			if random.IntN(2) == 0 {
				for range count {
					last++
					model.signals = append(model.signals, store.Mail{Seq: last, Kind: store.MailSignal, Topic: pick(random, "a", "a", "b", "c"), Sent: at(1 + random.IntN(5))})
				}
				must(t, s.Post(t.Context(), "t", model.signals[len(model.signals)-count:]...))
			} else {
				var change store.MailChange
				for range min(len(model.waits)/3, random.IntN(10)) {
					model.closeRace(pick(random, model.waits...).Race, random.IntN(2) == 0, &change)
				}
				for i := range count - 1 {
					race, until := fmt.Sprint(step, "-", i), pick(random, time.Time{}, at(1), at(2), at(4))
					for arm := range 1 + random.IntN(2) {
						change.Open = append(change.Open, store.Wait{ID: fmt.Sprint(race, "-", arm), Race: race, Since: random.Int64N(50), Topic: pick(random, "a", "b", "c"), Until: until})
					}
				}
				model.waits = append(model.waits, change.Open...)
				must(t, s.Append(t.Context(), lease, store.Batch{Mail: &change}))
			}
			model.pair()
			got, err := s.Mail(t.Context(), "t", store.MailQuery{})
			if must(t, err); !slices.EqualFunc(got, model.signals, func(a, b store.Mail) bool { return a.Seq == b.Seq && a.Wait == b.Wait }) {
				t.Fatalf("seed %d, step %d:\n got %v\nwant %v", seed, step, got, model.signals)
			}
		}
	}
}

func TestStoresAgreeOnRandomMail(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		s, model, random := f.Open(t), stores.Memory(t).Open(t), rand.New(rand.NewPCG(3, 4))
		lease, ctx := acquire(t, s, "t").lease, t.Context()
		_, err := model.Acquire(ctx, lease)
		must(t, err)
		for i := 0; i < 200 && !t.Failed(); i++ {
			thread, _ := model.Get(ctx, "t")
			what, call := fmt.Sprint("call ", i), randomMailCall(t, random, lease, thread.LastMail)
			agree(t, what, s, model, func(s store.Store) (any, error) {
				err := call(s, s.(store.Mailbox))
				if refusal, ok := errors.AsType[*store.WaitError](err); ok {
					return *refusal, nil
				}
				return nil, err
			})
			filter := pick(random, store.Filter{}, store.Filter{Asking: true}, store.Filter{DueBy: time.Unix(2, 0)}, store.Filter{Audience: []string{"ada"}})
			agree(t, what+", afterwards", s, model, func(s store.Store) (any, error) {
				mail, err1 := s.(store.Mailbox).Mail(ctx, "t", store.MailQuery{Taken: true})
				waits, err2 := s.(store.Mailbox).Waits(ctx, "t")
				page, err3 := s.List(ctx, filter)
				return []any{mail, waits, page}, errors.Join(err1, err2, err3)
			})
		}
	})
}

func randomMailCall(t *testing.T, random *rand.Rand, lease store.Lease, last int64) func(store.Store, store.Mailbox) error {
	id := func() string { return fmt.Sprint("w", random.IntN(6)) }
	recent := func() int64 { return max(0, last-random.Int64N(6)) }
	instant := func() time.Time { return pick(random, time.Time{}, time.Unix(1, 0), time.Unix(3, 0)) }
	mail := func() store.Mail {
		return store.Mail{
			Kind: pick(random, store.MailSignal, store.MailSignal, store.MailAnswer, store.MailAnswer, "other"), Key: pick(random, "", "", id()),
			Topic: pick(random, "a", "b"), Wait: id(), Run: pick(random, "", "run"), Sent: instant(), Data: pick(random, nil, []byte("data")),
		}
	}
	change := store.MailChange{Guard: random.IntN(5) == 0, Seen: recent(), Replace: random.IntN(15) == 0}
	for range random.IntN(4) {
		change.Take, change.Close = append(change.Take, recent()), append(change.Close, pick(random, "none", id()))
		change.Open = append(change.Open, store.Wait{
			ID: id(), Race: pick(random, "", "", "r", "w1"), Since: random.Int64N(3), Topic: pick(random, "", "a", "b"),
			Question: pick(random, nil, []byte("1"), []byte("2")), Audience: pick(random, nil, []string{"ada", "ada"}), Until: instant(),
		})
	}
	if random.IntN(5) == 0 {
		put := mail()
		put.Seq, put.Taken = pick(random, 0, recent(), last+2), random.IntN(4) == 0
		change.Put, change.Settle = []store.Mail{put}, []string{pick(random, "r", id())}
	}
	posted, choice := []store.Mail{mail(), mail()}[:1+random.IntN(2)], random.IntN(20)
	return func(s store.Store, box store.Mailbox) error {
		switch {
		case choice < 10:
			return box.Post(t.Context(), lease.Thread, posted...)
		case choice < 18:
			return s.Append(t.Context(), lease, store.Batch{Mail: &change})
		case choice < 19:
			return box.Withdraw(t.Context(), lease.Thread, "run")
		default:
			return s.Append(t.Context(), lease, store.Batch{Summary: &store.Summary{Deadline: time.Unix(2, 0)}})
		}
	}
}
