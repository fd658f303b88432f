package forecast

import (
	"cmp"
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/retention"
)

// Topic is the forecast of all the brokers that have a topic.
type Topic struct {
	Name string `json:"topic"`
	// Time and Settings are those of the first broker that answered.
	Time       time.Time   `json:"time"`
	Settings   []Setting   `json:"settings"`
	Stricter   bool        `json:"stricter"`
	Discards   bool        `json:"discards"`
	Brokers    []Broker    `json:"brokers"`
	Partitions []Partition `json:"partitions"`
}

// Partition is the forecast of all of a partition's replicas.
type Partition struct {
	Index int32 `json:"partition"`
	// Leader is -1 if none answered, or its log is offline. What the partition
	// uploads and deletes is then unknown.
	Leader int32   `json:"leader"`
	Steps  []Step  `json:"steps"`
	Losses []Step  `json:"losses"`
	Faults []Fault `json:"errors,omitzero"`
}

// Fault is a Replica's Error.
type Fault struct {
	Broker  int32  `json:"broker"`
	Message string `json:"message"`
}

// Merge puts together the reports on a topic with so many partitions.
func Merge(name string, partitions int, reports []Report) Topic {
	t := Topic{Name: name}
	replicas := make([][]hosted, partitions)
	for _, report := range reports {
		if t.Settings == nil {
			t.Time, t.Settings = report.Time, report.Settings
		}
		for _, own := range report.Settings {
			if !slices.ContainsFunc(t.Settings, func(s Setting) bool { return s.Name == own.Name && s.Value == own.Value }) {
				report.Broker.Settings = append(report.Broker.Settings, own)
			}
		}
		t.Brokers = append(t.Brokers, report.Broker)
		t.Stricter, t.Discards = t.Stricter || report.Stricter, t.Discards || report.Discards
		for _, r := range report.Replicas {
			if r.Partition >= 0 && int(r.Partition) < partitions { // Some may have been added since.
				replicas[r.Partition] = append(replicas[r.Partition], hosted{r, report.Broker.ID})
			}
		}
	}
	for index := range replicas {
		t.Partitions = append(t.Partitions, mergeReplicas(int32(index), replicas[index]))
	}
	return t
}

type hosted struct {
	Replica
	broker int32
}

// actions are in the order of a segment's life.
var actions = []retention.Action{retention.Roll, retention.Upload, retention.Evict, retention.Compact, retention.Delete}

func mergeReplicas(index int32, replicas []hosted) Partition {
	p := Partition{Index: index, Leader: meta.NoBroker, Steps: []Step{}, Losses: []Step{}}
	var epoch int32
	for _, r := range replicas {
		if epoch = max(epoch, r.Epoch); r.Error != "" {
			p.Faults = append(p.Faults, Fault{r.broker, r.Error})
		}
	}
	// One that leads in an earlier epoch has yet to hear that it does not.
	for _, r := range replicas {
		if r.Leader && r.Epoch == epoch && !r.Offline {
			p.Leader, p.Steps, p.Losses = r.broker, append(p.Steps, r.Steps...), append(p.Losses, r.Losses...)
		}
	}
	for _, r := range replicas {
		if !r.Leader {
			p.Steps, p.Losses = follow(p.Steps, r.Steps), follow(p.Losses, r.Losses)
		}
	}
	slices.SortStableFunc(p.Steps, func(a, b Step) int { return CompareActions(a.Action, b.Action) })
	return p
}

// CompareActions orders actions as they come in a segment's life.
func CompareActions(a, b retention.Action) int {
	return cmp.Compare(slices.Index(actions, a), slices.Index(actions, b))
}

// follow adds a follower's steps. Its only deletion is of what it lacks on disk when
// tiering is turned off, and the replica that lacks most decides what all delete.
func follow(steps, own []Step) []Step {
	for _, s := range own {
		switch {
		case !s.deletes():
			steps = append(steps, s)
		case s.End > deleted(steps).End:
			within := func(o Step) bool { return o.Action == retention.Delete && o.End <= s.End }
			steps = append(slices.DeleteFunc(steps, within), s)
		}
	}
	return steps
}
