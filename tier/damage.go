package tier

import (
	"errors"
	"io/fs"
	"math"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

// ioPatience is how long reads must fail with EIO before that counts as damage. A disk
// that is reset, or whose link drops, fails them for a while and loses nothing.
const ioPatience = time.Minute

// flaw is what looks like damage on disk, and cannot be made good from the bucket.
type flaw struct {
	offset int64 // at or before the damage, in the same segment
	err    error
	since  time.Time
	proved bool // by recheck; guarded by Log.mu
}

// provedBy reports whether the error of another look at f rules out a passing fault.
func (f *flaw) provedBy(err error) bool {
	return spoiled(err) || errors.Is(err, unix.EIO) && time.Since(f.since) >= ioPatience
}

// spoiled reports whether err says that a segment's bytes are wrong or gone.
func spoiled(err error) bool {
	_, corrupt := errors.AsType[*segment.CorruptError](err)
	return corrupt || errors.Is(err, fs.ErrNotExist)
}

// Damaged reports whether the log has met lasting damage, while online, in a segment
// that the bucket does not hold. It goes on serving the rest. [Log.Restart] mends it.
func (l *Log) Damaged() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flaw != nil && l.flaw.proved
}

// ownDamage returns the base of the damaged segment that err is about, if that is one
// of this log's directory.
func (l *Log) ownDamage(err error) (base int64, own bool) {
	damage, ok := errors.AsType[*segment.CorruptError](err)
	if !ok || filepath.Dir(damage.Name) != l.home.pathOf(l.id) {
		return 0, false
	}
	base, _, own = segment.ParseFileName(filepath.Base(damage.Name))
	return base, own
}

// Verify checks the batch that holds offset, if that is on disk, as a read does
// not. What it finds shows in Status, and in Damaged if it lasts.
func (l *Log) Verify(offset int64) {
	v := l.view()
	_, _, _ = l.check(&v, offset, offset+1, math.MaxInt)
}

var errEnough = errors.New("enough has been checked")

// check verifies what one segment holds of [from, to), or about maxBytes of that, and
// returns the offset up to which it is sound. It returns segment.ErrGone if from is not
// on disk, which includes a damaged segment that it has evicted.
func (l *Log) check(v *view, from, to int64, maxBytes int) (sound int64, bytes int, err error) {
	if v.hot == nil || from >= v.end {
		return from, 0, segment.ErrGone
	}
	s, onDisk := v.hot.Segment(from)
	if !onDisk {
		return from, 0, segment.ErrGone
	}
	sound = from
	err = s.Verify(from, v.hot.Epochs(), func(batch record.Batch) error {
		if sound, bytes = batch.NextOffset(), bytes+len(batch); sound >= to || bytes >= maxBytes {
			return errEnough
		}
		return nil
	})
	switch {
	case err == nil || errors.Is(err, errEnough):
		return sound, bytes, nil
	case l.movedOn(v, &s.Segment, sound, err):
		return sound, bytes, segment.ErrGone
	}
	return sound, bytes, err
}

// movedOn reports whether a read that failed on a local segment, at or after offset,
// is worth repeating: because the segment has left the log, or because it is damaged
// and has now been evicted in favour of the bucket's copy.
func (l *Log) movedOn(v *view, s *segment.Segment, offset int64, err error) bool {
	switch {
	case errors.Is(err, segment.ErrGone), errors.Is(err, fs.ErrClosed):
		return true
	case !spoiled(err) && !errors.Is(err, unix.EIO):
		l.note(reading, err)
		return false
	}
	if evictable := l.view().evictable; max(offset, s.Base) < evictable {
		// The bucket may have part of the active segment. Once that is closed, the rest follows.
		_ = l.Roll(s.Base) // If it fails, the flaw stays and brings the log back here.
		if s.End <= evictable && l.Evict(s.End) && v.hot.Bounds().Start > s.Base {
			l.evictedDamage(err)
			return true
		}
	}
	return !l.noteFlaw(v, max(offset, s.Base), err)
}

func (l *Log) evictedDamage(err error) {
	l.engine.damageFound.Add(1)
	l.logger.Warn("evicted a damaged segment; the bucket's copy is served instead", "error", err)
}

// noteFlaw reports false if the place has left the log since v. A flaw that is
// known already stays, so that a passing fault never takes the place of real damage.
func (l *Log) noteFlaw(v *view, offset int64, err error) bool {
	l.mu.Lock()
	present, news := l.hot == v.hot && offset >= l.hot.Bounds().Start, l.flaw == nil
	if present && news {
		l.flaw = &flaw{offset: offset, err: err, since: time.Now()}
	}
	l.mu.Unlock()
	if present && news {
		l.engine.damageFound.Add(1)
		l.note(checking, err)
		l.checkTask.kick()
	}
	return present
}

// recheck proves a flaw, and keeps it in Status until its segment is sound again, has
// been deleted, or can give way to the bucket's copy.
func (l *Log) recheck() time.Time {
	_, retryAt := l.attempt(checking, func() error {
		v := l.view()
		switch {
		case v.flaw == nil:
			return nil
		case v.hot == nil:
			return v.flaw.err
		}
		from := v.flaw.offset
		if !v.cfg.Compact { // Compaction reads whole segments, even below the log start.
			from = max(from, v.Start)
		}
		_, _, err := l.check(&v, from, math.MaxInt64, math.MaxInt)
		l.mu.Lock()
		defer l.mu.Unlock()
		if err != nil && !errors.Is(err, segment.ErrGone) {
			v.flaw.proved = v.flaw.proved || v.flaw.provedBy(err)
			return err
		}
		// A segment that is gone and yet on disk has been reopened or compacted meanwhile.
		if l.flaw != v.flaw || l.hot != v.hot || err != nil && l.hot.Bounds().Start <= from && from < l.end {
			return v.flaw.err
		}
		l.flaw = nil
		return nil
	})
	return retryAt
}
