package local

import (
	"context"
	"errors"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/compact"
	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
)

// Job is one compaction of a log.
type Job struct {
	// End is where a segment ends that is synced, and lies below the last stable offset.
	End int64
	// A tombstone or a marker goes once it lies below Agreed, and has had nothing to do
	// for TombstoneAge.
	Agreed       int64
	TombstoneAge time.Duration
	// MergeSpan bounds the spread of timestamps in a segment that is made of several.
	MergeSpan time.Duration
	// KeyBytes bounds the memory for keys.
	KeyBytes int64
	// Pace is told of the bytes read and written, and may wait.
	Pace func(ctx context.Context, bytes int) error
	// Reserve is asked before each write. It refuses with ENOSPC.
	Reserve func(bytes int64) error
}

// Compact leaves only the latest record of each key below the job's end, in as many
// passes as the keys need. It returns by how much the log has shrunk, even with an
// error. Appends and reads go on meanwhile, and closing the log interrupts it.
func (l *Log) Compact(ctx context.Context, job Job) (freed int64, err error) {
	l.compacting.Lock()
	defer l.compacting.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.compactable, cancel)()

	// The last process may have died with its last swap not yet durable.
	err = l.withDisk(func() error { return errors.Join(l.compactable.Err(), l.finishSwap(), l.pool.FS.SyncDir(l.dir)) })
	for more := true; more && err == nil; more = l.Compaction().Clean < job.End {
		p := pass{Log: l, Job: job, ctx: ctx}
		err = p.run()
		freed += p.freed
	}
	return freed, err
}

// stopCompacting interrupts Compact and waits for it. It runs no more.
func (l *Log) stopCompacting() {
	l.endCompaction()
	l.compacting.Lock()
	defer l.compacting.Unlock()
}

// pass learns as many keys as fit, and then rewrites the log up to the last of them.
type pass struct {
	*Log
	Job
	ctx   context.Context
	sieve compact.Sieve

	// These are as of the end of what it rewrites.
	writers producer.State
	history epoch.History
	rules   Limits

	// frugal is set once the disk has been too full, and stops merging. Cramped is
	// why a segment was then left as it was, if one was.
	frugal  bool
	cramped error
	freed   int64
}

func (p *pass) run() error {
	clean := p.Compaction().Clean
	p.sieve = compact.Sieve{
		Keys: compact.NewKeys(p.KeyBytes, compact.NewSalt()), Learned: clean, Agreed: min(p.Agreed, clean), TombstoneAge: p.TombstoneAge,
		Aborts: p.Aborts(), Living: compact.Living{},
	}
	if err := p.learn(); err != nil && !errors.Is(err, compact.ErrFull) {
		return err
	}
	if err := p.survey(); err != nil {
		return err
	}
	if err := p.each(0, p.sieve.Learned, p.rewrite); err != nil {
		return err
	}
	// Whatever has read the log since an interruption may have met the old segments.
	if err := errors.Join(p.cramped, p.ctx.Err()); err != nil {
		return err
	}
	return p.amend(func(c *Compaction) { c.Clean, c.Tombstone = p.sieve.Learned, p.sieve.Next })
}

// each calls do with the segments that begin in or hold [from, to), as they are at
// that moment. Do returns where to go on. What retention takes meanwhile is passed over.
func (p *pass) each(from, to int64, do func(*segment.Segment) (next int64, err error)) error {
	for {
		if from = max(from, p.Bounds().Start); from >= to {
			return nil
		}
		s, err := p.closedSegment(from)
		var next int64
		if err == nil {
			next, err = do(s)
		}
		if err != nil && (!errors.Is(err, segment.ErrGone) || p.Bounds().Start <= from) {
			return err
		}
		if err == nil {
			from = next
		}
	}
}

// closedSegment returns a copy of the segment that holds offset, if that is synced.
func (l *Log) closedSegment(offset int64) (*segment.Segment, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := *l.segments[l.find(offset)]
	if offset < s.Base || offset >= s.End || s.End > l.synced {
		return nil, segment.ErrGone
	}
	return &s, nil
}

// read visits a segment's batches from offset on, at the job's pace.
func (p *pass) read(s *segment.Segment, offset int64, visit func(record.Batch) error) error {
	return s.ScanUntil(offset, func(batch record.Batch) error {
		if err := p.Pace(p.ctx, len(batch)); err != nil {
			return err
		}
		if err := p.ctx.Err(); err != nil {
			return err
		}
		return visit(batch)
	})
}

func (p *pass) learn() error {
	err := p.each(p.sieve.Learned, p.End, func(s *segment.Segment) (int64, error) {
		return s.End, p.read(s, p.sieve.Learned, p.sieve.Learn)
	})
	if err == nil {
		p.sieve.Learned = max(p.sieve.Learned, p.End)
	}
	return err
}

// survey takes the producers from a point that no truncation reaches: a later batch
// of theirs might yet be cut off, and leave an earlier one as their last.
func (p *pass) survey() error {
	p.mu.Lock()
	p.history, p.rules = p.epochs, p.limits
	p.mu.Unlock()
	end := max(p.End, p.sieve.Learned)
	return p.each(end-1, end, func(last *segment.Segment) (int64, error) {
		snapshot, err := p.Producers(last.End)
		if err == nil {
			p.writers, err = producer.Restore(snapshot)
		}
		return end, err
	})
}
