package schedule_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/fermata/fermata/server/internal/schedule"
)

const layout = "2006-01-02T15:04Z07"

// check follows a schedule from the first of the times, and expects the rest.
func check(t *testing.T, expression, zoneName, times string) {
	t.Helper()
	zone, err := time.LoadLocation(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	s, err := schedule.Parse(expression, zone)
	if err != nil {
		t.Fatalf("%q: %v", expression, err)
	}
	want := strings.Fields(times)
	at, err := time.Parse(layout, want[0])
	if err != nil {
		t.Fatal(err)
	}
	for _, next := range want[1:] {
		if at = s.Next(at); at.In(zone).Format(layout) != next {
			t.Errorf("%q in %s: got %s, want %s", expression, zone, at.In(zone).Format(layout), next)
		}
	}
}

func TestSyntax(t *testing.T) {
	const friday = "2027-01-01T00:00Z "
	for expression, times := range map[string]string{
		"0 9 * * 7":        "2027-01-03T09:00Z 2027-01-10T09:00Z",
		"0 9 * * 1-7":      "2027-01-01T09:00Z 2027-01-02T09:00Z 2027-01-03T09:00Z 2027-01-04T09:00Z",
		"0 9 * * FRI-SUN":  "2027-01-01T09:00Z 2027-01-02T09:00Z 2027-01-03T09:00Z 2027-01-08T09:00Z",
		"0 9 L * *":        "2027-01-31T09:00Z 2027-02-28T09:00Z",
		"0 9 1,L * *":      "2027-01-01T09:00Z 2027-01-31T09:00Z 2027-02-01T09:00Z",
		"0 9 * * 1#2":      "2027-01-11T09:00Z 2027-02-08T09:00Z",
		"0 9 * 2 mon#5":    "2044-02-29T09:00Z",
		"0 9 * * L5":       "2027-01-29T09:00Z 2027-02-26T09:00Z",
		"0 9 ? * 5L":       "2027-01-29T09:00Z",
		"0 9 1W 5,8 *":     "2027-05-03T09:00Z 2027-08-02T09:00Z",
		"0 9 31W 1,7 *":    "2027-01-29T09:00Z 2027-07-30T09:00Z",
		"0 23-1 * * *":     "2027-01-01T01:00Z 2027-01-01T23:00Z 2027-01-02T00:00Z",
		"0 0 1 nov-feb *":  "2027-02-01T00:00Z 2027-11-01T00:00Z",
		"0 0 5 * mon":      "2027-01-04T00:00Z 2027-01-05T00:00Z 2027-01-11T00:00Z",
		"10/20 * * * *":    "2027-01-01T00:10Z 2027-01-01T00:30Z 2027-01-01T00:50Z 2027-01-01T01:10Z",
		"0 30 9 * * *\r\n": "2027-01-01T09:30Z",
		"@Weekly":          "2027-01-03T00:00Z",
		"@every 90m":       "2027-01-01T01:30Z 2027-01-01T03:00Z",
		"0 0 30 2 *":       "0001-01-01T00:00Z",
	} {
		check(t, expression, "UTC", friday+times)
	}
}

func TestATimeOfDayFiresOnceWhenTheClocksChange(t *testing.T) {
	check(t, "0 2 * * *", "Europe/Oslo", "2027-03-27T02:00+01 2027-03-28T03:00+02 2027-03-29T02:00+02")
	check(t, "30 2 * * *", "Europe/Oslo", "2027-03-27T02:30+01 2027-03-28T03:00+02 2027-03-29T02:30+02")
	check(t, "0 2,3 * * *", "Europe/Oslo", "2027-03-28T01:00+01 2027-03-28T03:00+02 2027-03-29T02:00+02")
	check(t, "0 2 * * *", "Europe/Oslo", "2027-10-30T02:00+02 2027-10-31T02:00+02 2027-11-01T02:00+01")
	check(t, "30 2 * * *", "Europe/Oslo", "2027-10-31T02:10+01 2027-11-01T02:30+01")
	check(t, "@daily", "America/Santiago", "2024-09-07T00:00-04 2024-09-08T01:00-03 2024-09-09T00:00-03")
	check(t, "0 12 * * *", "Europe/Oslo", "2040-12-30T12:00+01 2040-12-31T12:00+01 2041-01-01T12:00+01")
}

func TestAnHourlyScheduleKeepsItsPaceWhenTheClocksChange(t *testing.T) {
	check(t, "30 * * * *", "Europe/Oslo", "2027-03-28T01:30+01 2027-03-28T03:30+02")
	check(t, "30 * * * *", "Europe/Oslo", "2027-10-31T01:30+02 2027-10-31T02:30+02 2027-10-31T02:30+01 2027-10-31T03:30+01")
}

func TestAnErrorNamesTheField(t *testing.T) {
	for expression, want := range map[string]string{
		"": "0 fields", "60 * * * *": "minute", "0 9 * * 8": "day of the week", "0 9 * * 1#6": "after #",
		"*/0 * * * *": "step", "0 9 0 * *": "day of the month", "0 9 * * L": "day of the week", "@every day": "duration",
	} {
		if _, err := schedule.Parse(expression, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a word on %q", expression, err, want)
		}
	}
}

func FuzzNextMovesOn(f *testing.F) {
	f.Add("5-50/7 1,2 L,3W nov-feb 1#2,L7", uint32(1806195600))
	f.Add("* * * * 7/9223372036854775807", uint32(0))
	zone, err := time.LoadLocation("Australia/Lord_Howe")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, expression string, seconds uint32) {
		s, err := schedule.Parse(expression, zone)
		if err != nil {
			return
		}
		after := time.Unix(int64(seconds), 0)
		if next := s.Next(after); !next.IsZero() && !next.After(after) {
			t.Errorf("after %s comes %s", after, next)
		}
	})
}
