package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/segment"
)

// ErrDamaged marks the error of a log that lacks records which the bucket cannot
// give back. Only [Log.Restart], or an operator, brings it online.
var ErrDamaged = errors.New("the replica is damaged")

// Tail is the end of a log: what a follower tells its leader.
type Tail struct {
	End int64 // exclusive
	// Epoch wrote End-1. It is -1 if that is not known, or lies below the log start.
	Epoch int32
	// Settled is set if End has met the flush settings.
	Settled bool
	// LocalStart is the first offset on disk while Tiering is Discard, which stops
	// eviction. Otherwise it is -1.
	LocalStart int64
	// Compacted is exclusive: below it the log has, durably, no record that a tombstone there deletes.
	Compacted int64
}

// Tail returns the log's end. It fails while the log is offline, and watchers are
// woken when that is over.
func (l *Log) Tail() (Tail, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tail()
}

func (l *Log) tail() (Tail, error) {
	if l.hot == nil {
		return Tail{}, l.whyOffline()
	}
	v := l.viewLocked()
	t := Tail{End: l.end, Epoch: epoch.None, Settled: l.settled() == l.end, LocalStart: -1, Compacted: v.compacted()}
	if l.end > l.state.Start {
		t.Epoch = l.hot.Epochs().Last()
	}
	if l.cfg.Tiering == Discard {
		t.LocalStart = max(l.state.Start, l.hot.Bounds().Start)
	}
	return t, nil
}

func (l *Log) whyOffline() error {
	if l.repair.hopeless && !l.repair.wipe && l.ctx.Err() == nil {
		return fmt.Errorf("%w: %w", ErrDamaged, unavailable(l.offline))
	}
	return unavailable(l.offline)
}

// follows returns nil if the log is a follower in leaderEpoch.
func (l *Log) follows(leaderEpoch int32) error {
	switch {
	case l.ctx.Err() != nil:
		return errLogClosed
	case l.state.Leader || l.state.Epoch != leaderEpoch:
		return kerr.FencedLeaderEpoch
	}
	return nil
}

// Replicate appends what the leader of an epoch sent from the log's end on, and
// takes in its high watermark. It stops at a partial batch and at one of a later
// epoch, and keeps no reference. After an error the log may hold the first of the
// batches: ask Tail. It takes a gap only where [Log.Heed] has announced one.
//
// The log start may lie inside a batch. An empty log takes that batch too, but is
// offline for a moment, as after Truncate, and Replicate says so.
func (l *Log) Replicate(leaderEpoch int32, batches []byte, highWatermark int64) (Tail, error) {
	gaps := l.gaps()
	batches, flaw := sound(batches, leaderEpoch, gaps)

	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.follows(leaderEpoch)
	switch {
	case err != nil:
	case l.hot == nil:
		err = l.whyOffline()
	case gaps > 0 && gaps > l.hot.Compaction().Gaps:
		err = unavailable(errReopening) // It has begun again meanwhile.
	case len(batches) > 0:
		err = l.extend(batches, gaps)
	}
	if err = cmp.Or(err, flaw); err != nil {
		return Tail{}, err
	}
	l.replicas.End = highWatermark
	l.advance()
	return l.tail()
}

// gaps returns the offset below which the log takes batches that leave a gap.
func (l *Log) gaps() int64 {
	if hot := l.view().hot; hot != nil {
		return hot.Compaction().Gaps
	}
	return 0
}

// sound returns the first batches that are whole, intact, in order and of no
// later epoch than limit, and what is wrong with the next if it is damaged.
func sound(batches []byte, limit int32, gaps int64) ([]byte, error) {
	var last record.Batch
	size := 0
	for rest := batches; len(rest) >= record.HeaderSize; rest = batches[size:] {
		header, err := record.ParseHeader(rest)
		if err != nil {
			return batches[:size], err
		}
		if header.Size() > len(rest) || header.LeaderEpoch() > limit {
			break
		}
		if err := record.Batch(rest[:header.Size()]).Verify(); err != nil {
			return batches[:size], fmt.Errorf("offset %d: %w", header.BaseOffset(), err)
		}
		if last != nil && (!segment.Continues(header, last.NextOffset(), gaps) || header.LeaderEpoch() < last.LeaderEpoch()) {
			return batches[:size], misplaced(header, last.NextOffset(), last.LeaderEpoch())
		}
		last, size = header, size+header.Size()
	}
	return batches[:size], nil
}

func misplaced(batch record.Batch, end int64, lastEpoch int32) error {
	return fmt.Errorf("a batch of epoch %d at offset %d cannot follow epoch %d at offset %d: %w",
		batch.LeaderEpoch(), batch.BaseOffset(), lastEpoch, end, kerr.CorruptMessage)
}

// extend writes sound batches.
func (l *Log) extend(batches []byte, gaps int64) error {
	first, before, lastEpoch := record.Batch(batches), l.end, l.hot.Epochs().Last()
	if base := first.BaseOffset(); !segment.Continues(first, before, gaps) || first.LeaderEpoch() < lastEpoch {
		if before < base && before < l.state.Pointer.End {
			// The bucket has a gap from a compaction on disk that this leader never saw, so
			// nothing says which tombstones went too.
			l.repair.strict = true
			l.takeOffline()
			return l.whyOffline()
		}
		if before > l.state.Start || base < 0 || base > before || first.NextOffset() <= before {
			return misplaced(first, before, lastEpoch)
		}
		// All that the log held is deleted, and was never compared with the leader's.
		l.repair.seed, l.repair.sown = slices.Clone(batches), l.hot.Compaction()
		l.takeOffline()
		return l.whyOffline()
	}
	if err := l.reserve(int64(len(batches))); err != nil {
		// An open transaction keeps segments on disk until its marker has been copied.
		if _, open := l.hot.Oldest(); !open || l.reserveHalf(int64(len(batches))) != nil {
			if l.cornered() {
				l.coldTask.kick()
			}
			return unavailable(err)
		}
	}
	rolled, err := l.hot.Replicate(batches, time.Now())
	if rolled {
		l.diskTask.kick()
	}
	l.end = l.hot.Bounds().End
	l.grew()
	if tiered := l.state.Pointer.End; before < tiered && tiered <= l.end {
		l.review()
		l.coldTask.kick() // It may now evict.
	}
	if err != nil {
		return unavailable(err)
	}
	l.engine.replicatedBytes.Add(int64(len(batches)))
	return nil
}

// Settle waits until the log's end has met the flush settings, and for a
// truncation that is under way.
func (l *Log) Settle(ctx context.Context) error {
	end := int64(Alone)
	return l.await(ctx, func() (bool, error) {
		switch {
		case l.hot != nil:
			end = min(end, l.end)
			return end <= l.settled(), nil
		case errors.Is(l.offline, errReopening):
			return false, nil
		}
		return false, l.whyOffline()
	})
}

// Truncate drops what the leader of an epoch does not have, given the last of its
// epochs that is not above this log's, and where that ends. With a lastEpoch of
// -1 it cuts at end. If that is below what the disk holds, the log begins again
// as after Restart. So it does below where it is compacted: records before the cut
// may have given way to some after it.
//
// It returns at once, and the log is offline until the cut is durable. Spans that
// were read from the disk before then fail.
func (l *Log) Truncate(leaderEpoch, lastEpoch int32, end int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch err := l.follows(leaderEpoch); {
	case err != nil:
		return err
	case l.hot == nil:
		return l.whyOffline()
	case end < 0:
		return fmt.Errorf("cannot truncate to offset %d: %w", end, kerr.OffsetOutOfRange)
	}
	if lastEpoch != epoch.None {
		_, own := l.hot.Epochs().End(lastEpoch, l.end)
		end = min(end, own)
	}
	if end >= l.end {
		return nil
	}
	l.logger.Info("truncating to where the leader's log agrees", "from", l.end, "to", end, "epoch", leaderEpoch)
	l.engine.truncations.Add(1)
	if l.committed = min(l.committed, end); end < max(l.state.Start, l.hot.Bounds().Start, l.hot.Compaction().Settled()) {
		l.repair.wipe = true
	} else {
		l.repair.cutAt = new(end)
	}
	l.takeOffline()
	return nil
}

// Restart has a follower drop its log and begin again at the tiered end, or at the
// log start if that is later. It returns at once. The replica must not be one that
// can be elected: it forgets records that it has acknowledged. Its files are set
// aside until it has copied as much again.
func (l *Log) Restart(leaderEpoch int32) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.follows(leaderEpoch); err != nil {
		return err
	}
	l.repair.wipe, l.repair.keep = true, true
	l.troubles[loading].retryAt = time.Time{}
	l.review()
	l.coldTask.kick()
	return nil
}
