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
	im, ends := m.Image(), map[meta.PartitionID]int64{}
	elsewhere := map[*meta.Broker][]meta.PartitionID{}
	for id := range partitions {
		switch state := im.TopicByID(id.Topic).Partition(id.Index); {
		case state == nil || im.Broker(state.Leader.ID) == nil:
		case state.Leader.ID != m.cfg.Settings.NodeID:
			leader := im.Broker(state.Leader.ID)
			elsewhere[leader] = append(elsewhere[leader], id)
		default:
			if p, err := m.PartitionByID(id.Topic, id.Index); err == nil {
				if hit, err := p.ListOffset(ctx, Latest, anyEpoch); err == nil {
					ends[id] = hit.Offset
				}
			}
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for leader, ids := range elsewhere {
		asking.Go(func() {
			told := m.askEnds(ctx, im, leader, ids)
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
