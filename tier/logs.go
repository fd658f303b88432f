package tier

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/firn/firn/tier/internal/local"
)

// Stored returns the logs that have a directory or are open.
func (e *Engine) Stored() []ID {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Keys(e.homes))
}

func (e *Engine) openLogs() []*Log {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.logs))
}

// OpenLog recovers a log, or creates it in the directory that has the fewest.
// The state must be no older than anything that the log was told before.
//
// A log that is damaged, or behind the bucket, is returned all the same: it
// answers with a retriable error while it mends itself. OpenLog fails only if
// the whole Engine has.
func (e *Engine) OpenLog(id ID, cfg LogConfig, state State) (*Log, error) {
	l := &Log{
		engine: e, id: id, logger: e.logger.With("partition", id.String()),
		objects: e.bucket.PartitionDir(id.Topic, id.TopicID, id.Partition),
		cfg:     cfg, state: state, replicas: unheard, watchers: map[Watcher]struct{}{}, tailers: map[Watcher]struct{}{},
		repair: repair{wipe: e.reprieve(id)},
	}
	l.ctx, l.cancel = context.WithCancel(e.ctx)
	l.term, l.endTerm = context.WithCancel(l.ctx)
	l.cold = e.cache.NewReader(l.objects, l.Notify)
	l.reserve = func(bytes int64) error {
		if l.cfg.Essential {
			return nil
		}
		return e.reserve(l.home, bytes)
	}
	l.diskTask.run, l.coldTask.run, l.checkTask.run = l.tendDisk, (&porter{Log: l}).run, l.recheck
	l.woundTask.run, l.wounds = l.tendWounds, e.scrubber.woundsOf(l.objects)
	l.mergeTask.run = (&merger{Log: l}).run

	e.mu.Lock()
	// With an interval, any restart leaves a follower behind the tiered end. It keeps its
	// log then, unless the manifest shows that it is far behind.
	l.repair.strict = e.homes[id] == nil || e.UploadInterval() == 0
	if l.home = e.homes[id]; l.home == nil {
		l.home = slices.MinFunc(e.dirs, func(a, b *logDir) int { return e.load[a] - e.load[b] })
		e.homes[id] = l.home
		e.load[l.home]++
	}
	e.mu.Unlock()

	e.failOn(l.attach())

	e.mu.Lock()
	e.logs[id] = l
	e.mu.Unlock()
	if e.ctx.Err() != nil {
		return nil, context.Cause(e.ctx)
	}
	l.coldTask.kick()
	if len(l.heldOffsets()) > 0 {
		l.woundTask.kick()
	}
	return l, nil
}

// Remove closes a log if it is open, and removes its directory. Its objects are
// for [Archive.PurgeTopic]. After an error the Engine keeps trying, until the
// log is opened again.
func (e *Engine) Remove(id ID) error {
	e.closeLog(id)
	// Remnants go first: after a crash, only the directory would have them asked about.
	err := errors.Join(e.dropRemnants(id), e.retire(id, func(d *logDir) error { return e.discard(d, id) }))
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.unwanted[id] = true; err == nil {
		delete(e.unwanted, id)
	}
	return err
}

// removeAgain repeats a Remove that failed, unless the log has been opened since.
func (e *Engine) removeAgain(id ID) {
	e.retrying.Lock()
	defer e.retrying.Unlock()
	e.mu.Lock()
	unwanted := e.unwanted[id]
	e.mu.Unlock()
	if unwanted {
		_ = e.Remove(id) // Its first failure was reported.
	}
}

// reprieve ends the tries at removing a log, and reports whether there were any.
// What they have left is then for the caller to drop.
func (e *Engine) reprieve(id ID) bool {
	e.retrying.Lock()
	defer e.retrying.Unlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	unwanted := e.unwanted[id]
	delete(e.unwanted, id)
	return unwanted
}

// SetAside closes a log if it is open, and renames its directory so that it is
// neither served nor deleted.
func (e *Engine) SetAside(id ID) error {
	e.closeLog(id)
	return e.retire(id, func(d *logDir) error {
		path := d.strayPath(id)
		err := d.move(d.pathOf(id), path)
		if err == nil {
			e.logger.Warn("set aside a partition directory that the cluster does not know; delete it if it is not needed", "dir", path)
		}
		return err
	})
}

func (e *Engine) closeLog(id ID) {
	e.mu.Lock()
	l := e.logs[id]
	delete(e.logs, id)
	e.mu.Unlock()
	if l != nil {
		_ = l.close(false) // Only a sync can fail.
	}
}

// retire gives up the directory of a log that is closed.
func (e *Engine) retire(id ID, vacate func(*logDir) error) error {
	e.mu.Lock()
	d := e.homes[id]
	e.mu.Unlock()
	if d == nil {
		return nil
	}
	// The name may by now belong to a later topic, or to none.
	held, err := local.TopicID(d.fs, d.pathOf(id))
	if err == nil && held == id.TopicID {
		err = vacate(d)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		e.failOn(err)
		return fmt.Errorf("remove partition %s: %w", id, err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.homes, id)
	e.load[d]--
	return nil
}

// discard frees a directory's name at once, and its space in the background.
func (e *Engine) discard(d *logDir, id ID) error {
	trash := d.trashPath()
	err := d.move(d.pathOf(id), trash)
	if errors.Is(err, unix.ENOSPC) {
		// Even a new name can need space, and the records have it.
		if err = d.gut(id); err == nil {
			err = d.move(d.pathOf(id), trash)
		}
	}
	if err == nil {
		e.emptyTrash(d, trash)
	}
	return err
}

func (e *Engine) emptyTrash(d *logDir, trash string) {
	e.background.Go(func() {
		if err := d.fs.RemoveAll(trash); err != nil {
			e.logger.Warn("cannot remove a deleted partition; the next start tries again", "error", err)
		}
	})
}
