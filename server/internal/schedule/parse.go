package schedule

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

var shorthands = map[string]string{
	"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0",
	"@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
}

// Parse reads five fields, or six with the seconds first, or a shorthand such as
// "@daily" or "@every 90m". Letter case does not matter.
func Parse(expression string, zone *time.Location) (Schedule, error) {
	s, text := Schedule{zone: zone}, strings.ToLower(strings.TrimSpace(expression))
	if length, ok := strings.CutPrefix(text, "@every "); ok {
		every, err := time.ParseDuration(length)
		s.every = max(every.Truncate(time.Second), time.Second)
		return s, err
	}
	if long, ok := shorthands[text]; ok {
		text = long
	}
	fields := strings.Fields(text)
	switch len(fields) {
	case 5:
		fields = slices.Insert(fields, 0, "0")
	case 6:
	default:
		return s, fmt.Errorf("it has %d fields, and needs 5, or 6 with the seconds first", len(fields))
	}
	s.days.both = isAny(fields[3]) || isAny(fields[5])
	err := errors.Join(
		eachItem(fields[0], second.into(&s.seconds)),
		eachItem(fields[1], minute.into(&s.minutes)),
		eachItem(fields[2], hour.into(&s.hours)),
		eachItem(fields[3], s.days.addOfMonth),
		eachItem(fields[4], month.into(&s.months)),
		eachItem(fields[5], s.days.addOfWeek),
	)
	return s, err
}

func isAny(list string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(item string) bool {
		item = strings.TrimSuffix(item, "/1")
		return item == "*" || item == "?"
	})
}

func eachItem(list string, add func(item string) error) error {
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		if err := add(item); err != nil {
			return err
		}
	}
	return nil
}

// field describes the values that one field of an expression takes.
type field struct {
	name        string
	first, last int
	// names stand for the values from first on.
	names []string
	// wraps means that the value after last is another name for first.
	wraps bool
}

var (
	second     = field{name: "second", last: 59}
	minute     = field{name: "minute", last: 59}
	hour       = field{name: "hour", last: 23}
	dayOfMonth = field{name: "day of the month", first: 1, last: 31}
	month      = field{name: "month", first: 1, last: 12, names: strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")}
	dayOfWeek  = field{name: "day of the week", last: 6, names: strings.Fields("sun mon tue wed thu fri sat"), wraps: true}
)

func (f field) value(text string) (int, error) {
	if i := slices.Index(f.names, text); i >= 0 {
		return f.first + i, nil
	}
	most := f.last
	if f.wraps {
		most++
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < f.first || n > most {
		return 0, fmt.Errorf("the %s must be from %d to %d, not %.20q", f.name, f.first, most, text)
	}
	return n, nil
}

// bounds reads "*", "a" or "a-b". With a step, "a" runs to the end of the field.
func (f field) bounds(text string, stepped bool) (from, to int, err error) {
	if text == "*" || text == "?" {
		return f.first, f.last, nil
	}
	low, high, ranged := strings.Cut(text, "-")
	if from, err = f.value(low); err != nil {
		return 0, 0, err
	}
	switch {
	case ranged:
		to, err = f.value(high)
		return from, to, err
	case stepped:
		return from, f.last, nil
	}
	return from, from, nil
}

// into returns what adds an item's values to a set. A range may go round the end, as "fri-mon" does.
func (f field) into(values *set) func(item string) error {
	return func(item string) error {
		span, stepText, stepped := strings.Cut(item, "/")
		from, to, err := f.bounds(span, stepped)
		if err != nil {
			return err
		}
		size, step := f.last-f.first+1, 1
		if stepped {
			if step, err = strconv.Atoi(stepText); err != nil || step < 1 {
				return fmt.Errorf("the step of the %s must be a number above 0, not %.20q", f.name, stepText)
			}
		}
		if to < from {
			to += size
		}
		for n := from; n <= to; n += min(step, size+1) {
			*values |= 1 << (f.first + (n-f.first)%size)
		}
		return nil
	}
}

// addOfMonth also takes "L", the last day, and "15W", the working day nearest to the 15th.
func (d *days) addOfMonth(item string) error {
	if item == "l" {
		d.lastOfMonth = true
		return nil
	}
	if day, ok := strings.CutSuffix(item, "w"); ok {
		return dayOfMonth.into(&d.nearest)(day)
	}
	return dayOfMonth.into(&d.ofMonth)(item)
}

// addOfWeek also takes "1#2", the second Monday of the month, and "L5" or "5L", the last Friday.
func (d *days) addOfWeek(item string) error {
	if weekday, nth, ok := strings.Cut(item, "#"); ok {
		n, err := field{name: "number after #", first: 1, last: len(d.inWeek)}.value(nth)
		if err != nil {
			return err
		}
		return dayOfWeek.into(&d.inWeek[n-1])(weekday)
	}
	if weekday := strings.Trim(item, "l"); len(weekday) == len(item)-1 {
		return dayOfWeek.into(&d.inLastWeek)(weekday)
	}
	return dayOfWeek.into(&d.ofWeek)(item)
}
