package goroutine

import (
	"sync"
	"testing"
)

func beneath(frames int, f func()) {
	if frames == 0 {
		f()
		return
	}
	beneath(frames-1, f)
}

func TestAMarkIsFoundOnlyInsideItsOwnRun(t *testing.T) {
	var outer Mark
	marks := make([]Mark, 100)
	var entered, checked, done sync.WaitGroup
	entered.Add(len(marks))
	checked.Add(len(marks))
	check := func(own int) {
		for i := range marks {
			if here := marks[i].Here(); here != (i == own) {
				t.Errorf("inside mark %d, mark %d is here: %v", own, i, here)
			}
		}
	}
	for i := range marks {
		done.Go(func() {
			_ = marks[i].Run(func() error {
				entered.Done()
				entered.Wait()
				beneath(2*i, func() { check(i) }) // some depth splits the digits at a buffer's end
				done.Go(func() { check(-1) })
				checked.Done()
				checked.Wait()
				return nil
			})
			check(-1)
		})
	}
	done.Wait()

	_ = outer.Run(func() error {
		return marks[0].Run(func() error {
			if check(0); !outer.Here() {
				t.Error("a mark hides the one that it runs inside")
			}
			return nil
		})
	})
}
