package tier

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/remote"
)

// attach brings the log online from its directory, or records why it cannot be
// and leaves it to the cold task.
func (l *Log) attach() error {
	hot, err := l.recover()

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		last := l.offline
		if l.offline = err; last == nil || last.Error() != err.Error() {
			if !errors.Is(err, errBehind) { // That is how every new replica begins.
				l.logger.Warn("the partition is offline", "reason", err)
			}
			l.repair.hopeless = l.repair.hopeless && l.repair.wipe
			l.changed()
		}
		return err
	}
	bounds := hot.Bounds()
	hot.SetLimits(l.cfg.limits())
	l.hot, l.offline, l.repair, l.debt = hot, nil, repair{wipe: l.repair.wipe, keep: l.repair.keep && l.repair.wipe}, unreckoned
	l.synced, l.end, l.flush = bounds.Synced, bounds.End, flushing{done: bounds.Flushed}
	l.committed = min(max(l.committed, hot.Committed(), hot.Compaction().Clean), l.end)
	l.scheduleFlush()
	l.review() // The state may have moved on meanwhile.
	l.advance()
	l.dropDeleted()
	if bounds.Synced < bounds.Active {
		l.diskTask.kick()
	}
	l.changed()
	return nil
}

// recover opens the log's directory, and holds it against the cluster's state.
func (l *Log) recover() (hot *local.Log, err error) {
	if err := l.ensureDir(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	wipe := l.repair.wipe
	l.mu.Unlock()
	var found outline
	if !wipe {
		if hot, err = l.openDir(); err != nil {
			return nil, err
		}
		found = outlineOf(hot)
	}

	l.mu.Lock()
	state := l.state
	if l.repair.found = &found; wipe {
		l.repair.found, l.repair.wipe = nil, true
	}
	// It is still a new replica if it was stopped before it could begin at the tiered end.
	l.repair.strict = l.repair.strict || !wipe && found.end == 0
	err = l.judge(found)
	l.mu.Unlock()
	if last := found.epochs.Last(); last > state.Epoch {
		err = fmt.Errorf("%w: it has leader epoch %d for %s, and the disk has %d", remote.ErrRolledBack, state.Epoch, l.home.pathOf(l.id), last)
	}
	if err == nil {
		return hot, nil
	}
	if hot != nil {
		hot.Abandon()
	}
	if errors.Is(err, errExpired) {
		err = l.replace(local.Origin{Offset: state.Start})
	}
	if err != nil {
		return nil, err
	}
	return l.openDir()
}

// ensureDir creates the log's directory if there is none, or leaves that to
// restore if an empty one would only be replaced.
func (l *Log) ensureDir() error {
	e, path := l.engine, l.home.pathOf(l.id)
	held, err := local.TopicID(e.cfg.FS, path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, local.ErrUnborn):
		if l.beginsInBucket() {
			return errBehind
		}
		return local.Create(e.pool, path, l.id.TopicID, local.Origin{})
	case err == nil && held != l.id.TopicID:
		return fmt.Errorf("%s still holds an earlier topic of that name", path)
	}
	return err
}

// beginsInBucket reports whether a log that has no directory must be restored.
func (l *Log) beginsInBucket() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.repair.wipe {
		return false
	}
	l.repair.found, l.repair.strict = new(outline), true
	return errors.Is(l.judge(outline{}), errBehind)
}

func (l *Log) openDir() (*local.Log, error) {
	return local.Open(l.engine.pool, l.home.pathOf(l.id), l.view().cfg.limits(), l.logger)
}

// replace drops whatever the log's directory holds, and begins it at origin.
func (l *Log) replace(origin local.Origin) error {
	e := l.engine
	if err := l.vacate(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	l.mu.Lock()
	l.committed, l.repair.found, l.repair.keep = 0, new(outline), false
	l.flaw, l.troubles[checking] = nil, trouble{}
	l.mu.Unlock()
	if err := local.Create(e.pool, l.home.pathOf(l.id), l.id.TopicID, origin); err != nil {
		return err
	}
	e.restarts.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.repair.wipe, l.repair.strict, l.repair.hopeless = false, false, false
	return nil
}

func (l *Log) vacate() error {
	l.mu.Lock()
	keep := l.repair.keep
	l.mu.Unlock()
	if keep {
		return l.keepRemnant()
	}
	return l.engine.discard(l.home, l.id)
}
