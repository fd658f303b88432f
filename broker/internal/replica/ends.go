package replica

import (
	"context"
	"maps"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// Ends returns the high watermarks of any partitions of the cluster. It leaves out
// those whose leader has not told it by the time that ctx ends.
func (m *Manager) Ends(ctx context.Context, partitions map[meta.PartitionID]bool) map[meta.PartitionID]int64 {
	im := m.Image()
	here := func(p *Partition) (int64, bool) {
		hit, err := p.ListOffset(ctx, Latest, anyEpoch)
		return hit.Offset, err == nil
	}
	return askLeaders(m, im, partitions, here, func(leader *meta.Broker, ids []meta.PartitionID) map[meta.PartitionID]int64 {
		return m.askEnds(ctx, im, leader, ids)
	})
}

// askLeaders gathers the ends that here finds of this broker's partitions, and there of
// each other leader's.
func askLeaders[End int64 | meta.LogEnd](m *Manager, im *meta.Image, partitions map[meta.PartitionID]bool,
	here func(*Partition) (End, bool), there func(*meta.Broker, []meta.PartitionID) map[meta.PartitionID]End,
) map[meta.PartitionID]End {
	ends := map[meta.PartitionID]End{}
	elsewhere := map[*meta.Broker][]meta.PartitionID{}
	for id := range partitions {
		switch state := im.TopicByID(id.Topic).Partition(id.Index); {
		case state == nil || im.Broker(state.Leader.ID) == nil:
		case state.Leader.ID != m.cfg.Settings.NodeID:
			leader := im.Broker(state.Leader.ID)
			elsewhere[leader] = append(elsewhere[leader], id)
		default:
			if p, err := m.PartitionByID(id.Topic, id.Index); err == nil {
				if end, ok := here(p); ok {
					ends[id] = end
				}
			}
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for leader, ids := range elsewhere {
		asking.Go(func() {
			told := there(leader, ids)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(ends, told)
		})
	}
	asking.Wait()
	return ends
}

func (m *Manager) askEnds(ctx context.Context, im *meta.Image, leader *meta.Broker, ids []meta.PartitionID) map[meta.PartitionID]int64 {
	byTopic := map[meta.TopicID][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, id := range ids {
		byTopic[id.Topic] = append(byTopic[id.Topic], kmsg.ListOffsetsRequestTopicPartition{Partition: id.Index, Timestamp: Latest})
	}
	req := &kmsg.ListOffsetsRequest{Version: 1, ReplicaID: meta.NoBroker}
	for id, partitions := range byTopic {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: im.TopicByID(id).Name, Partitions: partitions})
	}
	conn, err := m.peers.Dial(ctx, leader)
	if err != nil {
		return nil
	}
	defer conn.Close()
	var resp kmsg.ListOffsetsResponse
	if conn.Do(ctx, req, &resp) != nil {
		return nil
	}
	ends := map[meta.PartitionID]int64{}
	for _, told := range resp.Topics {
		for _, p := range told.Partitions {
			if t := im.Topic(told.Topic); t != nil && p.ErrorCode == 0 {
				ends[meta.PartitionID{Topic: t.ID, Index: p.Partition}] = p.Offset
			}
		}
	}
	return ends
}
