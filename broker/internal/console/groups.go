package console

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/firn/firn/broker/internal/status"
)

const offsetsTopic = "__consumer_offsets"

type group struct {
	Key          string `json:"key"`
	ID           string `json:"group"`
	Protocol     string `json:"protocol"`
	ProtocolType string `json:"protocol_type"`
	Assignor     string `json:"assignor"`
	State        string `json:"state"`
	Coordinator  int32  `json:"coordinator"`
	MemberCount  int    `json:"member_count"`
	// Lag is nil if nothing is committed, or the end of a partition is unknown.
	Lag    *int64   `json:"lag"`
	Topics []string `json:"topics"`

	members []member
	offsets []offset // by topic, then partition
}

type member struct {
	ID         string  `json:"member"`
	Instance   *string `json:"instance"`
	Client     string  `json:"client"`
	Host       string  `json:"host"`
	Partitions int     `json:"partition_count"`
}

// offset is a partition that is assigned to a member of a group, or has a commit.
type offset struct {
	Topic         string `json:"topic"`
	Index         int32  `json:"partition"`
	Committed     *int64 `json:"committed"`
	HighWatermark *int64 `json:"high_watermark"`
	Lag           *int64 `json:"lag"`
	// ReadsFrom is where the next record is, or will be: local, bucket or deleted.
	ReadsFrom string `json:"reads_from,omitzero"`
	Member    string `json:"member,omitzero"`
}

var plainID = regexp.MustCompile(`^\w[\w.-]{0,99}$`)

// keyOf names a group in a path. An id can be empty, a path itself, too long for a
// URL or not UTF-8, so all but the plain ones go by a hash, which no plain id is like.
func keyOf(id string) string {
	if plainID.MatchString(id) {
		return id
	}
	return fmt.Sprintf("~%.16x", sha256.Sum256([]byte(id)))
}

func lagOf(log *status.LogState, committed int64) *int64 {
	if log == nil {
		return nil
	}
	return new(max(0, log.HighWatermark-committed))
}

// totalLag is nil if none of the offsets is committed, or the lag of one that is is unknown.
func totalLag(offsets []offset) (sum *int64) {
	for _, o := range offsets {
		if o.Committed == nil {
			continue
		}
		if o.Lag == nil {
			return nil
		}
		sum = cmp.Or(sum, new(int64))
		*sum += *o.Lag
	}
	return sum
}

func (s *snapshot) addGroups(coordinators []coordinator) {
	s.groupGaps = []string{}
	seen := map[string]bool{} // Two brokers may list a group while it is handed over.
	for _, c := range coordinators {
		if c.err != nil {
			s.groupGaps = append(s.groupGaps, fmt.Sprintf("the groups of broker %d may be missing: %v", c.id, c.err))
		}
		for _, found := range c.groups {
			if !seen[found.Group] {
				seen[found.Group] = true
				s.addGroup(c.id, found)
			}
		}
	}
	slices.SortFunc(s.groups, func(a, b *group) int { return strings.Compare(a.ID, b.ID) })
	if t := s.topic(offsetsTopic); t != nil && slices.ContainsFunc(t.partitions, func(p status.PartitionState) bool { return p.Leader == nil }) {
		s.groupGaps = append(s.groupGaps, "groups may be missing, since a partition of "+offsetsTopic+" has no leader")
	}
}

func (s *snapshot) addGroup(coordinator int32, found *foundGroup) {
	g := &group{
		Key: keyOf(found.Group), ID: found.Group, Protocol: found.GroupType, ProtocolType: found.ProtocolType, Assignor: found.assignor,
		State: found.GroupState, Coordinator: coordinator, MemberCount: len(found.members), Topics: []string{}, members: found.members,
	}
	byTopic := map[string][]int32{}
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(found.committed)), maps.Keys(found.owners)) {
		if s.topic(id.Topic).partition(id.Index) != nil { // A classic group's leader can assign anything.
			byTopic[id.Topic] = append(byTopic[id.Topic], id.Index)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byTopic)) {
		t, first := s.topic(name), len(g.offsets)
		slices.Sort(byTopic[name])
		for _, index := range slices.Compact(byTopic[name]) {
			g.offsets = append(g.offsets, found.offsetIn(t.partition(index)))
		}
		g.Topics = append(g.Topics, name)
		t.readers = append(t.readers, reader{g.Key, g.ID, totalLag(g.offsets[first:]), found.committed})
		t.GroupCount++
	}
	g.Lag = totalLag(g.offsets)
	s.groups = append(s.groups, g)
}

func (g *foundGroup) offsetIn(p *status.PartitionState) offset {
	id := status.PartitionID{Topic: p.Topic, Index: p.Index}
	o := offset{Topic: p.Topic, Index: p.Index, Member: g.owners[id]}
	if p.Log != nil {
		o.HighWatermark = &p.Log.HighWatermark
	}
	committed, ok := g.committed[id]
	if !ok {
		return o
	}
	o.Committed, o.Lag = &committed, lagOf(p.Log, committed)
	switch {
	case p.Log == nil:
	case committed < p.Log.LogStart:
		o.ReadsFrom = "deleted"
	case committed < p.Log.Local.Start:
		o.ReadsFrom = "bucket"
	default:
		o.ReadsFrom = "local"
	}
	return o
}

type groupsView struct {
	origin
	GroupGaps []string      `json:"group_gaps"`
	Groups    paged[*group] `json:"groups"`
}

func (s *snapshot) viewGroups(q query) (groupsView, *refusal) {
	wanted := func(g *group) bool { return q.finds(g.ID) || slices.ContainsFunc(g.Topics, q.finds) }
	return groupsView{s.origin, s.groupGaps, pageOf(q, mainPage, s.groups, wanted)}, nil
}

type groupView struct {
	origin
	*group
	Partitions paged[offset] `json:"partitions"`
	Members    paged[member] `json:"members"`
}

func (s *snapshot) viewGroup(q query) (groupView, *refusal) {
	i := slices.IndexFunc(s.groups, func(g *group) bool { return g.Key == q.name })
	if i < 0 {
		return groupView{}, notFound("%s", strings.Join(append([]string{fmt.Sprintf("there is no group with the key %q", q.name)}, s.groupGaps...), "; "))
	}
	g := s.groups[i]
	offsets := pageOf(q, mainPage, g.offsets, func(o offset) bool { return q.finds(o.Topic) })
	return groupView{s.origin, g, offsets, pageOf(q, membersPage, g.members, every)}, nil
}
