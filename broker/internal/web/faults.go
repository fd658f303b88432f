package web

import (
	"time"

	"github.com/firn/firn/broker/internal/status"
)

// Every reason has a series from the start, so that a rule can tell 0 from no data.
var (
	readReasons   = []string{"missing", "damaged", "stalled", "throttled", "denied", "unreachable", "error"}
	uploadReasons = append([]string{"wrong_bucket", "etcd", "open_transaction", "rate_limit", "backlog"}, readReasons...)
)

// faults says why segments do not reach the bucket, or objects come back from it.
func (m scrape) faults(r status.Report) {
	unreadable, waits := map[string]int{}, map[string]time.Duration{}
	damaged := 0
	for _, p := range r.Partitions {
		damaged += len(p.Damage)
		waits[p.Wait.Cause] = max(waits[p.Wait.Cause], p.Due().Lag(r.Time))
		for _, object := range p.Unreadable {
			unreadable[object.Cause]++
		}
	}
	m.gauge("bucket_objects_damaged", "Objects in the bucket that are missing or damaged, and not mended.", float64(damaged), nil)
	for _, reason := range readReasons {
		m.gauge("cold_objects_unreadable", "Objects in the bucket that could not be read in the last minute, and have not been since.",
			float64(unreadable[reason]), labels{"reason": reason})
	}
	for _, reason := range uploadReasons {
		m.gauge("upload_waiting_seconds", "Age of the oldest closed segment, or overdue record, that awaits upload for this reason.",
			waits[reason].Seconds(), labels{"reason": reason})
	}
}
