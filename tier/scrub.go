package tier

import (
	"errors"
	"math"
	"time"

	"github.com/firn/firn/tier/internal/segment"
)

const (
	// scrubRate is in bytes a second, for all logs together.
	scrubRate = 4 << 20
	// A step holds its file open, and with it the space of one that is evicted.
	maxScrubStep = 1 << 20
	// minScrubStep is what a step is charged for its seek, however little it reads.
	minScrubStep = 64 << 10
)

// scrub verifies all that is on disk, again and again, to find the damage that no
// consumer reports while another copy is still there to mend it.
func (e *Engine) scrub() {
	for e.sleep(e.cfg.ScrubInterval) {
		for _, l := range e.openLogs() {
			l.scrub()
		}
	}
}

// scrub stops at the end that the log has now, or at damage that stays.
func (l *Log) scrub() {
	for offset, end := int64(0), l.view().end; ; {
		v := l.view()
		if v.hot == nil {
			return
		}
		if offset = max(offset, v.Start, v.hot.Bounds().Start); offset >= min(end, v.end) {
			return
		}
		sound, bytes, err := l.check(&v, offset, math.MaxInt64, maxScrubStep)
		l.engine.scrubbedBytes.Add(int64(bytes))
		rested := l.engine.sleep(time.Duration(max(bytes, minScrubStep)) * time.Second / scrubRate)
		if !rested || err != nil && !errors.Is(err, segment.ErrGone) {
			return
		}
		offset = sound
	}
}

// sleep reports false if the Engine stops first.
func (e *Engine) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-e.ctx.Done():
		return false
	}
}
