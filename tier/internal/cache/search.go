package cache

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

// FindTime returns the first record at or after both minOffset and timestamp.
// It waits for the store; a download that it began goes on if ctx ends.
func (r *Reader) FindTime(ctx context.Context, m *manifest.Manifest, timestamp, minOffset int64) (segment.Hit, bool, error) {
	s := search{
		reader: r, minOffset: minOffset, floor: timestamp, ceiling: timestamp,
		scan: func(b record.Batch) (int64, int64, error) {
			offset, ts, ok, err := b.FindTime(timestamp, minOffset)
			if !ok {
				offset = -1
			}
			return offset, ts, err
		},
	}
	return s.run(ctx, m)
}

// FindNewest returns the first record with the largest timestamp among those at
// or after minOffset. It waits as FindTime does.
func (r *Reader) FindNewest(ctx context.Context, m *manifest.Manifest, minOffset int64) (segment.Hit, bool, error) {
	s := search{
		reader: r, minOffset: minOffset, floor: math.MinInt64, ceiling: math.MaxInt64,
		scan: func(b record.Batch) (int64, int64, error) { return b.FindNewest(minOffset) },
	}
	return s.run(ctx, m)
}

// search looks for the first record with the highest score. A score is a
// timestamp cut off at ceiling, and counts only from floor up.
//
// Pages, segments, blocks and batches each promise a largest timestamp, and the
// most promising is opened first. That settles it, unless the promise was made
// by a record below minOffset or one that has been compacted away.
type search struct {
	reader         *Reader
	minOffset      int64
	floor, ceiling int64
	// scan returns a batch's best record, or a negative offset.
	scan func(record.Batch) (offset, timestamp int64, err error)

	best  segment.Hit
	found bool
}

// lead is a run of offsets that may hold the answer.
type lead struct {
	base, end int64
	newest    int64
	follow    func() error
}

func (s *search) run(ctx context.Context, m *manifest.Manifest) (segment.Hit, bool, error) {
	if s.reader.closed() {
		return segment.Hit{}, false, ErrClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.reader.ctx, func() { cancel(ErrClosed) })()

	if err := s.entries(ctx, m.Entries); err != nil {
		if s.reader.closed() {
			err = ErrClosed // Closing also fails the downloads, and either may show first.
		}
		s.reader.note(ctx, err)
		return segment.Hit{}, false, err
	}
	return s.best, s.found, nil
}

func (s *search) score(timestamp int64) int64 { return min(timestamp, s.ceiling) }

// improves reports whether a record with this offset and timestamp beats the best so far.
func (s *search) improves(offset, timestamp int64) bool {
	if !s.found {
		return timestamp >= s.floor
	}
	score, best := s.score(timestamp), s.score(s.best.Timestamp)
	return score > best || score == best && offset < s.best.Offset
}

// explore follows those leads, given in offset order, that can improve the answer.
func (s *search) explore(leads []lead) error {
	slices.SortStableFunc(leads, func(a, b lead) int { return cmp.Compare(s.score(b.newest), s.score(a.newest)) })
	for _, l := range leads {
		if l.end <= s.minOffset || !s.improves(l.base, l.newest) {
			continue
		}
		if err := l.follow(); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) entries(ctx context.Context, entries manifest.Entries) error {
	leads := make([]lead, len(entries))
	for i, e := range entries {
		leads[i] = lead{e.Base, e.End, e.Newest, func() error { return s.entry(ctx, e) }}
	}
	return s.explore(leads)
}

func (s *search) entry(ctx context.Context, e manifest.Entry) error {
	n, err := s.reader.cache.index.await(ctx, s.reader.dir, e)
	if err != nil {
		return err
	}
	if e.IsPage() {
		return s.entries(ctx, n.entries)
	}
	leads := make([]lead, len(n.meta.Blocks))
	for i := range leads {
		at := n.place(i)
		leads[i] = lead{at.Base, at.limit, at.Newest, func() error { return s.block(ctx, at) }}
	}
	return s.explore(leads)
}

func (s *search) block(ctx context.Context, at place) error {
	pool := s.reader.cache.pool
	b, err := pool.await(ctx, at, toll{urgent: true})
	if err != nil {
		return err
	}
	defer pool.unpin(b)
	var leads []lead
	for position, header := range b.data.batches() {
		size := header.Size()
		leads = append(leads, lead{header.BaseOffset(), header.NextOffset(), header.MaxTimestamp(), func() error {
			return s.batch(b, b.data.join(position, size))
		}})
	}
	return s.explore(leads)
}

func (s *search) batch(b *block, batch record.Batch) error {
	offset, timestamp, err := s.scan(batch)
	if err != nil {
		return b.corrupt(err)
	}
	if offset >= 0 && s.improves(offset, timestamp) {
		s.best, s.found = segment.Hit{Offset: offset, Timestamp: timestamp, Epoch: batch.LeaderEpoch()}, true
	}
	return nil
}
