package retention

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// minBackoff keeps a Backoff of zero from spinning.
	minBackoff = 10 * time.Millisecond
	// minRest is the least that a log is left alone after its compaction has failed.
	minRest = time.Second
)

// Cleaner holds the settings of compaction that all logs share.
type Cleaner struct {
	// Threads is how many logs are compacted at once. With 0, none is.
	Threads int
	// Backoff is the pause when no log is due.
	Backoff time.Duration
	// KeyBytes is the memory for keys, over all threads.
	KeyBytes int64
	// BytesPerSecond bounds reads and writes together, over all threads.
	BytesPerSecond float64
}

// SetCleaner changes the settings. Only the rate applies to a compaction that has begun.
func (s *Scheduler) SetCleaner(c Cleaner) {
	s.pacer.setRate(c.BytesPerSecond)
	if last := s.cleaner.Swap(&c); last == nil || *last != c {
		signal(s.recheck)
	}
}

// clean hands the logs that are due to goroutines of their own. It looks at all the
// logs again only after each of those has had its turn, so that none starves.
func (s *Scheduler) clean() {
	type outcome struct {
		log Log
		err error
	}
	done := make(chan outcome)
	busy, resting := map[Log]bool{}, map[Log]time.Time{}
	var waiting []Log
	for {
		c, now := *s.cleaner.Load(), time.Now()
		maps.DeleteFunc(resting, func(_ Log, until time.Time) bool { return !now.Before(until) })
		if len(waiting) == 0 && len(busy) < c.Threads {
			waiting = s.dirtiest(func(log Log) bool { return !busy[log] && resting[log].IsZero() })
		}
		for ; len(waiting) > 0 && len(busy) < c.Threads; waiting = waiting[1:] {
			log := waiting[0]
			busy[log] = true
			s.running.Go(func() {
				select {
				case done <- outcome{log, s.compact(log, c)}:
				case <-s.ctx.Done():
				}
			})
		}
		select {
		case o := <-done:
			if delete(busy, o.log); o.err != nil { // The log has reported it.
				resting[o.log] = time.Now().Add(max(c.Backoff, minRest))
			}
		case <-time.After(max(c.Backoff, minBackoff)):
		case <-s.recheck:
		case <-s.ctx.Done():
			return
		}
	}
}

// dirtiest returns the available logs that are due, those with the most to gain first.
func (s *Scheduler) dirtiest(available func(Log) bool) []Log {
	dirt := map[Log]float64{}
	for log, policy := range s.policies() {
		if policy.Compaction == nil || !available(log) {
			continue
		}
		if next, due := policy.cleaning(log.Layout(), time.Now()); due {
			dirt[log] = next.dirt
		}
	}
	return slices.SortedFunc(maps.Keys(dirt), func(a, b Log) int { return cmp.Compare(dirt[b], dirt[a]) })
}

// compact plans afresh: the log or its policy may have changed while it waited.
func (s *Scheduler) compact(log Log, c Cleaner) error {
	s.mu.Lock()
	policy := s.logs[log]
	s.mu.Unlock()
	next, due := policy.cleaning(log.Layout(), time.Now())
	if !due {
		return nil
	}
	next.KeyBytes, next.Pace = c.KeyBytes/int64(c.Threads), s.pacer.spend
	return log.Compact(s.ctx, next.Cleaning)
}
