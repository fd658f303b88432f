package tier

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
)

// Two of the reasons for which a log is offline.
var (
	errBehind = errors.New("the partition's files are behind the bucket, and it is being restored from there")
	errGap    = errors.New("segments are missing")
)

// attach brings the log online from its directory, or records why it cannot be.
func (l *Log) attach() error {
	hot, err := l.recover(l.view())

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		if l.offline == nil || l.offline.Error() != err.Error() {
			l.logger.Warn("the partition is offline", "reason", err)
		}
		l.offline = err
		return err
	}
	bounds := hot.Bounds()
	hot.SetLimits(l.cfg.limits())
	l.hot, l.offline = hot, nil
	l.synced, l.end, l.flush = bounds.Synced, bounds.End, flushing{done: bounds.Flushed}
	l.committed = min(max(l.state.Start, l.state.Pointer.End), l.end)
	l.scheduleFlush()
	l.advance()
	l.dropDeleted()
	if bounds.Synced < bounds.Active {
		l.diskTask.kick()
	}
	l.changed()
	return nil
}

// recover opens the log's directory, and holds it against the cluster's state.
func (l *Log) recover(v view) (*local.Log, error) {
	e, path := l.engine, l.home.pathOf(l.id)
	switch held, err := local.TopicID(e.cfg.FS, path); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, local.ErrUnborn):
		if err := local.Create(e.pool, path, l.id.TopicID, local.Origin{}); err != nil {
			return nil, err
		}
	case err != nil:
		return nil, err
	case held != l.id.TopicID:
		return nil, fmt.Errorf("%s still holds an earlier topic of that name", path)
	}

	hot, err := local.Open(e.pool, path, v.cfg.limits(), l.logger)
	if err != nil {
		return nil, err
	}
	bounds, epochs, tiered := hot.Bounds(), hot.Epochs(), v.Pointer.End
	switch {
	case epochs.Last() > v.Epoch:
		err = fmt.Errorf("%w: it has leader epoch %d for %s, and the disk has %d", remote.ErrRolledBack, v.Epoch, path, epochs.Last())
	case bounds.Start > max(v.Start, tiered):
		err = fmt.Errorf("%w: offsets %d to %d are neither in %s nor known to be in the bucket. Put their files back, "+
			"or give them up by deleting the records before offset %d", errGap, max(v.Start, tiered), bounds.Start-1, path, bounds.Start)
	case v.Start <= tiered && bounds.End < tiered, v.Start < tiered && differs(epochs.At(tiered-1), v.Pointer.LastEpoch):
		err = errBehind
	case bounds.End < v.Start:
		hot.Abandon()
		if err := l.replace(local.Origin{Offset: v.Start}); err != nil {
			return nil, err
		}
		return local.Open(e.pool, path, v.cfg.limits(), l.logger)
	default:
		return hot, nil
	}
	hot.Abandon()
	return nil, err
}

// differs holds nothing against a log for an epoch that it has forgotten.
func differs(own, committed int32) bool { return own != epoch.None && own != committed }

// replace drops whatever the log's directory holds, and begins it at origin.
func (l *Log) replace(origin local.Origin) error {
	e := l.engine
	if err := e.discard(l.home, l.id); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return local.Create(e.pool, l.home.pathOf(l.id), l.id.TopicID, origin)
}

// mend tries to bring an offline log back, given its committed manifest. The
// files stay as they are unless the bucket holds what is dropped.
func (l *Log) mend(v view, m *manifest.Manifest) error {
	damage, damaged := errors.AsType[*segment.CorruptError](v.offline)
	switch {
	case errors.Is(v.offline, errBehind):
		producers, err := l.engine.bucket.Producers(l.ctx, l.objects, m)
		if err == nil {
			err = l.replace(local.Origin{Offset: m.End, Epochs: m.Epochs, Producers: producers})
		}
		if err != nil {
			return err
		}
		l.logger.Warn("the partition restarts at the tiered end; records that were only on its disk are lost", "offset", m.End)
	case errors.Is(v.offline, errGap):
		// They may have been evicted, under a pointer that etcd has forgotten.
		if err := l.engine.bucket.CheckSequence(l.ctx, l.objects, l.committedSequence); errors.Is(err, remote.ErrRolledBack) {
			return err
		}
	case damaged:
		dropped, err := local.DropDamaged(l.engine.pool, l.home.pathOf(l.id), damage, max(m.End, v.Start))
		if err != nil {
			return err
		}
		if !dropped {
			return fmt.Errorf("%w; the bucket has no copy. Restore the file and restart the broker, "+
				"or give its records up by deleting those before the next segment", damage)
		}
		l.logger.Warn("evicted a damaged segment; the bucket's copy is served instead", "error", damage)
	}
	return l.attach()
}

// deletable returns how far the log start may rise. On an offline log, that is
// how an operator gives up the records that keep it so.
func (l *Log) deletable(v view) (int64, error) {
	_, damaged := errors.AsType[*segment.CorruptError](v.offline)
	switch {
	case v.hot != nil:
		return v.committed, nil
	case damaged, errors.Is(v.offline, errGap):
		return local.ActiveBase(l.engine.cfg.FS, l.home.pathOf(l.id))
	}
	return 0, unavailable(v.offline)
}
