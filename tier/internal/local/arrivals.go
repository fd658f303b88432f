package local

import (
	"math"
	"slices"
	"sort"
	"time"
)

const (
	// arrivalGrain is the least time between two arrivals that are noted.
	arrivalGrain = 100 * time.Millisecond
	maxArrivals  = 32
)

// arrival says that no record from offset on reached the log before at.
type arrival struct {
	offset int64
	at     time.Time
}

// arrivals date a log's records in bounded memory. They rise in both fields, and
// may make a record seem older than it is, but never younger.
type arrivals []arrival

// note follows the append of the batches from offset on.
func (as *arrivals) note(offset int64, now time.Time) {
	if n := len(*as); n == 0 || now.Sub((*as)[n-1].at) >= arrivalGrain {
		if n >= maxArrivals {
			as.thin(now)
		}
		*as = append(*as, arrival{offset, now})
	}
}

// thin drops the arrival whose records gain the least age by that, for the age that
// they have. The first stays: it dates the oldest record that is still asked about.
func (as *arrivals) thin(now time.Time) {
	all, spare, least := *as, 1, math.Inf(1)
	for i := 1; i < len(all)-1; i++ {
		if gain := float64(all[i+1].at.Sub(all[i-1].at)) / float64(now.Sub(all[i].at)); gain < least {
			spare, least = i, gain
		}
	}
	*as = slices.Delete(all, spare, spare+1)
}

// find returns the index of the arrival that dates offset, or -1.
func (as *arrivals) find(offset int64) int {
	return sort.Search(len(*as), func(i int) bool { return (*as)[i].offset > offset }) - 1
}
