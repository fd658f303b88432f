package quota

import (
	"math"
	"time"
)

const (
	// maxDebt is the most that is remembered. A producer that reconnects instead of pausing can
	// run up any debt, and those who share its quota should not pay that off for days.
	maxDebt = 5 * time.Minute
	// maxThrottle is the most that a response can say.
	maxThrottle = math.MaxInt32 * time.Millisecond
)

// balance is a token bucket that lends. The zero value is full.
//
// Its first throttle time is the one that Kafka's sliding window gives. After that it lets a
// steady stream through, where the window lets a burst through each time it has passed one.
type balance struct {
	bytes float64 // as of at; negative for a debt
	at    time.Time
}

// charge earns at rate for the time that has passed, takes bytes, and returns how long
// the debt then takes to repay.
func (b *balance) charge(bytes, rate float64, burst time.Duration, now time.Time) time.Duration {
	most, least := rate*burst.Seconds(), -rate*maxDebt.Seconds()
	if b.at.IsZero() {
		b.bytes = most
	} else {
		b.bytes = min(max(b.bytes, least)+rate*now.Sub(b.at).Seconds(), most)
	}
	b.bytes, b.at = b.bytes-bytes, now
	return time.Duration(min(max(-b.bytes/rate, 0), maxThrottle.Seconds()) * float64(time.Second))
}
