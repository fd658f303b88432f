package tier

import (
	"time"

	"github.com/firn/firn/tier/internal/cache"
)

// Allowance limits the bytes a second that are downloaded for one client's reads of
// any logs, read-ahead included. It is safe for concurrent use. The zero value sets no limit.
type Allowance struct{ own cache.Allowance }

// SetRate takes effect at once, also for the downloads that wait. Zero sets no limit.
func (a *Allowance) SetRate(bytesPerSecond int64) { a.own.SetRate(bytesPerSecond) }

// Waited returns how many downloads have had to wait, and for how long at least one was waiting.
func (a *Allowance) Waited() (downloads int64, total time.Duration) {
	return a.own.Waits(), a.own.Waited()
}

func (a *Allowance) inner() *cache.Allowance {
	if a == nil {
		return nil
	}
	return &a.own
}
