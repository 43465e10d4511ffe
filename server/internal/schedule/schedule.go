// Package schedule reads cron expressions, and finds the times that they name.
package schedule

import "time"

// Schedule is a cron expression in a time zone.
type Schedule struct {
	zone *time.Location
	// every is set for "@every", which uses nothing else.
	every time.Duration

	seconds, minutes, hours, months set
	days                            days
}

// set holds the numbers below 64.
type set uint64

func (s set) has(n int) bool { return s&(1<<n) != 0 }

const allHours set = 1<<24 - 1

// days holds the two fields that choose days.
type days struct {
	ofMonth, ofWeek set
	// lastOfMonth is "L". nearest holds the days with a "W".
	lastOfMonth bool
	nearest     set
	// inWeek[n] holds the weekdays with "#n+1", and inLastWeek those with an "L".
	inWeek     [5]set
	inLastWeek set
	// both is set if one field is "*". Otherwise a day that either names will do, as in every cron.
	both bool
}

func (d days) has(date time.Time) bool {
	day, weekday := date.Day(), int(date.Weekday())
	last := time.Date(date.Year(), date.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day()
	byMonth := d.ofMonth.has(day) || d.lastOfMonth && day == last || d.nearest&standsFor(date, last) != 0
	byWeek := d.ofWeek.has(weekday) || d.inWeek[(day-1)/7].has(weekday) || d.inLastWeek.has(weekday) && day+7 > last
	if d.both {
		return byMonth && byWeek
	}
	return byMonth || byWeek
}

// standsFor returns the days of the month whose nearest working day in that month is date.
func standsFor(date time.Time, last int) set {
	day := date.Day()
	own := set(1) << day
	switch weekday := date.Weekday(); {
	case weekday == time.Saturday || weekday == time.Sunday:
		return 0
	case weekday == time.Friday && day+2 == last:
		return own | own<<1 | own<<2
	case weekday == time.Friday && day < last:
		return own | own<<1
	case weekday == time.Monday && day == 3:
		return own | own>>1 | own>>2
	case weekday == time.Monday:
		return own | own>>1
	}
	return own
}

// Next returns the first time after the given one, in UTC, or zero if none ever comes.
//
// When the clocks change, a schedule that names its hours still fires once for
// each time of day: a time that is skipped fires at the change, and one that comes
// twice fires the first time. A schedule for every hour follows the passing of time instead.
func (s Schedule) Next(after time.Time) time.Time {
	if s.every > 0 {
		return after.Truncate(time.Second).Add(s.every).UTC()
	}
	// Each round searches a period in which the zone's offset does not change.
	for from := after.Truncate(time.Second).Add(time.Second).In(s.zone); ; {
		reading := s.nextReading(s.firstReading(from))
		if reading.IsZero() {
			return reading
		}
		at := reading.Add(-offset(from))
		if at.Before(from) { // the clocks skipped it
			return from.UTC()
		}
		_, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) { // the last day of a leap year, past the zone's listed changes
			end = from.Add(24 * time.Hour)
		}
		if end.IsZero() || at.Before(end) {
			return at
		}
		from = end
	}
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// firstReading returns the earliest reading of the clock that may fire at or after
// a time. A reading is written as a time in UTC, where no hour is skipped or repeated.
func (s Schedule) firstReading(from time.Time) time.Time {
	reading := from.UTC().Add(offset(from))
	change, _ := from.ZoneBounds()
	if s.hours == allHours || change.IsZero() {
		return reading
	}
	unchanged := change.UTC().Add(offset(change.Add(-time.Second)))
	if from.Equal(change) || unchanged.After(reading) {
		return unchanged
	}
	return reading
}

// searchYears is the longest wait for a date that does come: a fifth Monday of February.
const searchYears = 41

// nextReading returns the first reading that matches, from the given one on, or zero.
func (s Schedule) nextReading(t time.Time) time.Time {
	const day = 24 * time.Hour
	for limit := t.AddDate(searchYears, 0, 0); t.Before(limit); {
		switch {
		case !s.months.has(int(t.Month())) || !s.days.has(t):
			t = t.Truncate(day).Add(day)
		case !s.hours.has(t.Hour()):
			t = t.Truncate(time.Hour).Add(time.Hour)
		case !s.minutes.has(t.Minute()):
			t = t.Truncate(time.Minute).Add(time.Minute)
		case !s.seconds.has(t.Second()):
			t = t.Add(time.Second)
		default:
			return t
		}
	}
	return time.Time{}
}
