package web

import (
	"cmp"
	"time"

	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/tier"
)

// Every reason has a series from the start, so that a rule can tell 0 from no data.
var (
	readReasons   = []string{"missing", "damaged", "stalled", "throttled", "denied", "unreachable", "error"}
	uploadReasons = append([]string{"wrong_bucket", "etcd", "open_transaction", "rate_limit", "backlog"}, readReasons...)
)

// faults says why segments do not reach the bucket, or objects come back from it.
func (m scrape) faults(r status.Report, f tier.Faults) {
	for _, reason := range readReasons {
		m.gauge("cold_objects_unreadable", "Objects in the bucket that could not be read in the last minute, and have not been since.",
			float64(f.Unreadable[reason]), labels{"reason": reason})
	}
	waits := uploadWaits(r, f)
	for _, reason := range uploadReasons {
		m.gauge("upload_waiting_seconds", "Age of the oldest closed segment that awaits upload for this reason.",
			waits[reason].Seconds(), labels{"reason": reason})
	}
}

// uploadWaits gives one reason to all that no transaction holds back. They share
// the store and the upload slots, so most of them wait without a fault of their own.
func uploadWaits(r status.Report, f tier.Faults) map[string]time.Duration {
	shared := cmp.Or(f.Upload, "backlog")
	switch {
	case r.Cluster.EtcdError != "" && (f.Upload == "" || f.Upload == "error"):
		shared = "etcd"
	case f.Upload == "" && f.Limited:
		shared = "rate_limit"
	}
	waits := map[string]time.Duration{}
	for _, p := range r.Partitions {
		reason := shared
		if p.Blocker != nil {
			reason = "open_transaction"
		}
		waits[reason] = max(waits[reason], p.Pending.Lag(r.Time))
	}
	return waits
}
