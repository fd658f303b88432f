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
	// A compaction in the bucket leaves one in asideShare of its thread's memory for keys
	// to a log on disk.
	asideShare = 4
)

// Cleaner holds the settings of compaction that all logs share.
type Cleaner struct {
	// Threads is how many logs are compacted at once. With 0, none is. While they are
	// all compacted in the bucket, so is one more on disk.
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

// chore is a log that is due.
type chore struct {
	log      Log
	inBucket bool
	dirt     float64
}

func onDisk(c chore) bool { return !c.inBucket }

// clean hands the logs that are due to goroutines of their own. It looks at all the
// logs again only after each of those has had its turn, so that none starves.
func (s *Scheduler) clean() {
	type outcome struct {
		log Log
		err error
	}
	done := make(chan outcome)
	var busy, waiting []chore
	resting := map[Log]time.Time{}
	available := func(log Log) bool {
		same := func(c chore) bool { return c.log == log }
		return resting[log].IsZero() && !slices.ContainsFunc(busy, same) && !slices.ContainsFunc(waiting, same)
	}
	start := func(i int, keyBytes int64) {
		next := waiting[i]
		busy, waiting = append(busy, next), slices.Delete(waiting, i, i+1)
		s.running.Go(func() {
			select {
			case done <- outcome{next.log, s.compact(next.log, keyBytes)}:
			case <-s.ctx.Done():
			}
		})
	}
	for {
		c, now := *s.cleaner.Load(), time.Now()
		share := c.KeyBytes / int64(max(c.Threads, 1))
		maps.DeleteFunc(resting, func(_ Log, until time.Time) bool { return !now.Before(until) })
		if len(waiting) == 0 && len(busy) < c.Threads {
			waiting = s.dirtiest(available)
		}
		for len(waiting) > 0 && len(busy) < c.Threads {
			start(0, share)
		}
		// A compaction in the bucket can take hours, in which the internal topics would
		// fill the disk.
		if c.Threads > 0 && len(busy) >= c.Threads && !slices.ContainsFunc(busy, onDisk) {
			if !slices.ContainsFunc(waiting, onDisk) {
				waiting = append(waiting, s.dirtiest(available)...)
			}
			if i := slices.IndexFunc(waiting, onDisk); i >= 0 {
				start(i, share/asideShare)
			}
		}
		select {
		case o := <-done:
			busy = slices.DeleteFunc(busy, func(c chore) bool { return c.log == o.log })
			if o.err != nil { // The log has reported it.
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
func (s *Scheduler) dirtiest(available func(Log) bool) (chores []chore) {
	for log, policy := range s.policies() {
		if policy.Compaction == nil || !available(log) {
			continue
		}
		layout := log.Layout()
		if next, due := policy.cleaning(layout, time.Now()); due {
			chores = append(chores, chore{log, layout.InBucket, next.dirt})
		}
	}
	slices.SortFunc(chores, func(a, b chore) int { return cmp.Compare(b.dirt, a.dirt) })
	return chores
}

// compact plans afresh: the log or its policy may have changed while it waited.
func (s *Scheduler) compact(log Log, keyBytes int64) error {
	s.mu.Lock()
	policy := s.logs[log]
	s.mu.Unlock()
	layout := log.Layout()
	next, due := policy.cleaning(layout, time.Now())
	if !due {
		return nil
	}
	if next.KeyBytes, next.Pace = keyBytes, s.pacer.spend; layout.InBucket {
		next.KeyBytes -= keyBytes / asideShare
	}
	return log.Compact(s.ctx, next.Cleaning)
}
