package manifest

import "slices"

// maxGraces bounds a manifest's graces.
const maxGraces = 8

// Compaction is what has been done to a partition in the bucket. Its offsets are
// exclusive, and all of it is zero for a partition that was never compacted there.
//
// Invariant: Purged < each grace's End <= Tombstones <= Clean <= Gaps <= the tiered end.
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
	// Graces rise in both their fields.
	Graces []Grace `json:"graces,omitempty"`
	// Salt is that of the digests in the segments' key lists.
	Salt string `json:"salt,omitempty"`
}

// Grace is the time that consumers get to read the tombstones below End. It begins
// once no replica can serve a record that they delete.
type Grace struct {
	End     int64 `json:"end"`
	Horizon int64 `json:"horizon"` // when it ends, in milliseconds
}

// IsZero reports whether the partition was never compacted in the bucket.
func (c Compaction) IsZero() bool {
	return c.Gaps == 0 && c.Clean == 0 && c.Tombstones == 0 && c.Purged == 0 && len(c.Graces) == 0 && c.Salt == ""
}

// Graced returns the offset below which every tombstone's grace has begun.
func (c Compaction) Graced() int64 {
	if n := len(c.Graces); n > 0 {
		return c.Graces[n-1].End
	}
	return c.Purged
}

// Expired returns the offset below which every tombstone's grace is over at now.
func (c Compaction) Expired(now int64) int64 {
	end := c.Purged
	for _, g := range c.Graces {
		if g.Horizon <= now {
			end = g.End
		}
	}
	return end
}

// WithGrace begins one beyond Graced. If that makes too many, the one that loses the
// least by it is left to end with the next.
func (c Compaction) WithGrace(g Grace) Compaction {
	c.Graces = slices.DeleteFunc(slices.Clone(c.Graces), func(earlier Grace) bool { return earlier.Horizon >= g.Horizon })
	if c.Graces = append(c.Graces, g); len(c.Graces) <= maxGraces {
		return c
	}
	span := func(i int) int64 { return c.Graces[i+1].Horizon - c.Graces[i-1].Horizon }
	shortest := 1 // The first is never put off, so that each comes to an end.
	for i := shortest; i < maxGraces; i++ {
		if span(i) < span(shortest) {
			shortest = i
		}
	}
	c.Graces = slices.Delete(c.Graces, shortest, shortest+1)
	return c
}

// WithPurged notes that no tombstone is left below offset.
func (c Compaction) WithPurged(offset int64) Compaction {
	c.Purged = max(c.Purged, offset)
	c.Graces = slices.DeleteFunc(slices.Clone(c.Graces), func(g Grace) bool { return g.End <= offset })
	return c
}
