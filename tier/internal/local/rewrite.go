package local

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sys/unix"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// needed reports whether a batch stays even without records. A replica that copies
// the log learns from these where each epoch began, and each producer's sequence.
func (p *pass) needed(batch record.Batch) bool {
	return p.history.At(batch.BaseOffset()-1) != batch.LeaderEpoch() || p.writers.Last(batch)
}

// sift visits what is left of each of a segment's batches, which is spare if it
// is spent and nothing needs it.
func (p *pass) sift(s *segment.Segment, visit func(batch record.Batch, changed, spare bool) error) error {
	return p.read(s, s.Base, func(batch record.Batch) error {
		rest, spent, err := p.sieve.Sift(batch, time.Now())
		if err != nil {
			return fmt.Errorf("%s: %w", s.Path(), err)
		}
		if rest != nil {
			batch = rest
		}
		return visit(batch, rest != nil, spent && !p.needed(batch))
	})
}

var errChanges = errors.New("the segment changes")

// rewrite replaces first, and those after it that fit in one segment with it, unless
// that would gain nothing. It returns where they end.
func (p *pass) rewrite(first *segment.Segment) (int64, error) {
	living := maps.Clone(p.sieve.Living) // Each reading of first starts from here.
	if first.Bytes > p.rules.SegmentBytes/2 || p.successor(first) == nil {
		err := p.sift(first, func(batch record.Batch, changed, spare bool) error {
			if changed || spare && batch.NextOffset() < first.End {
				return errChanges
			}
			return nil
		})
		if !errors.Is(err, errChanges) {
			return first.End, err
		}
		p.sieve.Living = maps.Clone(living)
	}
	end, err := p.replace(first)
	if end > 0 || !errors.Is(err, unix.ENOSPC) || errors.Is(err, vfs.ErrSync) {
		return end, err
	}
	if !p.frugal {
		p.frugal, p.sieve.Living = true, living
		return p.rewrite(first)
	}
	// Later segments may shrink to less, and make room for the next try.
	p.cramped = fmt.Errorf("no room to compact %s: %w", first.Path(), err)
	p.sieve.Partial = true
	return first.End, nil
}

// successor returns the segment after s, if the pass can merge it into s.
func (p *pass) successor(s *segment.Segment) *segment.Segment {
	if p.frugal || s.End >= p.sieve.Learned {
		return nil
	}
	next, err := p.closedSegment(s.End)
	if err != nil || !s.Takes(next, p.rules.SegmentBytes, p.rules.IndexBytes) ||
		s.First >= 0 && next.Newest-s.First > p.MergeSpan.Milliseconds() {
		return nil
	}
	return next
}

// replace returns where the new segment ends, or zero if the log is as it was.
func (p *pass) replace(first *segment.Segment) (end int64, err error) {
	d, err := segment.NewDraft(p.pool, p.dir, first, p.rules.IndexInterval, func(bytes int) error {
		return errors.Join(p.Pace(p.ctx, bytes), p.Reserve(int64(bytes)))
	})
	var replaced int64
	if err == nil {
		replaced, err = p.fill(d, first)
	}
	if err == nil {
		// No truncation may take a record that one of these has given way to.
		err = p.Admit(max(d.End, p.sieve.Learned), p.sieve.Purged)
	}
	var taken bool
	if err == nil {
		taken, err = p.install(d)
	}
	if !taken {
		return 0, errors.Join(cmp.Or(err, segment.ErrGone), d.Discard())
	}
	p.freed += replaced - d.Bytes
	return d.End, err
}

// fill finishes a draft of first and its successors, and returns their size.
func (p *pass) fill(d *segment.Draft, first *segment.Segment) (replaced int64, err error) {
	var last record.Batch // set while the latest batch is one that was left out
	for s := first; s != nil && err == nil; {
		replaced += s.Bytes
		err = p.sift(s, func(batch record.Batch, _, spare bool) error {
			if last = last[:0]; spare {
				last = append(last, batch...)
				return nil
			}
			return d.Add(batch)
		})
		if err == nil {
			err = d.Drain()
		}
		grown := *d.Segment
		if grown.End = s.End; grown.Bytes == 0 {
			grown.First = first.First
		}
		s = p.successor(&grown)
	}
	if err == nil {
		err = d.Add(last) // A segment's last batch says where it ends.
	}
	if err == nil {
		err = d.Finish()
	}
	return replaced, err
}
