package tier

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
)

// mend tries to bring an offline log back, given its committed manifest. The
// files stay as they are unless the bucket holds what is dropped, or a leader does.
func (l *Log) mend(v view, m *manifest.Manifest) (err error) {
	l.mu.Lock()
	// The verdict may be out of date, and a Restart called off.
	wipe, found := l.repair.wipe, *cmp.Or(l.repair.found, new(outline))
	behind := (wipe || l.repair.found != nil) && errors.Is(l.judge(found), errBehind)
	l.mu.Unlock()

	damage, damaged := errors.AsType[*segment.CorruptError](v.offline)
	switch {
	case errors.Is(v.offline, errBehind) && behind:
		err = l.restore(m, found.end)
	case wipe:
	case errors.Is(v.offline, errGap):
		// They may have been evicted, under a pointer that etcd has forgotten.
		if err := l.engine.bucket.CheckSequence(l.ctx, l.objects, l.committedSequence); errors.Is(err, remote.ErrRolledBack) {
			return err
		}
	case damaged:
		err = l.dropDamaged(damage, max(m.End, v.Start))
	}
	if err != nil {
		return err
	}
	switch err = l.attach(); {
	case errors.Is(err, errBehind):
		l.coldTask.kick()
		return nil
	case errors.Is(err, errGap) && errors.Is(v.offline, errGap):
		l.despair()
	}
	return err
}

// restore begins a log that reached end again, at the end of m.
func (l *Log) restore(m *manifest.Manifest, end int64) error {
	frontier, err := l.engine.bucket.Frontier(l.ctx, l.objects, m)
	if err != nil {
		return err
	}
	if m.End <= l.view().Start {
		// Their records so far are deleted, and compaction may have taken their markers.
		frontier.Producers = producer.WithoutTransactions(frontier.Producers)
	}
	if err := l.replace(local.Origin{Offset: m.End, Epochs: m.Epochs, Producers: frontier.Producers}); err != nil {
		return err
	}
	switch {
	case l.view().Leader:
		l.logger.Warn("the partition restarts at the tiered end; records that had not reached the bucket are lost", "offset", m.End)
	case end > m.End:
		l.logger.Warn("the partition restarts at the tiered end, as its disk held other records than the bucket", "offset", m.End)
	default:
		l.logger.Info("the partition restarts at the tiered end", "offset", m.End)
	}
	return nil
}

// dropDamaged evicts a damaged segment, if it lies below covered.
func (l *Log) dropDamaged(damage *segment.CorruptError, covered int64) error {
	dropped, err := local.DropDamaged(l.engine.pool, l.home.pathOf(l.id), damage, covered)
	if err != nil {
		return err
	}
	if !dropped {
		l.despair()
		return fmt.Errorf("%w; the bucket has no copy. Restore the file and restart the broker, "+
			"or give its records up by deleting those before the next segment", damage)
	}
	l.evictedDamage(damage)
	return nil
}

// despair has Tail report ErrDamaged. The log does not restart unasked, as it
// cannot tell a follower from the only replica, which has yet to be elected.
func (l *Log) despair() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.repair.hopeless = true
	l.wakeWatchers()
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
