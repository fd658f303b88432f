package tier

import (
	"context"
	"errors"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
)

// maxSearches bounds the tries at a lookup that meets a lost object. A busy log has a
// new manifest each time, whether or not that has replaced the object.
const maxSearches = 3

// Hit is the record that a lookup found.
type Hit struct {
	Offset    int64
	Timestamp int64
	Epoch     int32
}

// FindTime returns the first committed record that is no older than timestamp.
// It waits for the bucket only if that could hold the answer.
func (l *Log) FindTime(ctx context.Context, timestamp int64) (Hit, bool, error) {
	return l.search(func(v *view, local []segment.Segment) (hit segment.Hit, found bool, err error) {
		if v.Start < local[0].Base && v.Pointer.Newest >= timestamp {
			evicted, err := l.evicted(ctx, local[0].Base)
			if err == nil {
				hit, found, err = l.cold.FindTime(ctx, evicted, timestamp, v.Start)
			}
			if found || err != nil {
				return hit, found, err
			}
		}
		for i := 0; i < len(local) && !found && err == nil; i++ {
			if hit, found, err = local[i].FindTime(timestamp, v.Start); err != nil && l.movedOn(v, &local[i], v.Start, err) {
				err = segment.ErrGone
			}
		}
		return hit, found && hit.Offset < v.committed, err
	})
}

// FindNewest returns the first committed record with the largest timestamp.
func (l *Log) FindNewest(ctx context.Context) (Hit, bool, error) {
	return l.search(func(v *view, local []segment.Segment) (segment.Hit, bool, error) {
		// From the end back, so that most segments need not be opened.
		best := segment.Hit{Timestamp: -1}
		for i := len(local) - 1; i >= 0; i-- {
			if local[i].Newest < best.Timestamp {
				continue
			}
			hit, found, err := local[i].FindNewest(v.Start, v.committed)
			if err != nil && l.movedOn(v, &local[i], v.Start, err) {
				err = segment.ErrGone
			}
			if err != nil {
				return hit, false, err
			}
			if found && hit.Timestamp >= best.Timestamp {
				best = hit
			}
		}
		if v.Start < local[0].Base && v.Pointer.Newest >= best.Timestamp {
			evicted, err := l.evicted(ctx, local[0].Base)
			if err != nil || evicted.Entries.Sum().Newest < best.Timestamp {
				return best, best.Timestamp >= 0, err
			}
			hit, found, err := l.cold.FindNewest(ctx, evicted, v.Start)
			if err != nil || found && hit.Timestamp >= best.Timestamp {
				return hit, found, err
			}
		}
		return best, best.Timestamp >= 0, nil
	})
}

// search runs find on the local segments from the log start on, and again if
// one of them is evicted under it, or an object is replaced.
func (l *Log) search(find func(v *view, local []segment.Segment) (segment.Hit, bool, error)) (Hit, bool, error) {
	for tries := 1; ; tries++ {
		v, local := l.segments()
		if v.hot == nil {
			return Hit{}, false, unavailable(v.offline)
		}
		hit, found, err := find(&v, local)
		if _, own := l.ownDamage(err); remote.Lost(err) && !own {
			if l.view().manifest != v.manifest && tries < maxSearches {
				continue
			}
			l.note(reading, err)
		}
		if !errors.Is(err, segment.ErrGone) {
			return Hit(hit), found && err == nil, err
		}
	}
}

// evicted returns the manifest, cut down to what begins below localStart.
func (l *Log) evicted(ctx context.Context, localStart int64) (*manifest.Manifest, error) {
	var m manifest.Manifest
	err := l.await(ctx, func() (bool, error) {
		if l.manifest != nil {
			m = *l.manifest
		}
		return l.manifest != nil, nil
	})
	m.Entries = m.Entries[:min(len(m.Entries), m.Entries.Find(localStart-1)+1)]
	return &m, err
}

// epochs returns the history with the current epoch in it, records or none.
func (l *Log) epochs() (history epoch.History, end int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hot == nil {
		return nil, 0, unavailable(l.offline)
	}
	history = l.hot.Epochs()
	if l.state.Leader {
		history = history.Extend(l.state.Epoch, l.end)
	}
	return history, l.end, nil
}

// EpochAt returns the leader epoch that wrote offset or, at the log's end, that
// will. It returns -1 if that is not known.
func (l *Log) EpochAt(offset int64) int32 {
	history, _, _ := l.epochs()
	return history.At(offset)
}

// EpochEnd returns the last leader epoch that is not above asked, and the offset
// after its last record. Both are -1 for an epoch that has not begun.
func (l *Log) EpochEnd(asked int32) (leaderEpoch int32, end int64, err error) {
	history, logEnd, err := l.epochs()
	if asked == epoch.None || asked > history.Last() {
		return epoch.None, -1, err
	}
	leaderEpoch, end = history.End(asked, logEnd)
	return leaderEpoch, end, nil
}
