package tier

import (
	"math"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

// Layout is a log's segments at one moment, for retention to plan from.
type Layout struct {
	// Dir is the log directory.
	Dir                  string
	Leader               bool
	Start, HighWatermark int64
	// Evictable is the offset below which the bucket holds the local segments.
	Evictable int64
	// The log has been compacted below Compacted, and may be below Compactable.
	Compacted, Compactable int64
	// TombstonesDue is when compaction can next drop a tombstone. It is zero if
	// there is none, or if a replica has yet to compact past it.
	TombstonesDue time.Time
	// InBucket is set if the log is compacted there. Bucket is then, for the leader, all
	// that it holds, and its extents have an estimate as Begun.
	InBucket bool
	Bucket   []Extent
	// Stale is the offset below which the disk may have records that the bucket has
	// dropped. No tombstone there goes until every replica has evicted them.
	Stale int64

	// Cold and Local hold each offset from Start on once, oldest first. An
	// extent of Cold may stand for many segments. Local ends with the active
	// segment, and is empty only while the log is offline.
	Cold, Local []Extent
	// Begun is when the active segment got its first batch, and MaxAge how long
	// after that it is due to roll.
	Begun  time.Time
	MaxAge time.Duration
}

// Extent is a run of offsets that goes as a whole.
type Extent struct {
	Base, End int64
	Bytes     int64
	// Newest is the largest timestamp or, if the records have none, Written.
	Newest time.Time
	// Begun and Written are when the first and the last batch were appended. They
	// are zero in the cold tier.
	Begun, Written time.Time
	// Folded is set if it may stand for several segments. Deletion reaches into it once
	// all before it is gone, and the bucket has been read.
	Folded bool
}

// segments returns a view, and the local segments of the same moment.
func (l *Log) segments() (view, []segment.Segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hot == nil {
		return l.viewLocked(), nil
	}
	return l.viewLocked(), l.hot.Segments(l.state.Start, math.MaxInt)
}

// Layout returns the log's segments. It does no I/O.
func (l *Log) Layout() Layout {
	v, local := l.segments()
	return l.layout(&v, local)
}

func (l *Log) layout(v *view, local []segment.Segment) Layout {
	layout := Layout{Dir: l.home.path, Leader: v.Leader, Start: v.Start, HighWatermark: v.committed, Evictable: v.evictable}
	if v.hot == nil {
		return layout
	}
	layout.Cold = v.coldExtents(local)
	l.layCompaction(v, &layout)
	layout.Begun, layout.MaxAge = local[len(local)-1].Begun, v.hot.MaxAge(v.cfg.limits())
	for i := range local {
		s := &local[i]
		e := Extent{Base: s.Base, End: s.End, Bytes: s.Bytes, Newest: s.Written, Begun: s.Begun, Written: s.Written}
		if s.Newest >= 0 {
			e.Newest = time.UnixMilli(s.Newest)
		}
		layout.Local = append(layout.Local, e)
	}
	return layout
}

// coldExtents covers the offsets between the log start and the local segments.
// Without the manifest, the pointer stands for them all.
func (v *view) coldExtents(local []segment.Segment) (extents []Extent) {
	localStart := local[0].Base
	entries := manifest.Entries{{Base: v.Start, End: v.Pointer.End, Bytes: v.Pointer.Bytes, Newest: v.Pointer.Newest}}
	if v.manifest != nil {
		entries = v.manifest.Entries
	}
	for _, e := range entries[entries.Find(v.Start):] {
		if max(e.Base, v.Start) >= localStart {
			break
		}
		if e.End > localStart {
			// Some of it is local too. Taking off too much deletes nothing early.
			for i := 0; i < len(local) && local[i].Base < e.End; i++ {
				e.Bytes = max(0, e.Bytes-local[i].Bytes)
			}
			e.End = localStart
		}
		extents = append(extents, Extent{
			Base: e.Base, End: e.End, Bytes: e.Bytes, Newest: time.UnixMilli(max(e.Newest, e.Written)), Folded: v.manifest == nil || e.IsPage(),
		})
	}
	return extents
}
