package cli

import (
	"math"
	"testing"
	"time"
)

func TestTargetsAreReadInTheLocalTime(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	ago := func(d time.Duration) target { return target{toTime, now.Add(-d).UnixMilli()} }
	for text, want := range map[string]target{
		" Earliest":               {kind: toStart},
		"latest":                  {kind: toEnd},
		"0":                       {toOffset, 0},
		"2026":                    {toOffset, 2026},
		"2026-03-01":              ago(12 * time.Hour),
		"2026-03-01 11:30":        ago(30 * time.Minute),
		"2026-03-01T11:59:59.250": ago(750 * time.Millisecond),
		"2026-03-01t09:00:00z":    ago(time.Hour),
		"2026-03-01T09:00+01:00":  ago(2 * time.Hour),
		"1h30m":                   ago(90 * time.Minute),
		"-2h":                     ago(2 * time.Hour),
		"5 Minutes AGO":           ago(5 * time.Minute),
		"2 days ago":              ago(48 * time.Hour),
		"1969-12-31":              {toTime, 0},
		"100y ago":                {toTime, 0},
	} {
		if got, err := parseTarget(text, now); err != nil || got != want {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "ago", "+5", "-5", "--2h", "5 ago", "forever", "6M", "01/03/2026", "2026-02-30", "99999999999999999999"} {
		if got, err := parseTarget(text, now); err == nil {
			t.Errorf("%q was taken for %v", text, got)
		}
	}
}

func TestAShiftStaysWithinTheLog(t *testing.T) {
	for _, c := range [][3]int64{{15, -2, 13}, {15, math.MinInt64, 10}, {15, math.MaxInt64, 20}, {3, 1, 10}, {math.MaxInt64, 1, 20}} {
		if got, err := (target{byShift, c[1]}).within(bounds{start: 10, end: 20}, c[0], 0); err != nil || got != c[2] {
			t.Errorf("%d shifted by %d is %d, %v; want %d", c[0], c[1], got, err, c[2])
		}
	}
}
