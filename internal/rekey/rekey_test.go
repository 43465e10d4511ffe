package rekey_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/rekey"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

// TestChild is the process that gets killed.
func TestChild(t *testing.T) {
	url := os.Getenv("CHILD_STORE")
	if url == "" {
		t.Skip("runs only as a child of another test")
	}
	_, err := rekey.Run(t.Context(), open(t, url, ""), func(rekey.Progress) { fmt.Println("page") })
	must(t, err)
}

// worker keeps changing one thread and one item, and knows what they must hold.
type worker struct {
	id    string
	steps int64
}

func (w *worker) lease() store.Lease { return store.Lease{Thread: w.id, Token: w.id, TTL: time.Hour} }

func (w *worker) value(step int64) []byte { return fmt.Appendf(nil, `"%s %d"`, w.id, step) }

// step adds a record and a signal, and replaces the question and the item.
func (w *worker) step(t *testing.T, s storeurl.Store) error {
	w.steps++
	value := w.value(w.steps)
	err := s.Append(t.Context(), w.lease(), store.Batch{
		Records: []store.Record{{Seq: w.steps, Data: value}},
		Mail: &store.MailChange{
			Close: []string{"q"}, Open: []store.Wait{{ID: "q", Question: value}}, Put: []store.Mail{{Kind: store.MailSignal, Topic: "s", Data: value}},
		},
	})
	if err == nil && w.steps%10 == 0 {
		err = s.Compact(t.Context(), w.lease(), store.Compaction{Replace: []store.Record{{Seq: w.steps / 2, Data: w.value(w.steps / 2)}}})
	}
	return errors.Join(err, s.PutItem(t.Context(), store.ItemPut{Namespace: []string{"n"}, Key: w.id, Value: value}))
}

func (w *worker) check(t *testing.T, s storeurl.Store) {
	t.Helper()
	records, err1 := s.Read(t.Context(), w.id, 1, math.MaxInt64)
	mail, err2 := s.Mail(t.Context(), w.id, store.MailQuery{})
	waits, err3 := s.Waits(t.Context(), w.id)
	item, err4 := s.GetItem(t.Context(), []string{"n"}, w.id)
	must(t, errors.Join(err1, err2, err3, err4))
	if last := w.value(w.steps); len(records) != int(w.steps) || len(mail) != int(w.steps) || !bytes.Equal(waits[0].Question, last) || !bytes.Equal(item.Value, last) {
		t.Fatalf("after %d steps %s has %d records, %d signals, the question %s and the item %s", w.steps, w.id, len(records), len(mail), waits[0].Question, item.Value)
	}
	for i := range w.steps {
		if want := w.value(i + 1); !bytes.Equal(records[i].Data, want) || !bytes.Equal(mail[i].Data, want) {
			t.Fatalf("want %s, but the record is %s and the signal %s", want, records[i].Data, mail[i].Data)
		}
	}
}

func newWorkers(t *testing.T, s storeurl.Store, count, steps int) (workers []*worker) {
	t.Helper()
	for i := range count {
		w := &worker{id: fmt.Sprint("t", i)}
		_, err := s.Acquire(t.Context(), w.lease())
		for range steps {
			err = errors.Join(err, w.step(t, s))
		}
		must(t, err)
		workers = append(workers, w)
	}
	return workers
}

// killRotation starts a rotation, and kills it some way into a page.
func killRotation(t *testing.T, url, keys string, pages int, delay time.Duration) {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestChild$")
	child.Env, child.Stderr = append(os.Environ(), "CHILD_STORE="+url, storeurl.KeysVariable+"="+keys), os.Stderr
	output, err := child.StdoutPipe()
	must(t, errors.Join(err, child.Start()))
	lines := bufio.NewScanner(output)
	for range pages {
		if lines.Scan(); lines.Text() != "page" {
			t.Errorf("the rotation said %q", lines.Text())
		}
	}
	time.Sleep(delay)
	_, _ = child.Process.Kill(), child.Wait()
}

func TestRotationKilledUnderLoadLosesNothing(t *testing.T) {
	rotations := []string{"b", "c"}
	if os.Getenv("FERMATA_TRUST") == "full" {
		rotations = strings.Split("bcdefghijk", "")
	}
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		random, old := rand.New(rand.NewPCG(1, 2)), "a"
		workers := newWorkers(t, open(t, f.URL, keys(old)), 3, 70)
		for _, next := range rotations {
			live := open(t, f.URL, keys(next, old))
			var (
				load sync.WaitGroup
				done atomic.Bool
			)
			for _, w := range workers {
				load.Go(func() {
					for ; !done.Load(); time.Sleep(20 * time.Millisecond) {
						if err := w.step(t, live); err != nil {
							t.Error(err)
							return
						}
					}
				})
			}
			for pages := range 3 {
				killRotation(t, f.URL, keys(next, old), 2*pages, time.Duration(random.IntN(20_000))*time.Microsecond)
			}
			_, err := rekey.Run(t.Context(), live, func(rekey.Progress) {})
			done.Store(true)
			load.Wait()
			must(t, errors.Join(err, live.Close()))
			after := open(t, f.URL, keys(next))
			for _, w := range workers {
				w.check(t, after)
			}
			must(t, after.Close())
			old = next
		}
	})
}

// tamper runs SQL on a store's own tables, in a transaction that is left to commit.
func tamper(t *testing.T, s store.Store, statement string) (commit func() error) {
	t.Helper()
	if pg, ok := s.(*postgres.Store); ok {
		tx, err := pg.Pool().Begin(t.Context())
		must(t, err)
		_, err = tx.Exec(t.Context(), strings.ReplaceAll(statement, "fermata_", pg.Schema()+".fermata_"))
		must(t, err)
		return func() error { return tx.Commit(t.Context()) }
	}
	tx, err := s.(*sqlite.Store).DB().BeginTx(t.Context(), nil)
	must(t, err)
	_, err = tx.ExecContext(t.Context(), statement)
	must(t, err)
	return tx.Commit
}

func TestValueChangedDuringRotationIsKept(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		newWorkers(t, open(t, f.URL, ""), 1, 1)
		s, committed := open(t, f.URL, keys("a")), make(chan error, 1)
		_, err := rekey.Run(t.Context(), s, func(at rekey.Progress) {
			if at.Pass == 1 && at.What == "summaries" { // the items come next, and are read before this commits
				commit := tamper(t, s, "UPDATE fermata_items SET value = '2'")
				time.AfterFunc(300*time.Millisecond, func() { committed <- commit() })
			}
		})
		must(t, err)
		must(t, <-committed)
		if item, err := s.GetItem(t.Context(), []string{"n"}, "t0"); string(item.Value) != "2" {
			t.Errorf("the item is %s, %v; want the value written meanwhile", item.Value, err)
		}
	})
}

func TestOldKeysStayUnlessAllIsRewritten(t *testing.T) {
	stores.EachDurable(t, func(t *testing.T, f stores.Fixture) {
		old := open(t, f.URL, keys("a"))
		workers := newWorkers(t, old, 2, 1)
		fails := func(want string, report func(rekey.Progress)) {
			t.Helper()
			if _, err := rekey.Run(t.Context(), open(t, f.URL, keys("b", "a")), report); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
			if _, err := storeurl.Open(t.Context(), f.URL, storeurl.Config{Keys: keys("b")}); !errors.Is(err, store.ErrKey) {
				t.Errorf("opening without the old key: got %v, want ErrKey", err)
			}
		}
		fails("restart every process", func(rekey.Progress) {
			must(t, old.PutItem(t.Context(), store.ItemPut{Namespace: []string{"n"}, Key: "late", Value: []byte("1")}))
		})
		must(t, tamper(t, old, "UPDATE fermata_items SET key = 'moved' WHERE key = 'late'")())
		fails(`cannot be read (1)`, func(rekey.Progress) {})
		workers[0].check(t, open(t, f.URL, keys("b", "a")))
	})
}
