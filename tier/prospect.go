package tier

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

// Prospect is a Layout and, of the same moment, all that may keep a plan from
// being carried out.
type Prospect struct {
	Layout
	Stable, TieredEnd int64
	// Sent is how much the bucket has of the local segment that TieredEnd lies in.
	Sent int64
	// UploadBy is when the upload interval ends for the record at TieredEnd. It is zero
	// if there is no interval, or no such record.
	UploadBy time.Time
	// Throttled is set while an upload waits for the rate limit.
	Throttled bool
	// Compact is nil unless the settings ask for compaction.
	Compact *CompactStatus
	// Err is why the log is offline, or else why it cannot use the bucket.
	Err error
	// FoldErr is why a page of the manifest that was asked for stays folded.
	FoldErr error
}

// Prospect describes the log as it would be under cfg, and changes nothing. It
// reads from the bucket only the pages that hold the offset which focus picks,
// and asks again after each, so it costs the logarithm of the log's length.
func (l *Log) Prospect(ctx context.Context, cfg LogConfig, focus func(Prospect) int64) Prospect {
	v, local := l.segments()
	v.cfg = cfg
	p := Prospect{Layout: l.layout(&v, local), Stable: v.stable, TieredEnd: v.Pointer.End, Throttled: l.engine.uploadLimit.Waiting()}
	if v.hot == nil {
		p.Err = v.offline
		return p
	}
	if s, onDisk := v.hot.Segment(v.Pointer.End); onDisk && v.Pointer.End <= v.end {
		p.Sent = v.hot.Weigh(s.Base, v.Pointer.End)
	}
	if interval := l.rangeInterval(&v); interval > 0 && v.untiered() < v.end {
		p.UploadBy = v.hot.Arrival(v.untiered()).Add(interval)
	}
	if cfg.Compact {
		p.Compact = l.compactStatus(&v, local[:len(local)-1])
	}
	p.Cold, p.FoldErr = l.unfold(ctx, v, local, p, focus)

	outage := l.engine.bucket.Err()
	l.mu.Lock()
	defer l.mu.Unlock()
	p.Err = cmp.Or(outage, l.troubles[loading].err, l.troubles[uploading].err)
	return p
}

// unfold returns a prospect's cold extents, with as many pages opened as it could.
func (l *Log) unfold(ctx context.Context, v view, local []segment.Segment, p Prospect, focus func(Prospect) int64) ([]Extent, error) {
	for v.manifest != nil {
		offset, entries := focus(p), v.manifest.Entries
		i := entries.Find(offset)
		if offset >= local[0].Base || i == len(entries) || !entries[i].IsPage() {
			break
		}
		if err := l.engine.bucket.Err(); err != nil {
			return p.Cold, err
		}
		listed, err := l.engine.bucket.Pages(ctx, l.objects)(entries[i])
		if err != nil {
			return p.Cold, err
		}
		v.manifest = &manifest.Manifest{Entries: slices.Concat(entries[:i], listed, entries[i+1:])}
		p.Cold = v.coldExtents(local)
	}
	return p.Cold, nil
}
