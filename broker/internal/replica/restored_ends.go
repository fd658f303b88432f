package replica

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// RestoredEnds returns where any partitions of the cluster ended when this generation
// began, however they have grown since. It leaves out those whose leader has not told it
// by the time that ctx ends.
func (m *Manager) RestoredEnds(ctx context.Context, partitions map[meta.PartitionID]bool) map[meta.PartitionID]meta.LogEnd {
	im := m.Image()
	before := im.Cluster.FirstEpoch() - 1
	here := func(p *Partition) (meta.LogEnd, bool) {
		end, err := p.EpochEnd(anyEpoch, before)
		return meta.LogEnd(end), err == nil && end.Offset >= 0
	}
	return askLeaders(m, im, partitions, here, func(leader *meta.Broker, ids []meta.PartitionID) map[meta.PartitionID]meta.LogEnd {
		return m.askEpochEnds(ctx, im, leader, ids, before)
	})
}

func (m *Manager) askEpochEnds(ctx context.Context, im *meta.Image, leader *meta.Broker, ids []meta.PartitionID, epoch int32) map[meta.PartitionID]meta.LogEnd {
	byTopic := map[meta.TopicID][]kmsg.OffsetForLeaderEpochRequestTopicPartition{}
	for _, id := range ids {
		byTopic[id.Topic] = append(byTopic[id.Topic], kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: id.Index, LeaderEpoch: epoch})
	}
	req := &kmsg.OffsetForLeaderEpochRequest{Version: 1}
	for id, partitions := range byTopic {
		req.Topics = append(req.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: im.TopicByID(id).Name, Partitions: partitions})
	}
	conn, err := m.peers.Dial(ctx, leader)
	if err != nil {
		return nil
	}
	defer conn.Close()
	var resp kmsg.OffsetForLeaderEpochResponse
	if conn.Do(ctx, req, &resp) != nil {
		return nil
	}
	ends := map[meta.PartitionID]meta.LogEnd{}
	for _, told := range resp.Topics {
		for _, p := range told.Partitions {
			if t := im.Topic(told.Topic); t != nil && p.ErrorCode == 0 && p.EndOffset >= 0 {
				ends[meta.PartitionID{Topic: t.ID, Index: p.Partition}] = meta.LogEnd{Epoch: p.LeaderEpoch, Offset: p.EndOffset}
			}
		}
	}
	return ends
}
