package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// checkTTL is how long one check speaks for the bucket, except to a deletion.
const checkTTL = time.Second

// The reasons for which a bucket that answers is still not written to.
var (
	ErrWrongBucket = errors.New("wrong bucket")
	ErrSuperseded  = errors.New("this cluster has been superseded")
	ErrRolledBack  = errors.New("etcd was restored from a backup")
)

// verdict is the outcome of the latest check.
type verdict struct {
	began, ended time.Time
	err          error
	// verified is set if the bucket was seen to hold every committed manifest,
	// and nothing has cast doubt on that since.
	verified bool
}

// Err returns why the latest check failed, or nil.
func (b *Bucket) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.verdict.err
}

// Check returns nil if the bucket is this cluster's to write to.
func (b *Bucket) Check(ctx context.Context) error { return b.check(ctx, time.Now().Add(-checkTTL)) }

// doubt makes the next check a full one.
func (b *Bucket) doubt() {
	b.stash.empty()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.verdict.verified = false
}

// check accepts the verdict of a check that began after since.
func (b *Bucket) check(ctx context.Context, since time.Time) error {
	if v, ok := b.recent(since); ok {
		return v.err
	}
	return within(ctx, b.checking, func() error {
		last, ok := b.recent(since)
		if ok {
			return last.err
		}
		began := time.Now()
		verified, err := b.examine(ctx, last.verified)
		if err != nil {
			b.stash.empty() // The next check may find another bucket in this one's place.
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		switch {
		case err != nil && (last.err == nil || refusal(err) != refusal(last.err)):
			b.cfg.Logger.Error("cannot use the bucket; serving from disk and trying again", "error", err)
		case err == nil && last.err != nil:
			b.cfg.Logger.Info("the bucket is usable again")
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.verdict = verdict{began: began, ended: time.Now(), err: err, verified: verified}
		return err
	})
}

func refusal(err error) bool {
	return errors.Is(err, ErrWrongBucket) || errors.Is(err, ErrSuperseded) || errors.Is(err, segment.ErrLaterFormat)
}

func (b *Bucket) recent(since time.Time) (verdict, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	v := b.verdict
	if v.err != nil {
		return v, time.Since(v.ended) < checkTTL
	}
	return v, v.verified && v.began.After(since)
}

// examine costs one listing while the bucket stays as it was verified. An outage
// does not undo that.
func (b *Bucket) examine(ctx context.Context, wasVerified bool) (verified bool, err error) {
	if wasVerified {
		switch owned, err := b.owned(ctx); {
		case err != nil:
			return true, cmp.Or(b.cfg.Store.Probe(ctx), err) // A probe says more plainly what is wrong.
		case owned:
			return true, nil
		}
	}
	if err := b.cfg.Store.Probe(ctx); err != nil {
		return false, err
	}
	owned, err := b.owned(ctx)
	if err == nil && owned {
		err = b.checkVersion(ctx, b.markerKey(""), generationVersion)
	}
	if err == nil {
		err = b.findManifests(ctx)
	}
	if err == nil && !owned {
		b.warnOfNeighbours(ctx)
		err = b.mark(ctx, "")
	}
	return err == nil, err
}

// warnOfNeighbours tells a new cluster that it is not the first in its bucket,
// since whoever started it may have expected the other's topics.
func (b *Bucket) warnOfNeighbours(ctx context.Context) {
	for object, err := range b.cfg.Store.List(ctx, "") {
		if other, _, _ := strings.Cut(object.Key, "/"); err == nil && other != b.cfg.ClusterID {
			b.cfg.Logger.Warn("this cluster is new to a bucket that holds other objects, which it neither reads nor changes; "+
				"if it should have been an existing cluster, check log.dirs and etcd.endpoints", "cluster", b.cfg.ClusterID, "found", other)
		}
		return
	}
}

// findManifests makes sure that the bucket holds every committed manifest. It
// stops at the first fault, and carries on from there at the next call.
func (b *Bucket) findManifests(ctx context.Context) error {
	keys, err := b.cfg.Committed(ctx)
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return b.found[key] })
	for batch := range slices.Chunk(keys, maxCalls) {
		faults := make([]error, len(batch))
		var gets sync.WaitGroup
		for i, key := range batch {
			gets.Go(func() {
				var data []byte
				if data, faults[i] = b.get(ctx, key); faults[i] == nil {
					b.stash.put(key, data)
				}
			})
		}
		gets.Wait()
		for i, key := range batch {
			if b.found[key] = faults[i] == nil; err == nil && errors.Is(faults[i], store.ErrNotFound) {
				faults[i] = b.explainAbsence(ctx, key)
			}
			err = cmp.Or(err, faults[i])
		}
		if err != nil {
			return err
		}
	}
	clear(b.found)
	return nil
}

// explainAbsence tells a bucket that never had a committed manifest from one that
// has moved on from it.
func (b *Bucket) explainAbsence(ctx context.Context, key string) error {
	// Another broker may have replaced and deleted it meanwhile.
	if current, err := b.cfg.Committed(ctx); err != nil || !slices.Contains(current, key) {
		return err
	}
	dir, name := path.Split(key)
	keys, err := b.list(ctx, dir)
	if err != nil {
		return err
	}
	committed, _ := manifest.ParseName(name)
	if err := judgeSequence(dir, committed.Sequence, b.highestSequence(keys)); err != nil {
		return err
	}
	return fmt.Errorf("%w: it lacks %s, which this cluster has committed, so nothing is written to it. "+
		"Set remote.storage.url to the bucket that holds this cluster's records, or finish copying them to this one",
		ErrWrongBucket, key)
}

// highestSequence returns the highest of the manifests among keys, or 0.
func (b *Bucket) highestSequence(keys []string) (highest int64) {
	for _, key := range keys {
		origin, _ := manifest.ParseName(path.Base(key))
		highest = max(highest, b.sequenceOf(origin))
	}
	return highest
}

// judgeSequence holds a partition's highest manifest against the committed one.
// The next may merely be uncommitted; one beyond that was built on a commit.
func judgeSequence(dir string, committed, highest int64) error {
	if highest > committed+1 {
		return fmt.Errorf("%w: it names manifest %d in %s, and the bucket has manifest %d", ErrRolledBack, committed, dir, highest)
	}
	return nil
}
