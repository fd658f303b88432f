package tier

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/cache"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

// Fetched is the outcome of a read.
type Fetched struct {
	// Records are whole batches. The caller must release them.
	Records                      record.Span
	Start, Stable, HighWatermark int64
	// Aborted is set by ReadStable: the aborted transactions that overlap Records, by
	// first offset.
	Aborted []Transaction
	// More is set if the log holds records after these that the same kind of read
	// would return.
	More bool
	// Compaction is set by ReadUncommitted, as of after the read.
	Compaction Compaction
}

// Read returns committed batches from the one that holds offset, or the next that
// compaction has left a record in: as many as fit in maxBytes or, with atLeastOne,
// the first whatever its size.
//
// It never waits for the bucket. While records are on their way from there, or
// the store is failing, it returns none and sets More; watchers are woken when
// it is worth asking again.
func (l *Log) Read(offset int64, maxBytes int, atLeastOne bool) (Fetched, error) {
	return l.read(nil, offset, maxBytes, atLeastOne, toCommitted)
}

// ReadStable is Read up to the last stable offset, for read_committed consumers.
func (l *Log) ReadStable(offset int64, maxBytes int, atLeastOne bool) (Fetched, error) {
	return l.read(nil, offset, maxBytes, atLeastOne, toStable)
}

// Consumer says how one client reads.
type Consumer struct {
	// Stable is set for read_committed.
	Stable bool
	// Allowance, unless nil, limits what is downloaded for it.
	Allowance *Allowance
}

// ReadAs is Read or ReadStable for c. While its allowance is spent, records that
// would have to be downloaded are on their way for longer; no others are affected.
func (l *Log) ReadAs(c Consumer, offset int64, maxBytes int, atLeastOne bool) (Fetched, error) {
	r := toCommitted
	if c.Stable {
		r = toStable
	}
	return l.read(c.Allowance.inner(), offset, maxBytes, atLeastOne, r)
}

// ReadUncommitted is Read up to the log's end, for followers. It leaves out no batch.
func (l *Log) ReadUncommitted(offset int64, maxBytes int, atLeastOne bool) (Fetched, error) {
	return l.read(nil, offset, maxBytes, atLeastOne, toEnd)
}

// reach is how far a read goes.
type reach int

const (
	toStable reach = iota
	toCommitted
	toEnd
)

func (l *Log) read(own *cache.Allowance, offset int64, maxBytes int, atLeastOne bool, r reach) (f Fetched, err error) {
	var v view
	defer func() {
		if r == toEnd && err == nil {
			f.Compaction = v.compaction()
		}
	}()
	for {
		if v = l.view(); v.hot == nil {
			return Fetched{}, unavailable(v.offline)
		}
		if offset < v.Start || offset > v.end {
			return Fetched{}, fmt.Errorf("offset %d is outside [%d, %d]: %w", offset, v.Start, v.end, kerr.OffsetOutOfRange)
		}
		limit := [...]int64{toStable: v.stable, toCommitted: v.committed, toEnd: v.end}[r]
		f = Fetched{Start: v.Start, Stable: v.stable, HighWatermark: v.committed, More: offset < limit}
		if !f.More || maxBytes < record.HeaderSize && !atLeastOne {
			return f, nil
		}

		s, onDisk := v.hot.Segment(offset)
		if !onDisk {
			found := l.readCold(offset, func(m *manifest.Manifest) (cache.Found, error) {
				return l.gather(m, own, offset, limit, maxBytes, atLeastOne, r)
			})
			if found.Spent > offset {
				offset = found.Spent
				continue
			}
			if f.Records = found.Span; r == toStable {
				f.Aborted = byFirst(found.Aborts)
			}
			return f, nil
		}
		from, to := offset, limit
		if r != toEnd {
			from, to = s.Solid(offset, maxBytes)
		}
		// If only empty batches are left, the last takes the consumer past them.
		if from = min(from, limit-1); from >= s.End {
			offset = from
			continue
		}
		span, next, err := s.Read(from, min(to, limit), maxBytes, atLeastOne)
		if err != nil && !l.movedOn(&v, &s.Segment, from, err) {
			return Fetched{}, unavailable(err)
		}
		if r != toEnd && span.Len() > 0 && (v.flaw != nil || l.straggler.stalled(from, next, time.Now())) {
			if span, next, err = l.vouch(&v, &s.Segment, span, from, next); err != nil && !errors.Is(err, segment.ErrGone) {
				return Fetched{}, unavailable(err)
			}
		}
		if err == nil {
			if f.Records, f.More = span, next < limit; r == toStable && span.Len() > 0 {
				f.Aborted = byFirst(s.Aborts.Overlapping(from, next))
			}
			return f, nil
		}
	}
}

// vouch takes over a span of [from, next), and returns as much of it as is sound.
func (l *Log) vouch(v *view, s *segment.Segment, span record.Span, from, next int64) (record.Span, int64, error) {
	sound, _, err := l.check(v, from, next, math.MaxInt)
	if err == nil {
		return span, next, nil
	}
	span.Release()
	if sound == from || errors.Is(err, segment.ErrGone) {
		return record.Span{}, from, err
	}
	return s.Read(from, sound, span.Len(), false)
}

func byFirst(aborts segment.Aborts) (sorted []Transaction) {
	for _, a := range aborts {
		sorted = append(sorted, Transaction{a.ProducerID, a.First})
	}
	slices.SortFunc(sorted, func(a, b Transaction) int { return cmp.Compare(a.First, b.First) })
	return sorted
}

// readCold takes the manifest only now that offset is known to be evicted: one
// from before the eviction might not reach it.
func (l *Log) readCold(offset int64, read func(*manifest.Manifest) (cache.Found, error)) cache.Found {
	m := l.view().manifest
	if m == nil || len(m.Entries) == 0 || offset < m.Entries[0].Base {
		// It is being loaded, or the log start has just passed offset.
		return cache.Found{}
	}
	found, err := read(m)
	if !errors.Is(err, cache.ErrPending) {
		l.noteCold(offset, err)
	}
	return found
}

// gather reads from the bucket. If it sets Spent, that is below limit.
func (l *Log) gather(m *manifest.Manifest, own *cache.Allowance, offset, limit int64, maxBytes int, atLeastOne bool, r reach) (cache.Found, error) {
	switch {
	case r != toEnd:
	case offset < m.Compaction.Gaps:
		return cache.Found{}, nil // The follower begins again at the tiered end.
	default:
		return l.cold.Read(m, own, offset, maxBytes, atLeastOne)
	}
	found, err := l.cold.ReadSolid(m, own, offset, maxBytes, atLeastOne)
	if found.Spent >= limit {
		// If only empty batches are left, the last takes the consumer past them.
		return l.cold.Read(m, own, limit-1, record.HeaderSize, atLeastOne)
	}
	return found, err
}

// noteCold records how a read of the bucket ended. That other offsets can be read
// does not show that a damaged object has been put right.
func (l *Log) noteCold(offset int64, err error) {
	l.mu.Lock()
	last := l.troubles[reading]
	elsewhere := err == nil && last.err != nil && offset != l.failedAt && time.Since(last.at) < readFaultAge
	if err != nil {
		l.failedAt = offset
	}
	l.mu.Unlock()
	if !elsewhere {
		l.note(reading, err)
	}
}
