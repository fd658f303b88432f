package cli

import (
	"fmt"
	"strconv"
)

// compaction is when a topic is compacted. Its times are in milliseconds, or unlimited.
type compaction struct {
	dirtyRatio                   float64
	minLag, maxLag, tombstoneAge int64
}

func (s settings) compaction() *compaction {
	ratio, _ := strconv.ParseFloat(s.text(keyDirtyRatio), 64)
	return &compaction{ratio, s.bound(keyMinLag), s.bound(keyMaxLag), s.bound(keyTombstoneAge)}
}

func (c *compaction) explain(tiered bool) table {
	when := fmt.Sprintf("Closed segments keep the latest record of each key, once more than %.4g%% of them is new", 100*c.dirtyRatio)
	if c.maxLag != unlimited {
		when += " or after " + formatDuration(c.maxLag)
	}
	if when += "."; c.minLag > 0 {
		when += " Every record stays for " + formatDuration(c.minLag) + "."
	}
	if tiered {
		when += " That happens in the bucket, and what it has compacted leaves the disk."
	}
	tombstones := "A record with no value deletes its key, and stays"
	switch c.tombstoneAge {
	case unlimited:
		tombstones += " forever."
	case 0:
		tombstones += " until every replica has compacted it."
	default:
		tombstones += " for at least " + formatDuration(c.tombstoneAge) + "."
	}
	return table{{"Compaction:", when}, {"Keys:", "Every record needs one. " + tombstones}}
}
