package restore

import (
	"time"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// Report says what a restore has brought back, or would.
type Report struct {
	ClusterID  string `json:"cluster_id"`
	Generation int32  `json:"generation"`
	DryRun     bool   `json:"dry_run"`
	// Brokers held the replicas before. Kept are those whose disks may add to what is reported.
	Brokers []int32 `json:"brokers"`
	Kept    []int32 `json:"kept_disks"`

	Topics []Topic `json:"topics"` // by name, but for the internal ones
	// Deleted counts the topics whose objects the brokers will go on deleting.
	Deleted int    `json:"deleted_topics"`
	ACLs    int    `json:"acls"`
	Quotas  int    `json:"quotas"`
	Offsets Groups `json:"offsets"`
}

// Topic is a topic in a Report.
type Topic struct {
	Name       string       `json:"name"`
	ID         meta.TopicID `json:"id"`
	Partitions []Partition  `json:"partitions"`
}

// Partition is how far a partition comes back.
type Partition struct {
	Index int32 `json:"partition"`
	Start int64 `json:"start"`
	End   int64 `json:"end"` // exclusive; the next record lands here
	// Time is the largest timestamp of its records, or nil.
	Time  *time.Time    `json:"time"`
	Bytes int64         `json:"bytes"`
	Cut   []Transaction `json:"cut_transactions"`
	// Skipped says of each later manifest why it was not taken, and Damage what was allowed.
	Skipped []string `json:"skipped_manifests,omitempty"`
	Damage  string   `json:"damage,omitempty"`
}

// Transaction is one whose marker lay beyond its partition's End. So may some of its records.
type Transaction struct {
	ProducerID int64 `json:"producer_id"`
	First      int64 `json:"first_offset"`
	Committed  bool  `json:"committed"`
}

func (p *Plan) report(dryRun bool) *Report {
	r := &Report{
		ClusterID: p.Cluster.ID, Generation: p.Cluster.Generation, DryRun: dryRun,
		Brokers: append([]int32{}, p.Brokers...), Kept: append([]int32{}, p.Kept...), Topics: []Topic{},
		Deleted: len(p.Tombstones), ACLs: len(p.ACLs), Quotas: len(p.Quotas), Offsets: p.groups,
	}
	for _, l := range p.logs {
		if l.ID.Partition == 0 {
			r.Topics = append(r.Topics, Topic{Name: l.ID.Topic, ID: l.ID.TopicID})
		}
		if len(p.Kept) > 0 {
			l.Cut = nil // The disks have the rest.
		}
		t := &r.Topics[len(r.Topics)-1]
		t.Partitions = append(t.Partitions, reportPartition(l))
	}
	return r
}

func reportPartition(l tier.ArchivedLog) Partition {
	p := Partition{Index: l.ID.Partition, Start: l.Start, End: l.End, Cut: []Transaction{}}
	if l.End > l.Start {
		if p.Bytes = l.Pointer.Bytes; l.Newest >= 0 {
			p.Time = new(time.UnixMilli(min(l.Newest, lastMilli)).UTC())
		}
	}
	for _, t := range l.Cut {
		p.Cut = append(p.Cut, Transaction{ProducerID: t.ProducerID, First: t.First, Committed: !t.Aborted})
	}
	for _, err := range l.Skipped {
		p.Skipped = append(p.Skipped, err.Error())
	}
	if l.Damage != nil {
		p.Damage = l.Damage.Error()
	}
	return p
}

// lastMilli ends the year 9999. A producer may stamp a later time, and JSON cannot hold it.
const lastMilli = 253402300799999
