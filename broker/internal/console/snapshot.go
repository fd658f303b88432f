package console

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/status"
)

// findings are what the brokers said.
type findings struct {
	self         int32
	survey       status.Survey
	coordinators []coordinator
	addresses    map[int32]string
	retention    map[string]*retention // by topic, as this broker resolves it
}

// A snapshot is the cluster at one moment. Requests share it, so a view only
// picks from it, and changes nothing.
type snapshot struct {
	origin   origin
	overview status.Overview
	topics   []*topic // by name
	groups   []*group // by id
	// groupGaps say why groups may be missing.
	groupGaps []string
	tiering   tiering
}

// origin heads every view.
type origin struct {
	Time     time.Time `json:"time"`
	ServedBy int32     `json:"served_by"`
	// Silent are the live brokers whose part is missing.
	Silent []int32 `json:"silent_brokers"`
}

func (f *findings) snapshot(now time.Time) *snapshot {
	partitions := f.survey.PartitionStates()
	s := &snapshot{
		origin:   origin{now.UTC(), f.self, append([]int32{}, slices.Sorted(maps.Keys(f.survey.Silent))...)},
		overview: f.survey.Overview(f.addresses),
		topics:   topicsOf(partitions, f.retention),
		tiering:  tieringOf(&f.survey, partitions),
	}
	s.addGroups(f.coordinators)
	return s
}

// topic returns nil if there is none of that name.
func (s *snapshot) topic(name string) *topic {
	if i, ok := slices.BinarySearchFunc(s.topics, name, func(t *topic, name string) int { return strings.Compare(t.Name, name) }); ok {
		return s.topics[i]
	}
	return nil
}

type clusterView struct {
	origin
	status.Overview
	Topics int `json:"topic_count"`
	Groups int `json:"group_count"`
	usage
}

func (s *snapshot) viewCluster(query) (clusterView, *refusal) {
	return clusterView{s.origin, s.overview, len(s.topics), len(s.groups), s.tiering.usage}, nil
}
