package tier

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/compact"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
)

const (
	// A segment is small below a quarter of the topic's size for one, and below maxSmall.
	// To rewrite it costs little more than a key list would, so it gets none.
	maxSmall = 4 << 20
	// maxGrowth allows for batches that compress worse here than their producer had them.
	maxGrowth = 4
)

var errWorthIt = errors.New("the segment is worth rewriting")

// sifting is the second half of a pass in the bucket. It goes oldest first, rewrites
// the segments that are worth it, and notes in the key lists of the others what they waste.
type sifting struct {
	*coldCleaning
	sieve *compact.Sieve
	// The segments below done have been dealt with, and those below to will be.
	done, to int64
	// living is the offset as of which the sieve knows its living transactions.
	living int64
	draft  *draft // nil, or begins at done
}

// draft is a segment in the making, for a run of old ones. It becomes several if one would
// have too many records for a key list.
type draft struct {
	*remote.Builder
	maxBytes int64
	old      manifest.Entries
	last     *segment.Meta // that of the last of them
	// made are stored, and come before the Builder's.
	made manifest.Entries
	keys *compact.Appraisal
	// spare is the latest batch, if that was left out.
	spare record.Batch
	// oldest is the timestamp of the first batch that has one.
	oldest int64
	// gains is set once it is known to be better than the old ones.
	gains bool
}

// sweep goes on from done. After an error it can be called again.
func (s *sifting) sweep() error {
	defer s.discard()
	if err := s.each(s.done, s.to, s.take); err != nil {
		return err
	}
	return s.finish()
}

func (s *sifting) small(bytes int64) bool { return bytes < min(s.segmentBytes/4, maxSmall) }

// worth reports whether a segment is to be rewritten. Waste that no list can remember is
// dropped at once, as later passes would not know it for waste.
func (s *sifting) worth(e manifest.Entry, a *compact.Appraisal) bool {
	return a.Urgent || a.Waste > 0 && (a.List == nil || float64(a.Waste) > s.Waste*float64(e.Bytes))
}

func (s *sifting) take(e manifest.Entry) error {
	a, err := s.appraise(e)
	if err != nil {
		return err
	}
	// An abort must be gone from every .meta object before its marker's grace begins: a
	// consumer would take that producer's later records for aborted.
	worth := e.Aborts || s.worth(e, a)
	rewrites := worth || s.small(e.Bytes)
	if !rewrites || !s.takes(e) {
		if err := s.finish(); err != nil {
			return err
		}
	}
	if !rewrites {
		return s.passOver(e, a)
	}
	if s.draft == nil {
		if err := s.begin(e); err != nil {
			return err
		}
	}
	s.draft.gains = s.draft.gains || worth || len(s.draft.old) > 0
	s.sieve.Stale = a.Stale
	return s.sift(e)
}

// appraise goes by a segment's key list if it has one. It otherwise reads no more of the
// segment than it takes to decide.
func (s *sifting) appraise(e manifest.Entry) (*compact.Appraisal, error) {
	if e.Keys != "" {
		list, err := s.loadList(e)
		if err == nil {
			return s.sieve.Review(list), nil
		}
		if !remote.Lost(err) {
			return nil, err
		}
		s.log.logger.Warn("a key list is lost; compaction reads its segment instead, and writes another", "error", err)
	}
	a := s.sieve.Appraise()
	if e.Aborts || s.small(e.Bytes) {
		return a, nil
	}
	_, err := s.scan(e, func(_ *remote.Stored, batch record.Batch) error {
		if err := a.Add(batch); err != nil || !s.worth(e, a) {
			return err
		}
		return errWorthIt
	})
	if errors.Is(err, errWorthIt) {
		return a, nil
	}
	return a, err
}

func (s *sifting) loadList(e manifest.Entry) (*compact.List, error) {
	data, err := s.loadKeys(e)
	if err == nil {
		err = s.spend(&s.log.engine.coldCompaction.read, len(data))
	}
	if err != nil {
		return nil, err
	}
	return compact.DecodeList(s.log.objects+e.Keys, e.Name, s.salt, data)
}

// withList returns e with a new key list.
func (s *sifting) withList(e manifest.Entry, list *compact.List) (_ manifest.Entry, err error) {
	data := list.Encode(e.Name, s.salt)
	if err = s.spend(&s.log.engine.coldCompaction.written, len(data)); err == nil {
		e.Keys, err = s.storeKeys(e.Base, data)
	}
	return e, err
}

func (s *sifting) passOver(e manifest.Entry, a *compact.Appraisal) error {
	if a.List != nil && a.Amended {
		listed, err := s.withList(e, a.List)
		if err == nil {
			err = s.commit(s.state(), manifest.Swap{Old: manifest.Entries{e}, New: manifest.Entries{listed}})
		}
		if err != nil {
			return err
		}
	}
	s.done = e.End
	return nil
}

// takes reports whether all of next could join the draft.
func (s *sifting) takes(next manifest.Entry) bool {
	d := s.draft
	return d != nil && next.Base == d.last.End && d.Bytes()+next.Bytes <= s.segmentBytes &&
		d.keys.List != nil && d.keys.List.Bytes() < compact.MaxListBytes/2 &&
		max(next.Newest, next.Written)-d.oldest <= s.MergeSpan.Milliseconds()
}

func (s *sifting) begin(first manifest.Entry) error {
	if s.living != first.Base {
		if err := s.recallLiving(first.Base); err != nil {
			return err
		}
	}
	maxBytes := maxGrowth * max(s.segmentBytes, first.Bytes)
	s.draft = &draft{Builder: s.build(first.Base, maxBytes), maxBytes: maxBytes, keys: s.sieve.Appraise(), oldest: math.MaxInt64}
	return nil
}

// recallLiving takes every transaction that is open at offset for one with a record
// left, since the segment before has not been sifted.
func (s *sifting) recallLiving(offset int64) error {
	clear(s.sieve.Living)
	return s.each(offset-1, offset, func(before manifest.Entry) error {
		stored, err := s.open(before)
		if err != nil {
			return err
		}
		producers, err := producer.Restore(stored.Meta.Producers)
		for _, p := range producers.Describe() {
			if p.First >= 0 {
				s.sieve.Living[p.ID] = true
			}
		}
		return err
	})
}

// sift adds what is left of a segment to the draft. No replica copies it, so no empty
// batch need stay to tell of an epoch or a producer: the manifest and .meta have those.
func (s *sifting) sift(e manifest.Entry) error {
	d := s.draft
	s.living = -1
	stored, err := s.scan(e, func(stored *remote.Stored, batch record.Batch) error {
		s.sieve.Aborts = stored.Meta.Aborts
		rest, spent, err := s.sieve.Sift(batch, time.Now())
		if err != nil {
			return err
		}
		if rest != nil {
			batch = rest
		}
		d.gains = d.gains || rest != nil || len(d.spare) > 0
		if d.spare = d.spare[:0]; spent {
			d.spare = append(d.spare, batch...)
			return nil
		}
		if newest := batch.Newest(); newest >= 0 {
			d.oldest = min(d.oldest, newest)
		}
		if err := s.cut(e); err != nil {
			return err
		}
		if err := d.keys.Add(batch); err != nil {
			return err
		}
		return d.Add(batch)
	})
	if err != nil {
		return err
	}
	if e.Written > 0 && d.Bytes() > 0 {
		d.oldest = min(d.oldest, e.Written)
	}
	d.old, d.last, s.living = append(d.old, e), stored.Meta, e.End
	return nil
}

// cut stores the draft so far if its key list is nearly full. The producers matter only
// at the tiered end, and to recallLiving, which would find none here.
func (s *sifting) cut(sifted manifest.Entry) error {
	d := s.draft
	list := d.keys.Cut()
	if list == nil {
		return nil
	}
	if err := s.store(append(slices.Clip(d.old), sifted).Sum(), list, nil, new(producer.State).Snapshot()); err != nil {
		return err
	}
	d.Close()
	d.Builder, d.gains = s.build(d.made.Sum().End, d.maxBytes), true
	return nil
}

// finish puts the draft, if there is one, in the place of its segments.
func (s *sifting) finish() error {
	d := s.draft
	if d == nil {
		return nil
	}
	defer s.discard()
	old := d.old.Sum()
	if d.gains {
		if err := s.storeLast(old); err != nil {
			return err
		}
		state := s.state()
		state.Gaps = max(state.Gaps, old.End)
		if err := s.commit(state, manifest.Swap{Old: d.old, New: d.made}); err != nil {
			return err
		}
		s.freed += old.Bytes - d.made.Sum().Bytes
	}
	s.done = old.End
	return nil
}

func (s *sifting) storeLast(old manifest.Entry) error {
	d := s.draft
	if len(d.spare) > 0 { // A segment's last batch says where it ends.
		if err := d.Add(d.spare); err != nil {
			return err
		}
	}
	// The aborted records are gone. Only at the tiered end does an outcome still matter:
	// a leader that lacks the marker learns it there.
	var aborts segment.Aborts
	if old.End == s.Manifest().End {
		aborts = d.last.Aborts.From(old.End)
	}
	return s.store(old, d.keys.List, aborts, d.last.Producers)
}

// store adds the Builder's segment to those that the draft has made of old.
func (s *sifting) store(old manifest.Entry, list *compact.List, aborts segment.Aborts, producers []byte) error {
	d := s.draft
	if err := s.spend(&s.log.engine.coldCompaction.written, int(d.Bytes())); err != nil {
		return err
	}
	made, err := d.Store(s.ctx, aborts, producers)
	if made.Written = old.Written; made.Newest < 0 {
		made.Written = max(old.Written, old.Newest)
	}
	if err == nil && list != nil && !s.small(made.Bytes) {
		made, err = s.withList(made, list)
	}
	if err == nil {
		d.made = append(d.made, made)
	}
	return err
}

func (s *sifting) discard() {
	if s.draft != nil {
		s.draft.Close()
		s.draft = nil
	}
}
