package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
)

const (
	// mendPatience is how long a repair waits for the log's other rewrites, before it lets
	// other logs have its turn.
	mendPatience = time.Minute
	// mendedBytes is about the size of the segments that take the place of a page.
	mendedBytes = 256 << 20
)

var (
	errNoCopy     = errors.New("this broker's disk has no copy")
	errCompacted  = fmt.Errorf("%w of it as it was compacted", errNoCopy)
	errUnfit      = errors.New("this broker's copy will not do")
	errNoManifest = errors.New("this broker never read it")
	errBusy       = errors.New("another rewrite of the partition is under way")
)

// mendObject replaces a lost object by one with the same records, under a new key. It returns
// errNoCopy only if the disk has nothing that is worth keeping for that.
func (l *Log) mendObject(f *remote.Finding) error {
	v, e := l.view(), f.Entry
	ofManifest := e.Name == ""
	switch {
	case v.hot == nil:
		return v.offline
	case ofManifest && (v.manifest == nil || l.objects+v.manifest.Name != f.Key):
		return errNoManifest
	case !ofManifest && f.From < f.To && f.To <= v.hot.Bounds().Start:
		return errNoCopy
	case !v.Leader:
		return errNotLeader
	}
	ctx, cancel := context.WithCancelCause(v.term)
	defer cancel(nil)
	impatience := time.AfterFunc(mendPatience, func() { cancel(errBusy) })
	r, err := l.beginRewrite(ctx)
	if impatience.Stop(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer r.end()

	var x manifest.Exchange // With no swap, it commits a copy of the manifest.
	if !ofManifest {
		made, err := r.remake(f)
		if err != nil {
			return err
		}
		x.Swaps = []manifest.Swap{{Old: manifest.Entries{e}, New: made}}
	}
	if err := r.exchange(x); err != nil {
		return err
	}
	l.mended(f.Key)
	return nil
}

// remake stores segments for the offsets of a finding's entry.
func (r *rewrite) remake(f *remote.Finding) (manifest.Entries, error) {
	v, e := r.log.view(), f.Entry
	if v.hot == nil || v.covered < e.End {
		return nil, errors.New("the disk has yet to be compared with the bucket")
	}
	if f.Key == r.log.objects+e.Log() {
		if made, err := r.replicate(v.hot, e); !lost(err) {
			return manifest.Entries{made}, err
		}
	}
	switch localStart := v.hot.Bounds().Start; {
	case e.Base < r.Manifest().Compaction.Gaps:
		// The disk has records that the object had not, and their tombstones may be gone.
		return nil, errCompacted
	case localStart >= e.End:
		return nil, errNoCopy
	case localStart > max(e.Base, v.Start):
		return nil, fmt.Errorf("%w: it has only the offsets from %d on. Put the object back, or give up those before with DeleteRecords", errUnfit, localStart)
	case v.stable < e.End:
		return nil, errors.New("the log lacks the marker of a transaction in it")
	default:
		return r.upload(&v, e, max(e.Base, localStart))
	}
}

// replicate stores the very bytes that a segment's index describes: from the disk as far
// back as that goes, and before that from the object itself.
func (r *rewrite) replicate(hot *local.Log, e manifest.Entry) (manifest.Entry, error) {
	l := r.log
	stored, err := remote.OpenStored(r.ctx, l.engine.cfg.Store, l.objects, e)
	if err != nil {
		return manifest.Entry{}, err
	}
	b := r.build(e.Base, e.Bytes)
	defer b.Close()
	splice := func(block []byte, offset int64) bool { return r.splice(hot, stored, block, offset) }
	if err := stored.Batches(r.ctx, remote.Reading{Pace: l.engine.coldReadLimit.Yield, Local: splice}, b.Add); err != nil {
		return manifest.Entry{}, err
	}
	made, err := b.Store(r.ctx, stored.Meta.Aborts, stored.Meta.Producers)
	made.End, made.Written, made.Merges = e.End, e.Written, e.Merges
	return made, err
}

// splice fills the block that begins at offset. The one in which the disk begins gets its
// head from the bucket, so damage to its tail is mended too. The caller checks the result.
func (r *rewrite) splice(hot *local.Log, s *remote.Stored, block []byte, offset int64) bool {
	i, from, limit := s.Meta.Find(offset), max(offset, hot.Bounds().Start), s.Meta.End
	if i+1 < len(s.Meta.Blocks) {
		limit = s.Meta.Blocks[i+1].Base
	}
	head := 0
	if from > offset {
		tail, err := bytesBetween(hot, from, limit)
		if head = len(block) - int(tail); err != nil || head <= 0 {
			return false
		}
		engine := r.log.engine
		if engine.coldReadLimit.Yield(r.ctx, int64(head)) != nil {
			return false
		}
		body, err := engine.cfg.Store.Get(r.ctx, r.log.objects+s.Entry.Log(), s.Meta.Blocks[i].Position, int64(head))
		if err != nil {
			return false
		}
		defer body.Close()
		if _, err := io.ReadFull(body, block[:head]); err != nil {
			return false
		}
	}
	return r.log.copyLocal(block[head:], from)
}

// bytesBetween returns the size of the batches on disk from a segment's base up to an offset.
func bytesBetween(hot *local.Log, base, end int64) (bytes int64, err error) {
	for _, s := range hot.Segments(base, math.MaxInt) {
		if s.Base >= end {
			break
		}
		position, err := s.Position(end)
		if err != nil {
			return 0, err
		}
		bytes += position
	}
	return bytes, nil
}

// upload stores the disk's batches from an offset to the end of e, whose index is no help.
// If that offset is above its base, what lies between has been deleted.
func (r *rewrite) upload(v *view, e manifest.Entry, from int64) (made manifest.Entries, err error) {
	for base := e.Base; base < e.End; {
		piece, err := r.uploadPiece(v, base, max(base, from), e.End)
		if err != nil {
			return nil, err
		}
		if piece.Newest < 0 {
			piece.Written = max(e.Written, e.Newest)
		}
		made, base = append(made, piece), piece.End
	}
	sum, whole := made.Sum(), from == e.Base && v.hot.Compaction().Gaps <= e.Base
	if whole && (sum.Bytes != e.Bytes || sum.Aborts != e.Aborts) {
		return nil, fmt.Errorf("%w: it has other records or transactions: %d bytes, where the manifest has %d", errUnfit, sum.Bytes, e.Bytes)
	}
	return made, nil
}

func (r *rewrite) uploadPiece(v *view, base, from, to int64) (manifest.Entry, error) {
	b := r.build(base, mendedBytes+math.MaxInt32)
	defer b.Close()
	for from < to && b.Bytes() < mendedBytes {
		s, onDisk := v.hot.Segment(from)
		if !onDisk || from >= s.End {
			return manifest.Entry{}, segment.ErrGone
		}
		err := s.Verify(from, v.hot.Epochs(), func(batch record.Batch) error {
			switch {
			case batch.BaseOffset() >= to: // The disk is compacted, and has a gap there.
				from = to
				return errEnough
			case b.Bytes() >= mendedBytes:
				return errEnough
			}
			from = batch.NextOffset()
			return cmp.Or(r.ctx.Err(), b.Add(batch))
		})
		if damaged, own := r.log.ownDamage(err); own {
			r.log.noteFlaw(v, damaged, err)
		}
		if err != nil && !errors.Is(err, errEnough) {
			return manifest.Entry{}, err
		}
	}
	producers, err := v.hot.ProducersAt(from, local.Snapshot{})
	if err != nil {
		return manifest.Entry{}, err
	}
	piece, err := b.Store(r.ctx, v.hot.Aborts(), producers.Snapshot())
	piece.End = from
	return piece, err
}

// reissue answers the loss of a manifest before its own leader has read it back, by
// committing a copy. It does so once: a store that loses that too needs a person.
func (p *porter) reissue(v *view, loss error) {
	if !remote.Lost(loss) || !v.Leader || p.writer == nil || p.fence.epoch != v.Epoch || p.fence.broken || p.reissued == v.Pointer.Sequence {
		return
	}
	p.fence.term = v.term
	err := p.writer.Settle(v.term)
	if err == nil && p.writer.Manifest().Name == v.Pointer.Manifest {
		err = p.writer.Reissue(v.term)
	}
	if err == nil {
		p.reissued = p.writer.Manifest().Sequence
		p.engine.scrubber.damage.Add(1)
		p.mended(p.objects + v.Pointer.Manifest)
	}
}
