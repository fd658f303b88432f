package backup

import "time"

const (
	firstPause = 100 * time.Millisecond
	longPause  = 5 * time.Second
)

// trouble paces the retries of one job, and logs a run of failures once.
type trouble struct {
	keeper *Keeper
	job    string
	last   time.Duration // 0 while all is well
}

func (k *Keeper) newTrouble(job string) trouble { return trouble{keeper: k, job: job} }

// pause takes the result of a try, and returns how long to wait before the
// next: 0 after a success.
func (t *trouble) pause(err error) time.Duration {
	switch {
	case t.keeper.ctx.Err() != nil:
	case err != nil && t.last == 0:
		t.keeper.log.Warn("cannot "+t.job+"; trying until it works", "error", err)
	case err == nil && t.last != 0:
		t.keeper.log.Info("able to " + t.job + " again")
	}
	if err == nil {
		t.last = 0
	} else {
		t.last = min(max(2*t.last, firstPause), longPause)
	}
	return t.last
}
