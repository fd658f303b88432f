package tier

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/compact"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
)

const (
	// coldAttempts is how often a pass tries one step, since to give up is to learn all
	// its keys again.
	coldAttempts = 4
	// coldPatience bounds a wait for the porter. Other logs need the cleaner's thread.
	coldPatience = time.Minute
)

var (
	errImpatient = errors.New("the partition's commits to the bucket are held up")
	errUnmended  = errors.New("an object in the bucket may be damaged, and is to be mended from the disk first")
)

// coldCleaning is a leader's compaction of its log in the bucket. It reads nothing but
// what the manifest lists, so a record only ever gives way to one that the bucket holds.
//
// A deleted key stays deleted because three things happen in turn, each committed before
// the next begins: the bucket loses the key's values; every replica learns of that and
// evicts its own copies; and after a grace, the tombstone goes.
type coldCleaning struct {
	Cleaning
	*rewrite
	abandon      context.CancelCauseFunc
	segmentBytes int64
	salt         string
	freed        int64
}

// compactCold returns by how much the bucket's part of the log has shrunk, even with an error.
func (l *Log) compactCold(ctx context.Context, v *view, c Cleaning) (freed int64, err error) {
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	job := coldCleaning{Cleaning: c, abandon: abandon, segmentBytes: v.cfg.SegmentBytes}
	err = job.patiently(func() (err error) {
		job.rewrite, err = l.beginRewrite(ctx)
		return err
	})
	if err == nil {
		defer job.end()
		job.salt = cmp.Or(job.state().Salt, compact.NewSalt())
		err = job.run()
	}
	switch {
	case err == nil:
	case v.term.Err() != nil, errors.Is(err, remote.ErrDeskClosed):
		err = context.Canceled
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	return job.freed, err
}

func (c *coldCleaning) patiently(wait func() error) error {
	defer time.AfterFunc(coldPatience, func() { c.abandon(errImpatient) }).Stop()
	return wait()
}

func (c *coldCleaning) state() manifest.Compaction { return c.Manifest().Compaction }

// agreed returns the offset below which no replica can serve a record that a tombstone deletes.
func (c *coldCleaning) agreed() int64 {
	v := c.log.view()
	if v.hot == nil {
		return 0
	}
	return min(v.compacted(), v.agreed)
}

func (c *coldCleaning) run() error {
	if err := c.beginGrace(); err != nil {
		return err
	}
	if err := c.checkLost(); err != nil {
		return err
	}
	// The rest may have expired, or left the bucket, since the cleaning was planned.
	end := min(c.End, c.Manifest().End)
	for more := true; more; more = c.state().Clean < end {
		if err := c.pass(end); err != nil {
			return err
		}
	}
	return nil
}

// beginGrace starts the clock of the tombstones that every replica is now past.
func (c *coldCleaning) beginGrace() error {
	state := c.state()
	end := min(state.Tombstones, c.agreed())
	if end <= state.Graced() {
		return nil
	}
	return c.commit(state.WithGrace(manifest.Grace{End: end, Horizon: time.Now().Add(c.TombstoneAge).UnixMilli()}))
}

// checkLost looks first at the segment that stopped the last compaction, or each attempt
// would download the log up to there in vain.
func (c *coldCleaning) checkLost() error {
	lost := c.log.cleaner.lost
	if lost.Name == "" {
		return nil
	}
	err := c.each(lost.Base, lost.End, func(e manifest.Entry) error {
		_, err := c.scan(e, func(*remote.Stored, record.Batch) error { return nil })
		return err
	})
	if err == nil {
		c.log.cleaner.lost = manifest.Entry{}
	}
	return err
}

// pass learns as many keys below end as fit, and then sifts the log up to the last of
// them. With no key to learn, it looks only where tombstones have expired.
func (c *coldCleaning) pass(end int64) error {
	state := c.state()
	sieve := &compact.Sieve{
		Keys: compact.NewKeys(c.KeyBytes, c.salt), Learned: state.Clean, Cold: true, Living: compact.Living{},
		Agreed: min(state.Expired(time.Now().UnixMilli()), c.agreed()),
	}
	s := sifting{coldCleaning: c, sieve: sieve, done: state.Purged, to: sieve.Agreed, living: -1}
	if state.Clean < end {
		if err := c.persist(&sieve.Learned, func() error { return c.learn(sieve, end) }); err != nil {
			return err
		}
		s.done, s.to = 0, sieve.Learned
	}
	if s.done >= s.to {
		return nil
	}
	if err := c.persist(&s.done, s.sweep); err != nil {
		return err
	}
	state = c.state().WithPurged(sieve.Agreed)
	state.Gaps, state.Clean, state.Tombstones = max(state.Gaps, sieve.Learned), sieve.Learned, max(state.Tombstones, sieve.Tombstones)
	return c.persist(&s.done, func() error { return c.commit(state) })
}

func (c *coldCleaning) learn(sieve *compact.Sieve, end int64) error {
	err := c.each(sieve.Learned, end, func(e manifest.Entry) error {
		_, err := c.scan(e, func(s *remote.Stored, batch record.Batch) error {
			if sieve.Aborts = s.Meta.Aborts; batch.BaseOffset() >= end { // It has been merged with later ones.
				return nil
			}
			return sieve.Learn(batch)
		})
		return err
	})
	switch {
	case errors.Is(err, compact.ErrFull):
		return nil
	case err == nil:
		sieve.Learned = max(sieve.Learned, end)
	}
	return err
}

// persist repeats a step that goes on from *progress, unless it keeps failing at one place.
func (c *coldCleaning) persist(progress *int64, step func() error) error {
	for failures, at := 0, *progress; ; at = *progress {
		err := step()
		if *progress > at {
			failures = 0
		}
		if failures++; err == nil || failures == coldAttempts || c.log.engine.failOn(err) {
			return err
		}
		select {
		case <-time.After(firstPause << failures):
		case <-c.ctx.Done():
			return err
		}
	}
}

// each visits the segments that overlap [from, to). What retention takes meanwhile is passed over.
func (c *coldCleaning) each(from, to int64, visit func(manifest.Entry) error) error {
	for e, err := range c.segments(from) {
		if err == nil && e.Base >= to {
			break
		}
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return err
		}
	}
	return c.ctx.Err()
}

// scan visits all of a segment's batches, at the cleaner's pace.
func (c *coldCleaning) scan(e manifest.Entry, visit func(*remote.Stored, record.Batch) error) (*remote.Stored, error) {
	s, err := c.open(e)
	if err == nil {
		err = c.read(s, func(batch record.Batch) error {
			if err := c.spend(&c.log.engine.coldCompaction.read, len(batch)); err != nil {
				return err
			}
			return visit(s, batch)
		})
	}
	if lost(err) {
		c.log.cleaner.lost = e
	}
	return s, err
}

// commit sets the manifest's state, together with any swaps.
func (c *coldCleaning) commit(state manifest.Compaction, swaps ...manifest.Swap) error {
	if v := c.log.view(); state.Gaps > max(c.state().Gaps, v.unharmed()) {
		return errUnmended
	}
	state.Salt = c.salt
	return c.patiently(func() error { return c.exchange(manifest.Exchange{Swaps: swaps, Compaction: &state}) })
}

// coldTraffic counts the bytes of segments and key lists that compaction has moved.
type coldTraffic struct{ read, written atomic.Int64 }

// spend counts bytes, and waits for the cleaner's rate.
func (c *coldCleaning) spend(counter *atomic.Int64, bytes int) error {
	counter.Add(int64(bytes))
	return c.Pace(c.ctx, bytes)
}
