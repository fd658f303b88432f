package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/firn/firn/broker/internal/status"
)

// groupsPlaced is how many groups a topic's page places on its partitions.
const groupsPlaced = 6

// usage is the room that some partitions take, counting one replica of each.
type usage struct {
	LocalBytes  int64 `json:"local_bytes"`
	RemoteBytes int64 `json:"remote_bytes"`
	// PendingBytes await upload, and the oldest of them has for UploadLagSeconds.
	PendingBytes     int64 `json:"pending_bytes"`
	UploadLagSeconds int64 `json:"upload_lag_seconds"`
	// ExposedBytes are committed and not in the bucket, the oldest for ExposureSeconds.
	ExposedBytes    int64 `json:"exposed_bytes"`
	ExposureSeconds int64 `json:"exposure_seconds"`
}

func usageOf(partitions []status.PartitionState) (u usage) {
	for _, p := range partitions {
		l := p.Log
		if l == nil {
			continue
		}
		u.LocalBytes, u.RemoteBytes = u.LocalBytes+l.Local.Bytes, u.RemoteBytes+l.Remote.Bytes
		u.PendingBytes, u.UploadLagSeconds = u.PendingBytes+l.Upload.Bytes, max(u.UploadLagSeconds, l.Upload.LagSeconds)
		if e := l.Exposure; e != nil {
			u.ExposedBytes, u.ExposureSeconds = u.ExposedBytes+e.Bytes, max(u.ExposureSeconds, e.AgeSeconds)
		}
	}
	return u
}

type topic struct {
	Name           string `json:"topic"`
	PartitionCount int    `json:"partition_count"`
	Troubled       int    `json:"troubled_partitions"`
	// Factor is the least of its partitions'.
	Factor int `json:"replication_factor"`
	usage
	GroupCount int `json:"group_count"`
	// Retention is nil while this broker has yet to hear of the topic.
	Retention *retention `json:"retention"`

	partitions []status.PartitionState // by index
	readers    []reader
}

// A reader is a group that has committed offsets in a topic.
type reader struct {
	Key string `json:"key"`
	ID  string `json:"group"`
	Lag *int64 `json:"lag"` // in that topic

	committed map[status.PartitionID]int64
}

func topicsOf(partitions []status.PartitionState, retentions map[string]*retention) (topics []*topic) {
	for len(partitions) > 0 {
		name := partitions[0].Topic
		n := slices.IndexFunc(partitions, func(p status.PartitionState) bool { return p.Topic != name })
		if n < 0 {
			n = len(partitions)
		}
		own := partitions[:n]
		t := &topic{Name: name, PartitionCount: n, Factor: len(own[0].Replicas), usage: usageOf(own), Retention: retentions[name], partitions: own}
		for _, p := range own {
			t.Factor = min(t.Factor, status.Placement{Replicas: p.Replicas, Move: p.Move}.Factor())
			if p.Troubled() {
				t.Troubled++
			}
		}
		topics, partitions = append(topics, t), partitions[n:]
	}
	return topics
}

// partition returns nil if the topic has none of that index. A nil topic has none.
func (t *topic) partition(index int32) *status.PartitionState {
	if t == nil || index < 0 || int(index) >= len(t.partitions) {
		return nil
	}
	return &t.partitions[index]
}

type topicsView struct {
	origin
	Topics paged[*topic] `json:"topics"`
}

func (s *snapshot) viewTopics(q query) (topicsView, *refusal) {
	return topicsView{s.origin, pageOf(q, mainPage, s.topics, func(t *topic) bool { return q.finds(t.Name) && (!q.Problems || t.Troubled > 0) })}, nil
}

type topicView struct {
	origin
	*topic
	// Groups are those that the partitions have positions of: the furthest behind.
	Groups     []reader         `json:"groups"`
	GroupGaps  []string         `json:"group_gaps"`
	Partitions paged[partition] `json:"partitions"`
}

type partition struct {
	status.PartitionState
	Positions []position `json:"positions"`
}

// A position is a group's committed offset in a partition.
type position struct {
	Key       string `json:"key"`
	Committed int64  `json:"committed"`
	Lag       *int64 `json:"lag"`
	// Label stands for the group on the page.
	Label string `json:"-"`
}

// label names the nth of a topic's groups on its page.
func label(n int) string { return string(rune('A' + n)) }

func (s *snapshot) viewTopic(q query) (topicView, *refusal) {
	t := s.topic(q.name)
	if t == nil {
		return topicView{}, notFound("there is no topic %q", q.name)
	}
	readers := slices.DeleteFunc(append([]reader{}, t.readers...), func(r reader) bool { return q.Group != "" && r.Key != q.Group })
	slices.SortFunc(readers, func(a, b reader) int {
		return cmp.Or(cmp.Compare(*cmp.Or(b.Lag, new(int64)), *cmp.Or(a.Lag, new(int64))), strings.Compare(a.ID, b.ID))
	})
	// They are chosen by lag but labelled by name, so that a reload moves no label.
	readers = readers[:min(len(readers), groupsPlaced)]
	slices.SortFunc(readers, func(a, b reader) int { return strings.Compare(a.ID, b.ID) })

	states := pageOf(q, mainPage, t.partitions, func(p status.PartitionState) bool { return !q.Problems || p.Troubled() })
	shown := paged[partition]{[]partition{}, states.Page, states.Pages, states.Total, mainPage, q}
	for _, state := range states.Items {
		p := partition{state, []position{}}
		for n, r := range readers {
			if offset, ok := r.committed[status.PartitionID{Topic: p.Topic, Index: p.Index}]; ok {
				p.Positions = append(p.Positions, position{r.Key, offset, lagOf(p.Log, offset), label(n)})
			}
		}
		shown.Items = append(shown.Items, p)
	}
	return topicView{s.origin, t, readers, s.groupGaps, shown}, nil
}
