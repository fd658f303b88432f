package tier

import (
	"errors"
	"io/fs"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/local"
)

// While a log is offline with errReopening its directory is the disk task's, and
// for any other reason the cold task's. So they never both change it, and a
// truncation never waits for the bucket.
var errReopening = errors.New("the partition's files are being brought into line with the leader's or the bucket's")

// repair is what is to be done to a directory before it is served again.
type repair struct {
	// stale is the log that was taken offline, until its files are closed.
	stale *local.Log
	// cutAt is an offset to truncate at, and cut its place once that is known.
	cutAt *int64
	cut   *local.Cut
	// seed is the batches that the directory is to begin again with, and sown
	// what compaction has done to them.
	seed []byte
	sown local.Compaction

	// wipe has the directory dropped, whatever it holds.
	wipe bool
	// keep has a directory that is dropped stay as a remnant.
	keep bool
	// strict holds even a follower to the tiered end.
	strict bool
	// hopeless is set once the bucket has proved to be no help against damage.
	hopeless bool
	// found is what the directory held when it was last judged, or nil.
	found *outline
}

// takeOffline hands the directory of an online log to the disk task.
func (l *Log) takeOffline() {
	l.repair.stale, l.hot, l.offline = l.hot, nil, errReopening
	l.covered = 0
	if !l.state.Leader {
		l.replicas.End = 0
	}
	l.flush.cancelTimer()
	l.diskTask.kick()
	l.changed()
}

// reopen does the repairs that need only the disk, and attaches the log. After an
// error it can be called again.
func (l *Log) reopen() error {
	if err := l.closeStale(); err != nil {
		return err
	}
	l.mu.Lock()
	r := l.repair
	l.mu.Unlock()

	var err error
	if r.cut != nil {
		err = local.Truncate(l.engine.pool, l.home.pathOf(l.id), *r.cut)
	} else if r.seed != nil {
		err = l.sow(r.seed, r.sown)
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.repair.cut, l.repair.seed = nil, nil
	l.mu.Unlock()
	l.engine.failOn(l.attach())
	return nil
}

// closeStale takes what it needs from the log that went offline, and closes it.
func (l *Log) closeStale() error {
	l.mu.Lock()
	r := l.repair
	l.mu.Unlock()
	if r.stale == nil {
		return nil
	}
	if r.cutAt != nil {
		cut, err := r.stale.Locate(*r.cutAt)
		if err != nil {
			return err
		}
		// Compaction went on until Locate, and may have passed the cut.
		if r.wipe = r.wipe || *r.cutAt < r.stale.Compaction().Settled(); !r.wipe {
			r.cut = &cut
		}
	}
	// A clean stop vouches for every log, even one that is still offline then.
	if !r.wipe {
		if err := r.stale.Flush(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	} else if r.keep {
		l.engine.failOn(r.stale.Flush()) // Whatever else is wrong with it must not hold up the copy.
	}
	r.stale.Revoke()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.repair.stale, l.repair.cutAt, l.repair.cut = nil, nil, r.cut
	l.repair.wipe = l.repair.wipe || r.wipe
	return nil
}

// sow begins the directory again with batches. A crash in between leaves a log
// that ends below the log start, which begins again there.
func (l *Log) sow(batches []byte, c local.Compaction) error {
	if err := l.replace(local.Origin{Offset: record.Batch(batches).BaseOffset()}); err != nil {
		return err
	}
	hot, err := l.openDir()
	if err != nil {
		return err
	}
	defer hot.Abandon()
	if err := hot.Admit(c.Gaps, c.Purged); err != nil {
		return err
	}
	if _, err = hot.Replicate(batches, time.Now()); err == nil {
		l.engine.replicatedBytes.Add(int64(len(batches)))
	}
	return err
}
