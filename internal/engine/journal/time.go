package journal

import (
	"fmt"
	"time"
)

// lastYear is the last that JSON and every store can hold.
const lastYear = 9999

// Micros returns a time as records hold it: microseconds since 1970, and at least 1.
func Micros(t time.Time) (int64, error) {
	switch year := max(t.Year(), t.UTC().Year()); {
	case year > lastYear:
		return 0, fmt.Errorf("it is in the year %d, and the last is %d; were milliseconds given as seconds?", year, lastYear)
	case year < 1970:
		return 1, nil
	default:
		return max(t.UnixMicro(), 1), nil
	}
}

// Time is the inverse of [Micros], and gives the zero time for 0. A stored time that
// is past the last year, in any zone, reads as that year's end.
func Time(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	t := time.UnixMicro(micros)
	if max(t.Year(), t.UTC().Year()) > lastYear {
		return time.Date(lastYear, time.December, 31, 0, 0, 0, 0, time.UTC)
	}
	return t
}
