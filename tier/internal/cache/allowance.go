package cache

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/firn/firn/tier/internal/pace"
)

const (
	// maxOwnClaims bounds the claims of one Allowance, since they may wait for long.
	maxOwnClaims = 1024
	// interest is how often a claim that waits for its Allowance must be asked for, to stay in line.
	interest = 5 * time.Second
)

var errLapsed = errors.New("nobody asks for the block any more")

// Allowance limits the blocks that are downloaded for one client, in all logs. The client whose
// Read begins a download pays for it, and a block that is there or on its way is free to all.
//
// It is paid before the broker's limit and before a slot is taken, so that whoever waits for
// it stands in nobody else's way. A nil Allowance sets no limit.
type Allowance struct {
	pace.Limiter
	claims atomic.Int64
	waits  atomic.Int64
}

// Waits returns how many downloads have had to wait.
func (a *Allowance) Waits() int64 { return a.waits.Load() }

// unlimited never gets a rate, and so has no state.
var unlimited pace.Limiter

func (a *Allowance) limiter() *pace.Limiter {
	if a == nil {
		return &unlimited
	}
	return &a.Limiter
}

// await spends bytes in turn. It gives up if wanted ever says no, so that a client which has
// sought elsewhere or left does not go on paying for what it once asked.
func (a *Allowance) await(ctx context.Context, bytes int64, wanted func() bool) error {
	if a.limiter().TrySpend(bytes) {
		return nil
	}
	a.waits.Add(1)
	for since := time.Now(); ; {
		spell, cancel := context.WithTimeout(ctx, interest)
		err := a.Wait(spell, since, bytes)
		cancel()
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case !wanted():
			return errLapsed
		}
	}
}
