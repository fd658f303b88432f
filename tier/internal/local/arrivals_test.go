package local

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestArrivalsNeverMakeARecordYoungerAndDateTheOldestExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var noted arrivals
		var times []time.Time
		now := time.Unix(1_700_000_000, 0)
		for offset, pause := range rapid.SliceOfN(rapid.IntRange(0, 30), 1, 500).Draw(t, "pauses") {
			now = now.Add(time.Millisecond << pause)
			noted.note(int64(offset), now)
			times = append(times, now)
		}
		for offset, came := range times {
			if said := noted[noted.find(int64(offset))].at; said.After(came) || offset == 0 && said.Before(came) {
				t.Fatalf("offset %d came at %v, and is dated %v", offset, came, said)
			}
		}
		if len(noted) > maxArrivals {
			t.Fatalf("%d arrivals are kept", len(noted))
		}
	})
}

// That is what a follower must know when it is elected, and the tiered end is minutes old.
func TestArrivalsKeepTheRecentPastSharpThroughADayOfAppends(t *testing.T) {
	var noted arrivals
	const seconds = 24 * 60 * 60
	began := time.Unix(1_700_000_000, 0)
	for second := range int64(seconds) {
		noted.note(second, began.Add(time.Duration(second)*time.Second))
	}
	for age := int64(1); age < seconds; age++ {
		if said := seconds - int64(noted[noted.find(seconds-age)].at.Sub(began).Seconds()); said > 2*age+1 {
			t.Fatalf("a record of %d s is said to be of %d", age, said)
		}
	}
}
