// Package forecast says, in plain values, what retention will do to a topic, or would
// under other settings. It defines the private Kafka request that asks a broker for
// that, and puts the brokers' answers together.
//
// The JSON names are a wire format: fields may be added, but not renamed.
package forecast

import (
	"time"

	"github.com/firn/firn/retention"
)

// Report is one broker's forecast for its replicas of a topic.
type Report struct {
	Broker Broker `json:"broker"`
	// Time is the broker's clock, which the times of the steps are measured against.
	Time     time.Time `json:"time"`
	Settings []Setting `json:"settings"`
	// Stricter is set if the changes could delete records that are kept without them.
	Stricter bool `json:"stricter"`
	// Discards is set if they give up the bucket. What is lost then depends on the followers too.
	Discards bool      `json:"discards"`
	Replicas []Replica `json:"replicas"`
}

// Broker is what bears on all of a broker's replicas.
type Broker struct {
	ID int32 `json:"id"`
	// Error says why it gave no Report.
	Error string `json:"error,omitzero"`
	// CheckMillis is how long after its time a step may be taken.
	CheckMillis int64 `json:"check_interval_ms,omitzero"`
	// ShortBytes is what it wants to free on its disks, ahead of the local limits.
	ShortBytes int64  `json:"disk_short_bytes,omitzero"`
	EtcdError  string `json:"etcd_error,omitzero"`
	// Settings are those of Topic.Settings that it has otherwise, by its own defaults.
	Settings []Setting `json:"other_settings,omitzero"`
}

// Setting is a topic setting that bears on retention.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Effective is the value that applies once the other settings have had their
	// say. It is empty if they leave this one without effect.
	Effective string `json:"effective"`
	Source    Origin `json:"source"`
	// From is the broker setting that it inherits, if any.
	From string `json:"from,omitzero"`
	// Was is the present value, if the changes alter it.
	Was *string `json:"was,omitzero"`
}

// Origin is where a setting's value comes from.
type Origin string

// The origins, from the one that wins.
const (
	FromTopic   Origin = "topic"
	FromBroker  Origin = "live_broker"
	FromCluster Origin = "live_cluster"
	FromStart   Origin = "broker_start" // its file, environment or flags
	FromDefault Origin = "default"
)

// Replica is the forecast for one replica.
type Replica struct {
	Partition int32 `json:"partition"`
	Epoch     int32 `json:"epoch"`
	Leader    bool  `json:"leader"`
	Offline   bool  `json:"offline,omitzero"`
	// Error says why it is offline, or why a step is held by the store or is inexact.
	Error string `json:"error,omitzero"`
	Steps []Step `json:"steps,omitzero"`
	// Losses are what the changes delete or compact at once, and nothing else would.
	Losses []Step `json:"losses,omitzero"`
}

// Step is a [retention.Step] on one broker.
type Step struct {
	Action retention.Action `json:"action"`
	Broker int32            `json:"broker"`
	Start  int64            `json:"start"`
	End    int64            `json:"end"` // exclusive
	Bytes  int64            `json:"bytes"`
	Newest time.Time        `json:"newest,omitzero"`
	Cause  string           `json:"cause"`
	Due    bool             `json:"due"`
	Hold   retention.Hold   `json:"hold,omitzero"`
	At     time.Time        `json:"at,omitzero"`
	Room   int64            `json:"after_bytes,omitzero"`
	// Inexact is set if the bucket could not say how these offsets divide into
	// segments. The first of them may be due already.
	Inexact bool `json:"inexact,omitzero"`
}

// The holds that a broker knows of, and a log does not.
const (
	HeldByEtcd    retention.Hold = "etcd"
	HeldNoCleaner retention.Hold = "cleaner_off"
)

// deletes reports whether s is a deletion that is due, held or not.
func (s Step) deletes() bool { return s.Action == retention.Delete && s.Due }

// compacts reports whether s is a compaction that is due, and not just for old tombstones.
func (s Step) compacts() bool {
	return s.Action == retention.Compact && s.Due && s.Hold != retention.HeldForReplica
}
