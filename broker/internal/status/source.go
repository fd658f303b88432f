package status

import (
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/tier"
)

// Source is the parts of a running broker that a Report is made from.
type Source struct {
	NodeID    int32
	BucketURL string
	Archive   tier.Archive
	Replicas  *replica.Manager
}

// Report describes the named topics, or all if there are none. It asks nothing
// of the bucket or etcd, so it works while they do not.
func (s Source) Report(topics []string) Report {
	report := Report{Broker: s.NodeID, Time: time.Now(), Bucket: Bucket{URL: s.BucketURL}, Disks: []Disk{}, Partitions: []Partition{}}
	if err := s.Archive.Err(); err != nil {
		report.Bucket.Error = err.Error()
	}
	for _, d := range s.Replicas.Disks() {
		report.Disks = append(report.Disks, Disk{Path: d.Path, TotalBytes: d.Total, FreeBytes: d.Free, Full: d.Full})
	}
	wanted := slices.Sorted(slices.Values(topics))
	for _, r := range s.Replicas.Reports() {
		if _, named := slices.BinarySearch(wanted, r.Topic); named || len(wanted) == 0 {
			report.Partitions = append(report.Partitions, describe(r))
		}
	}
	return report
}

func describe(r replica.Report) Partition {
	p := Partition{
		Topic: r.Topic, Index: r.Index, Leader: r.Leader, Tiered: r.Tiered,
		LogStart: r.Start, HighWatermark: r.HighWatermark,
		Local:   Extent{Start: r.LocalStart, End: r.End, Segments: r.Local.Segments, Bytes: r.Local.Bytes},
		Remote:  Extent{Start: r.Start, End: max(r.Start, r.TieredEnd), Segments: r.Remote.Segments, Bytes: r.Remote.Bytes},
		Pending: Backlog{Segments: r.Pending.Segments, Bytes: r.Pending.Bytes, Since: r.PendingSince},
	}
	if r.Err != nil {
		p.LastError = Fault{Message: r.Err.Error(), Time: r.ErrAt}
	}
	return p
}
