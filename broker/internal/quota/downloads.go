package quota

import (
	"math"
	"time"

	"github.com/firn/firn/tier"
)

// downloads is an account of cold reads. The tier does the charging, since only it knows
// what a read downloads and what it finds in the cache.
type downloads struct {
	allowance tier.Allowance
	// What has been counted of its waits.
	waits  int64
	waited time.Duration
}

// renew returns the allowance at the current rate, and adds its waits since last time to c.
func (d *downloads) renew(rate float64, c *counts) *tier.Allowance {
	d.allowance.SetRate(int64(min(rate, math.MaxInt64/2)))
	waits, waited := d.allowance.Waited()
	c.add(waits-d.waits, waited-d.waited)
	d.waits, d.waited = waits, waited
	return &d.allowance
}
