package journal

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTheIndexFindsTheTimersThatAScanWould(t *testing.T) {
	var (
		waits Waits
		open  []*Action
	)
	random := rand.New(rand.NewPCG(1, 2))
	for step := range int64(2000) {
		if len(open) > 0 && random.IntN(5) < 2 {
			i := random.IntN(len(open))
			waits.remove(open[i])
			open = slices.Delete(open, i, i+1)
		} else {
			a := &Action{Wait: &Wait{ID: fmt.Sprint(step), Since: step, Arms: []Arm{{Until: random.Int64N(300)}}}}
			waits.add(a)
			open = append(open, a)
		}
		now, next := random.Int64N(300), int64(0)
		var ripe []OpenArm
		for _, a := range open {
			switch until := a.Wait.Arms[0].Until; {
			case until == 0:
			case until <= now:
				ripe = append(ripe, OpenArm{a, a.Wait, 0})
			case next == 0 || until < next:
				next = until
			}
		}
		if got := waits.Next(now); got != next {
			t.Fatalf("step %d: the next timer after %d ends at %d, want %d", step, now, got, next)
		}
		if got := waits.Ripe(now); !slices.Equal(got, ripe) {
			t.Fatalf("step %d: ripe at %d are %v, want %v", step, now, got, ripe)
		}
	}
}
