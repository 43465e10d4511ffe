package fermata_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// unwatched never tells a run of mail, like a store whose next poll has yet to come.
type unwatched struct{ *memory.Store }

func (unwatched) Watch(string, int64, func()) func() { return func() {} }

func TestASignalBeatsALaterFutureThoughTheWaitWasNotYetStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started, finish := make(chan struct{}), make(chan struct{})
		h := timedOn(unwatched{memory.New()}, workflow(t, "g", func(ctx context.Context, s *job) error {
			var value string
			future := fermata.Go(ctx, "quote", func(context.Context, string) (string, error) {
				close(started)
				<-finish
				return "quote", nil
			})
			<-started // or the commit that comes before the future would take the wait along
			_, err := fermata.First(ctx, future.Into(&value), paid.Into(&value))
			s.Log.Append(value)
			return err
		}))
		ended := inBackground(t, h.Thread)
		synctest.Wait() // no time passes, so the wait is still in the writer's queue
		h.send(t, "signal")
		close(finish)
		wantLog(t, ended(), "signal")
	})
}

func TestASignalThatOlderWaitsLeaveBeatsALaterFuture(t *testing.T) {
	for want, signals := range map[string][]string{"quote": {"one"}, "two": {"one", "two"}} {
		synctest.Test(t, func(t *testing.T) {
			finish := make(chan struct{})
			h := timedOn(unwatched{memory.New()}, abreast(t, map[string]nodeFunc{
				"a": receives,
				"b": func(ctx context.Context, s *job) error {
					var value string
					future := fermata.Go(ctx, "quote", func(context.Context, string) (string, error) { <-finish; return "quote", nil })
					ok(future.Wait())(t)
					_, err := fermata.First(ctx, future.Into(&value), paid.Into(&value))
					s.Log.Append(value)
					return err
				},
			}))
			ended := inBackground(t, h.Thread)
			synctest.Wait()
			h.send(t, signals...)
			close(finish)
			ended()
			wantLog(t, ok(h.Continue(t.Context()))(t), "one", want)
		})
	}
}

func TestATimerThatWasClaimedEndsThoughTheNextClockIsBehind(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		graph, s := workflow(t, "g", races), open()
		ahead := timedOn(hookedStore{s, func(_ context.Context, batch store.Batch) error {
			if len(batch.Records) > 0 {
				return store.ErrClosed // it dies between its claim and its record
			}
			return nil
		}}, graph)
		behind := timedOn(s, graph)
		ok(behind.Run(t.Context(), nil))(t)
		ahead.clock.Advance(time.Hour)
		wantIs(t, errOf(ahead.Wake(t.Context())), store.ErrClosed)
		wantLog(t, behind.wake(t), "timeout")
	})
}

// BenchmarkRaces should cost the same for each race at both sizes.
func BenchmarkRaces(b *testing.B) {
	race := func(ctx context.Context, opened chan<- struct{}, finish <-chan struct{}) error {
		future := fermata.Go(ctx, "work", func(context.Context, string) (int, error) {
			opened <- struct{}{}
			<-finish
			return 0, nil
		})
		return errOf(fermata.First(ctx, future.Into(nil), fermata.After(time.Hour)))
	}
	for _, races := range []int{1000, 10_000} {
		run := func(b *testing.B, atOnce int, graph func(race func(context.Context) error) *fermata.Graph[job]) {
			b.Helper()
			opened, finish := make(chan struct{}), make(chan struct{})
			g := graph(func(ctx context.Context) error { return race(ctx, opened, finish) })
			perUnit(b, "race", races, func(int) {
				go func() {
					for range races / atOnce {
						for range atOnce {
							<-opened
						}
						for range atOnce {
							finish <- struct{}{}
						}
					}
				}()
				ok(inMemory(g).Run(b.Context(), nil))(b)
			})
		}
		b.Run(fmt.Sprint("abreast/", races), func(b *testing.B) {
			run(b, races, func(race func(context.Context) error) *fermata.Graph[job] {
				return fanOut(b, races, func(ctx context.Context, _ *job, _ int) error { return race(ctx) })
			})
		})
		b.Run(fmt.Sprint("in turn/", races), func(b *testing.B) {
			run(b, 1, func(race func(context.Context) error) *fermata.Graph[job] {
				return workflow(b, "g", func(ctx context.Context, _ *job) (err error) {
					for range races {
						err = errors.Join(err, race(ctx))
					}
					return err
				})
			})
		})
	}
}
