package manifest

import "slices"

// maxGraces bounds a manifest's graces.
const maxGraces = 8

// Compaction is what has been done to a partition in the bucket. Its offsets are
// exclusive, and all of it is zero for a partition that was never compacted there.
//
// Invariant: Purged <= each grace's End <= Clean <= Gaps <= the tiered end.
type Compaction struct {
	// Below Gaps the bucket may lack records that a disk has. Replicas evict what they
	// hold there, and copy none of it.
	Gaps int64 `json:"gaps"`
	// Below Clean every key has been learned. No aborted record is left there, nor one
	// that a tombstone there deletes. One that a later value replaces may be.
	Clean int64 `json:"clean"`
	// Tombstones is one past the last tombstone or marker that has been learned.
	Tombstones int64 `json:"tombstones,omitempty"`
	// Below Purged no tombstone is left.
	Purged int64 `json:"purged,omitempty"`
	// Graces are those of the tombstones from Purged on, in order.
	Graces []Grace `json:"graces,omitempty"`
	// Salt is that of the digests in the segments' key lists.
	Salt string `json:"salt,omitempty"`
}

// Grace is the time that consumers get to read some tombstones. It begins once no
// replica can serve a record that they delete.
type Grace struct {
	End   int64 `json:"end"`
	Since int64 `json:"since"` // in milliseconds
}

// Graced returns the offset below which every tombstone's grace has begun.
func (c Compaction) Graced() int64 {
	if n := len(c.Graces); n > 0 {
		return c.Graces[n-1].End
	}
	return c.Purged
}

// WithGrace begins one. With too many, the shortest wait is added to: the tombstones
// of that grace go with those of the next.
func (c Compaction) WithGrace(g Grace) Compaction {
	c.Graces = append(slices.Clone(c.Graces), g)
	if len(c.Graces) <= maxGraces {
		return c
	}
	wait := func(i int) int64 { return c.Graces[i+1].Since - c.Graces[i].Since }
	closest := 1 // The first is never put off, so that it comes to an end.
	for i := closest; i < maxGraces; i++ {
		if wait(i) < wait(closest) {
			closest = i
		}
	}
	c.Graces = slices.Delete(c.Graces, closest, closest+1)
	return c
}

// Expired returns the offset below which every grace began no later than cutoff.
func (c Compaction) Expired(cutoff int64) int64 {
	end := c.Purged
	for _, g := range c.Graces {
		if g.Since > cutoff {
			break
		}
		end = g.End
	}
	return end
}

// WithPurged notes that no tombstone is left below offset.
func (c Compaction) WithPurged(offset int64) Compaction {
	c.Purged = max(c.Purged, offset)
	c.Graces = slices.DeleteFunc(slices.Clone(c.Graces), func(g Grace) bool { return g.End <= offset })
	return c
}

// IsZero reports whether the partition was never compacted in the bucket.
func (c Compaction) IsZero() bool {
	return c.Gaps == 0 && c.Clean == 0 && c.Tombstones == 0 && c.Purged == 0 && len(c.Graces) == 0 && c.Salt == ""
}
