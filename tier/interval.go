package tier

import (
	"hash/crc32"
	"time"
)

// SetUploadInterval replaces Config.UploadInterval, also for the records that are waiting.
func (e *Engine) SetUploadInterval(interval time.Duration) {
	if e.uploadInterval.Swap(int64(interval)) == int64(interval) {
		return
	}
	for _, l := range e.openLogs() {
		l.coldTask.kick()
	}
}

// UploadInterval returns the one that is in force, or zero.
func (e *Engine) UploadInterval() time.Duration { return time.Duration(e.uploadInterval.Load()) }

// Aside keeps deletions that are many or hang from holding up what an interval has to send.
func (f *fence) Aside(do func()) {
	e := f.log.engine
	if e.UploadInterval() == 0 {
		do()
		return
	}
	e.background.Go(func() {
		do()
		f.Again()
	})
}

// timetable decides when a leader sends the stable records that no closed segment has
// taken to the bucket. Its departures come at a steady beat, early enough in the
// interval to arrive within it, and it skips those that would carry nothing.
type timetable struct {
	// phase, in 2^32 parts of the beat, keeps the logs from leaving together.
	phase uint32

	// The last departure took, or is to take, the records below end.
	left time.Time
	end  int64
	// brisk is set if the last to arrive took under an eighth of the interval.
	brisk bool
	// urgent has the next one leave at once.
	urgent bool
}

// phaseOf steps through a topic's partitions by the golden ratio, which spreads any
// number of them evenly. Every broker finds the same, so a new leader keeps the beat.
func phaseOf(id ID) uint32 {
	const golden = 0x9e3779b9
	return crc32.ChecksumIEEE(id.TopicID[:]) + uint32(id.Partition)*golden
}

// due returns when to send the records from an offset on, the first of which arrived then.
func (t *timetable) due(from int64, arrived, now time.Time, interval time.Duration) time.Time {
	if t.urgent || from < t.end {
		return now
	}
	beat := interval / 2
	if t.brisk {
		beat = interval / 4 * 3
	}
	// The last departure took all that was stable, however long the rest has been in the log.
	// A time in the future is from before the clock was set back.
	since := arrived
	if since.Before(t.left) || since.After(now) {
		since = t.left
	}
	next := since.Truncate(beat).Add(time.Duration(float64(beat) * float64(t.phase) / (1 << 32)))
	if !next.After(since) {
		next = next.Add(beat)
	}
	return since.Add(next.Sub(since)) // which keeps to the monotonic clock
}

func (t *timetable) depart(end int64, now time.Time) { t.left, t.end, t.urgent = now, end, false }

// reach follows a commit that has moved the tiered end from one offset to another.
func (t *timetable) reach(from, to int64, now time.Time, interval time.Duration) {
	if from < t.end && t.end <= to {
		t.brisk = now.Sub(t.left) < interval/8
	}
}
