package retention

import (
	"slices"
	"time"

	"github.com/firn/firn/tier"
)

// minRollBytes is the least that is worth closing a segment early for.
const minRollBytes = 1 << 20

// shortage returns how many bytes a disk should free. Eviction begins at twice
// the reserve, so that it runs ahead of the refusal of appends.
func shortage(disk tier.Disk, evictPercent int) int64 {
	return max(disk.Total/100*int64(100-evictPercent), 2*min(disk.Reserved, disk.Total)) - disk.Free
}

// Shortage returns how many bytes a Scheduler would evict from a disk ahead of
// any policy, if it had that many uploaded segments.
func (c Config) Shortage(disk tier.Disk) int64 { return max(0, shortage(disk, c.EvictPercent)) }

// relieve plans to free bytes from the logs that share a disk, by evicting their
// oldest uploaded segments. If that is not enough and the disk is near its
// reserve, it rolls the large active segments of tiered logs, so that those can
// be uploaded and go next.
func relieve(disk tier.Disk, bytes int64, logs []tier.Layout, tiered []bool) []plan {
	type candidate struct {
		log int
		tier.Extent
		since time.Time
	}
	var candidates []candidate
	for i, log := range logs {
		var since time.Time // rises within a log, whose segments go in order
		for _, e := range log.Local {
			if e.End > log.Evictable || e.Bytes == 0 {
				break
			}
			if e.Written.After(since) {
				since = e.Written
			}
			candidates = append(candidates, candidate{i, e, since})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return a.since.Compare(b.since) })

	plans := make([]plan, len(logs))
	for _, c := range candidates {
		if bytes <= 0 {
			return plans
		}
		plans[c.log].evictBefore = c.End
		bytes -= c.Bytes
	}
	if bytes <= 0 || disk.Free >= 2*min(disk.Reserved, disk.Total) && !disk.Full {
		return plans
	}
	for i, log := range logs {
		if n := len(log.Local); n > 0 && tiered[i] {
			// A log whose uploads are behind gains nothing from another segment.
			active := log.Local[n-1]
			plans[i].roll = active.Bytes >= minRollBytes && active.Base <= max(log.Evictable, log.Start)
		}
	}
	return plans
}
