package peer

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/protocol"
)

// fetchVersion names topics by id, and the follower by its process.
const fetchVersion = 16

// Position is what a follower asks of one partition.
type Position struct {
	Epoch      int32 // the leader epoch that it follows
	End        int64
	LastEpoch  int32
	LocalStart int64
	Compacted  int64
}

// Session is a follower's side of a fetch session: it turns positions into
// requests that name only what has changed. It is not safe for concurrent use.
type Session struct {
	// Base gives each request its limits and the follower's identity.
	Base           kmsg.FetchRequest
	PartitionBytes int32
	// Connection numbers the one that requests go out on. Reset when it changes.
	Connection int64

	positions map[meta.PartitionID]Position
	changed   []meta.PartitionID // set or removed since the last request
	id        int32
	epoch     int32 // 0 asks for a full fetch
	// served is the last partition that got records. A full fetch begins after it,
	// so that none starves if the leader keeps no session.
	served meta.PartitionID
}

// Set has the partition fetched from p on.
func (s *Session) Set(id meta.PartitionID, p Position) {
	if last, ok := s.positions[id]; ok && last == p {
		return
	}
	if s.positions == nil {
		s.positions = map[meta.PartitionID]Position{}
	}
	s.positions[id] = p
	s.changed = append(s.changed, id)
}

// Remove stops fetching the partition.
func (s *Session) Remove(id meta.PartitionID) {
	if _, ok := s.positions[id]; ok {
		delete(s.positions, id)
		s.changed = append(s.changed, id)
	}
}

// Empty reports whether there is nothing to fetch.
func (s *Session) Empty() bool { return len(s.positions) == 0 }

// Reset makes the next request a full one. Call it if the last may not have arrived.
func (s *Session) Reset() { s.epoch, s.changed = 0, s.changed[:0] }

// Next returns the next request. Follow it with Answered or Reset.
func (s *Session) Next() *kmsg.FetchRequest {
	req := s.Base
	req.Version, req.SessionID, req.SessionEpoch = fetchVersion, s.id, s.epoch
	if s.epoch == 0 {
		protocol.SetConnection(&req, s.Connection)
	}
	var tagged int
	var untold []meta.PartitionID // how far they are compacted, which can wait for the next request
	for _, id := range s.due() {
		p, wanted := s.positions[id]
		if !wanted {
			req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{TopicID: id.Topic, Partitions: []int32{id.Index}})
			continue
		}
		if n := len(req.Topics); n == 0 || req.Topics[n-1].TopicID != id.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{TopicID: id.Topic})
		}
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.PartitionMaxBytes = id.Index, s.PartitionBytes
		part.CurrentLeaderEpoch, part.FetchOffset, part.LastFetchedEpoch, part.LogStartOffset = p.Epoch, p.End, p.LastEpoch, p.LocalStart
		if p.Compacted > 0 {
			if tagged++; tagged <= protocol.MaxCompacted {
				protocol.SetCompacted(&part, p.Compacted)
			} else {
				untold = append(untold, id)
			}
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, part)
	}
	s.changed = append(s.changed[:0], untold...)
	return &req
}

// due returns the partitions that the next request names, each once.
func (s *Session) due() []meta.PartitionID {
	if s.epoch != 0 {
		slices.SortFunc(s.changed, compare)
		return slices.Compact(s.changed)
	}
	all := slices.SortedFunc(maps.Keys(s.positions), compare)
	at, found := slices.BinarySearchFunc(all, s.served, compare)
	if found {
		at++
	}
	return slices.Concat(all[at:], all[:at])
}

func compare(a, b meta.PartitionID) int {
	return cmp.Or(slices.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Index, b.Index))
}

// Answered takes in the response to the last request. A lost session is no error.
func (s *Session) Answered(resp *kmsg.FetchResponse) error {
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			if p := &t.Partitions[i]; len(p.RecordBatches) > 0 {
				s.served = meta.PartitionID{Topic: t.TopicID, Index: p.Partition}
			}
		}
	}
	if resp.ErrorCode == 0 && resp.SessionID != 0 {
		s.id, s.epoch = resp.SessionID, s.epoch%math.MaxInt32+1
		return nil
	}
	s.id = 0 // It may be another client's by now.
	s.Reset()
	if resp.ErrorCode == kerr.FetchSessionIDNotFound.Code || resp.ErrorCode == kerr.InvalidFetchSessionEpoch.Code {
		return nil
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}
