package tier

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
)

const (
	// minScrubGet is what a GET is charged against the rate, however little it brings,
	// so that the rate bounds the bill for requests too.
	minScrubGet = 1 << 20
	// bucketStep is about what one log is charged before the next has its turn.
	bucketStep = 16 << 20
	// scrubTick spaces the rounds that find nothing to read, and scrubRest is how long a log
	// that is new to this broker is left alone. A shorter interval shortens both.
	scrubTick = time.Minute
	scrubRest = 10 * time.Minute
)

// SetBucketScrub changes Config.BucketScrubInterval and Config.BucketScrubRate.
func (e *Engine) SetBucketScrub(interval time.Duration, rate int64) {
	s := e.scrubber
	s.limit.SetRate(rate)
	if s.interval.Swap(int64(interval)) != int64(interval) {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}

// scrubBucket reads back what the logs that this broker leads have in the bucket. It only
// raises suspicion: what it finds is looked at again, and mended, as a consumer's would be.
func (e *Engine) scrubBucket() {
	defer e.saveScrub()
	for s := e.scrubber; ; {
		var tick <-chan time.Time
		if interval := time.Duration(s.interval.Load()); interval > 0 {
			if e.scrubRound(interval) && e.ctx.Err() == nil {
				continue
			}
			tick = time.After(min(interval, scrubTick))
		}
		select {
		case <-tick:
		case <-s.changed:
		case <-e.ctx.Done():
			return
		}
	}
}

// scrubRound gives each log a turn, in no fixed order, so that none starves however
// short the process's life. It reports whether any has moved on.
func (e *Engine) scrubRound(interval time.Duration) (moved bool) {
	logs := e.openLogs()
	rand.Shuffle(len(logs), func(i, j int) { logs[i], logs[j] = logs[j], logs[i] })
	for _, l := range logs {
		if e.bucket.Err() != nil || e.scrubber.interval.Load() != int64(interval) {
			return false
		}
		v := l.view()
		if !v.Leader || v.hot == nil || v.manifest == nil || v.Pointer.Manifest == "" {
			continue
		}
		before := e.scrubber.markOf(l.objects)
		if time.Since(before.Known).Abs() < min(interval, scrubRest) {
			continue
		}
		if after := l.scrubTurn(&v, before, interval); after != before {
			e.scrubber.setMark(l.objects, after)
			moved = true
		}
	}
	return moved
}

// scrubTurn reads a step of the objects that are new and can still be mended from the
// disk, and a step of the pass over all, if one is due.
func (l *Log) scrubTurn(v *view, mark scrubMark, interval time.Duration) scrubMark {
	m := v.manifest
	if from := max(mark.Fresh, v.Start, v.hot.Bounds().Start); from < m.End {
		if next := l.scrubStep(v, from, m.End); next > from {
			mark.Fresh = next
		}
	}
	if time.Since(mark.Passed).Abs() < interval {
		return mark
	}
	if mark.Until == 0 {
		in := l.engine.bucket.Inspector(l.objects, l.engine.scrubber.pay)
		if found := in.CheckManifest(v.term, v.Pointer.Manifest, v.Start, v.Pointer.End); found != nil && !l.pursue(found, atManifest) {
			return mark
		}
		mark.Until = m.End // A log may grow faster than it is read.
	}
	end := min(mark.Until, m.End)
	if from := max(mark.Next, v.Start); from < end {
		mark.Next = l.scrubStep(v, from, end)
	}
	if max(mark.Next, v.Start) >= end {
		mark.Passed, mark.Next, mark.Until = time.Now(), 0, 0
		l.engine.scrubber.passes.Add(1)
	}
	return mark
}

// scrubStep returns how far it has come from an offset. That is not past an object
// that the store would not give, unless it is only that one.
func (l *Log) scrubStep(v *view, from, to int64) (next int64) {
	s := l.engine.scrubber
	var charged, asked int64
	in := l.engine.bucket.Inspector(l.objects, func(ctx context.Context, bytes int64) error {
		charged, asked = charged+max(bytes, minScrubGet), bytes
		return s.pay(ctx, bytes)
	})
	next = from
	for e, found := range in.Segments(v.term, v.manifest.Entries, from, to) {
		reached := e.End
		if found == nil {
			reached, found = in.Read(v.term, e, next, bucketStep)
		}
		if found == nil {
			s.bytes.Add(asked)
		} else if reached = e.End; !l.pursue(found, max(e.Base, v.Start)) {
			return next
		}
		if next = reached; next < e.End || charged >= bucketStep || found != nil && !remote.Lost(found.Err) {
			return next
		}
	}
	return to
}

// pursue reports whether the scrub may leave a finding behind. An object that a working
// store refuses, as one that was moved to an archive class, must not hold up the rest.
func (l *Log) pursue(found *remote.Finding, offset int64) bool {
	if remote.Lost(found.Err) {
		return l.suspect(offset)
	}
	v := l.view()
	if !v.Leader || l.ctx.Err() != nil || errors.Is(found.Err, context.Canceled) {
		return false
	}
	// The manifest stands for the store: if that comes, the fault is the object's own.
	in := l.engine.bucket.Inspector(l.objects, l.engine.scrubber.pay)
	if found.Entry == (manifest.Entry{}) || in.CheckManifest(v.term, v.Pointer.Manifest, 0, 0) != nil {
		return false
	}
	if l.engine.scrubber.skipped.Add(1); l.engine.scrubber.mayWarn() {
		l.logger.Warn("the scrub cannot read an object in the bucket, and goes on without it", "object", found.Key, "error", found.Err)
	}
	return true
}
