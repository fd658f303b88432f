package cluster

import (
	"bytes"
	"fmt"
	"path"

	"github.com/firn/firn/integration/internal/harness"
)

// awaitShelves waits until check accepts each of a topic's partitions.
func (r *tieredRig) awaitShelves(topic, what string, check func(*harness.Shelf) error) (shelves map[int32]*harness.Shelf) {
	r.t.Helper()
	harness.Eventually(r.t, what, func() (err error) {
		if shelves, err = r.Shelves(topic); err != nil {
			return err
		}
		for _, s := range shelves {
			if err := check(s); err != nil {
				return fmt.Errorf("%s: %w", s.Dir, err)
			}
		}
		return nil
	})
	return shelves
}

// awaitSwept waits until the bucket holds just what a topic's manifests list.
func (r *tieredRig) awaitSwept(topic string) map[int32]*harness.Shelf {
	r.t.Helper()
	return r.awaitShelves(topic, "the bucket holds just what is listed", (*harness.Shelf).Tidy)
}

// expectBucketAgrees checks that each partition's committed segments run from
// offset 0 with no gap or overlap, and that no replica has other bytes for them.
func (r *tieredRig) expectBucketAgrees(topic string) {
	r.t.Helper()
	tiered := r.tieredEnds(topic)
	shelves := r.awaitShelves(topic, "the committed manifests are read", func(*harness.Shelf) error { return nil })
	for partition, p := range r.Partitions(topic) {
		s := shelves[int32(partition)]
		if s == nil {
			r.t.Fatalf("the bucket has nothing of partition %d of %s", partition, topic)
		}
		stored, end := r.storedBatches(s)
		if end < tiered[int32(partition)] {
			r.t.Fatalf("%s ends at %d, and its leader says %d", s.Dir, end, tiered[int32(partition)])
		}
		for _, id := range p.ISR {
			for _, own := range r.Broker(id).LocalLog(topic, int32(partition)).Batches {
				if own.FirstOffset < end && !bytes.Equal(own.Bytes, stored[own.FirstOffset]) {
					r.t.Fatalf("broker %d and %s differ at offset %d", id, s.Dir, own.FirstOffset)
				}
			}
		}
	}
}

// storedBatches returns a partition's batches by first offset, and their end.
func (r *tieredRig) storedBatches(s *harness.Shelf) (stored map[int64][]byte, end int64) {
	r.t.Helper()
	stored = map[int64][]byte{}
	for _, segment := range s.Segments {
		key := path.Join(s.Dir, segment.Name+".log")
		base := end
		batches, rest := harness.SplitBatches(r.Bucket.Get(key))
		for _, batch := range batches {
			if batch.FirstOffset != end {
				r.t.Fatalf("%s has offset %d where %d should come", key, batch.FirstOffset, end)
			}
			stored[end], end = batch.Bytes, batch.End()
		}
		if segment.Base != base || segment.End != end || len(rest) > 0 {
			r.t.Fatalf("%s holds offsets %d to %d and %d more bytes, and is listed as %+v", key, base, end, len(rest), segment)
		}
	}
	return stored, end
}
