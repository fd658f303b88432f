package status

import (
	"math"
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/tier"
)

// Source is the parts of a running broker that a Report is made from.
type Source struct {
	Settings  *config.Broker
	BucketURL string
	Replicas  *replica.Manager
	Recorder  *Recorder
	Faults    func() tier.Faults
	// EtcdTrouble says why etcd cannot be used, without asking it.
	EtcdTrouble func() error
}

// Report describes the named topics, or all if there are none. It asks nothing
// of the bucket or etcd, so it works while they do not.
func (s Source) Report(topics []string) Report {
	report := Report{Broker: s.Settings.NodeID, Time: time.Now(), Bucket: Bucket{URL: s.BucketURL}, Disks: []Disk{}, Partitions: []Partition{}}
	faults := s.Faults()
	if err := faults.Bucket.Err; err != nil {
		report.Bucket.Error = err.Error()
	}
	for _, d := range s.Replicas.Disks() {
		report.Disks = append(report.Disks, Disk{Path: d.Path, TotalBytes: d.Total, FreeBytes: d.Free, Full: d.Full})
	}
	topics = slices.Sorted(slices.Values(topics))
	wanted := func(topic string) bool {
		_, named := slices.BinarySearch(topics, topic)
		return named || len(topics) == 0
	}
	report.Cluster, report.Activity = s.cluster(wanted), s.Recorder.Activity()
	obstacles := obstaclesOf(faults, s.Recorder.hung(), report.Cluster.EtcdError, report.Time)
	uploads, unreadable := byName(faults.Uploads), byName(faults.Unreadable)
	damage := byName(faults.Damage)
	for _, r := range s.Replicas.Reports() {
		if !wanted(r.Topic) {
			continue
		}
		p, id := describe(r), PartitionID{r.Topic, r.Index}
		if p.Due() != (Backlog{}) {
			p.Wait = obstacles.wait(p, uploads[id])
		}
		for _, f := range unreadable[id] {
			p.Unreadable = append(p.Unreadable, Unreadable{f.Reason, f.Err.Error()})
		}
		p.Damage = describeDamage(damage[id])
		report.Partitions = append(report.Partitions, p)
	}
	return report
}

func byName[V any](byID map[tier.ID]V) map[PartitionID]V {
	named := make(map[PartitionID]V, len(byID))
	for id, v := range byID {
		named[PartitionID{id.Topic, id.Partition}] = v
	}
	return named
}

func (s Source) cluster(wanted func(topic string) bool) Cluster {
	im := s.Replicas.Image()
	c := Cluster{ID: im.Cluster.ID, Revision: im.Revision, Controller: im.Controller, Throttle: s.throttle(im, meta.NoBroker)}
	c.Kept = keptOf(im)
	if err := s.EtcdTrouble(); err != nil {
		c.EtcdError = err.Error()
	}
	for _, b := range im.Brokers() {
		c.Brokers = append(c.Brokers, Broker{ID: b.ID, Rack: b.Rack, Live: b.Live, Stopping: b.Live && b.Stopping, Throttle: s.throttle(im, b.ID)})
	}
	defaults := s.Settings.At(im)
	for _, t := range im.Topics() {
		if wanted(t.Name) {
			minISR := defaults.Topic(t.Config).MinISR
			for index, p := range t.Partitions {
				placement := place(im, p)
				placement.Topic, placement.Index, placement.MinISR = t.Name, int32(index), p.MinISR(minISR)
				c.Partitions = append(c.Partitions, placement)
			}
		}
	}
	return c
}

// throttle returns the lower of the rates that are set for id itself, or 0.
func (s Source) throttle(im *meta.Image, id int32) int64 {
	leader, follower := s.Settings.With(config.Live{Own: im.BrokerConfig(id)}).Throttles()
	if rate := min(leader, follower); rate < math.MaxInt64 {
		return rate
	}
	return 0
}

func place(im *meta.Image, p *meta.Partition) Placement {
	out := Placement{Leader: meta.NoBroker, Replicas: p.Replicas, FormerFactor: len(p.Former)}
	if p.Move != nil {
		out.Move = &Move{From: p.Move.From, To: p.Move.To}
	}
	if !im.Live(p.Leader) {
		for _, m := range slices.Concat(p.ISR, p.Electable) {
			out.Candidates = append(out.Candidates, m.ID)
		}
		return out
	}
	out.Leader = p.Leader.ID
	for _, m := range p.ISR {
		if im.Live(m) {
			out.InSync = append(out.InSync, m.ID)
		}
	}
	return out
}

func describe(r replica.Report) Partition {
	p := Partition{
		Topic: r.Topic, Index: r.Index, Leader: r.Leader, Epoch: r.State.Epoch, Tiered: r.Tiered,
		LogStart: r.Start, Stable: r.Stable, HighWatermark: r.HighWatermark,
		Local:  Extent{Start: r.LocalStart, End: r.End, Segments: r.Local.Segments, Bytes: r.Local.Bytes},
		Remote: Extent{Start: r.Start, End: max(r.Start, r.TieredEnd), Segments: r.Remote.Segments, Bytes: r.Remote.Bytes},
	}
	if r.Leader {
		p.Pending = Backlog{Segments: r.Pending.Segments, Bytes: r.Pending.Bytes, Since: r.PendingSince}
		p.Blocker = (*Transaction)(r.Blocker)
	}
	if r.Leader && r.Tiered && !r.Offline {
		p.Exposure = new(Exposure(r.Exposure))
	}
	if c := r.Compact; c != nil {
		p.Compaction = &Compaction{
			End: c.End, DirtyBytes: c.Dirty.Bytes, InBucket: c.InBucket, Tiered: c.Tiered, Outdated: c.Outdated, Lingering: c.Lingering,
		}
	}
	for _, f := range r.Followers {
		p.Followers = append(p.Followers, Follower(f))
	}
	p.LastError = faultOf(r.Err, r.ErrAt)
	return p
}

func faultOf(err error, at time.Time) Fault {
	if err == nil {
		return Fault{}
	}
	return Fault{Message: err.Error(), Time: at}
}
