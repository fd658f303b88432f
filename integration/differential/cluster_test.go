package differential

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// playCluster asks about the brokers and what they hold.
func (h *history) playCluster() {
	h.subjects = append(slices.Clone(standingTopics), offsetsTopic)
	h.play(700, h.metadata, h.metadata, h.metadata, h.describeTopicPartitions, h.apiVersions, h.describeCluster, h.findCoordinator)
	h.subjects = standingTopics
	h.play(200, h.describeLogDirs, h.alterReplicaLogDirs)
	h.play(14, h.metadataThatCreates)
}

func (h *history) apiVersions() {
	word := func() string { return mostly(h, "firn-test.1", "", "-dash", "two words", "naïve") }
	h.send(h.anyBroker(), &kmsg.ApiVersionsRequest{Version: h.version(kmsg.ApiVersions), ClientSoftwareName: word(), ClientSoftwareVersion: word()})
}

func (h *history) describeCluster() {
	h.send(h.anyBroker(), &kmsg.DescribeClusterRequest{
		Version: h.version(kmsg.DescribeCluster), EndpointType: pick[int8](h, 1, 1, 1, 2, 0, 3),
		IncludeClusterAuthorizedOperations: h.oneIn(2), IncludeFencedBrokers: h.oneIn(2),
	})
}

// The first versions of Metadata with each feature.
const (
	metadataCreationFlag = 4
	metadataNullNames    = 10
)

func (h *history) metadata() {
	req := &kmsg.MetadataRequest{
		Version: h.version(kmsg.Metadata), AllowAutoTopicCreation: h.oneIn(2),
		IncludeClusterAuthorizedOperations: h.oneIn(2), IncludeTopicAuthorizedOperations: h.oneIn(2),
	}
	creates := req.AllowAutoTopicCreation || req.Version < metadataCreationFlag
	byID := req.Version >= metadataNullNames && h.oneIn(3)
	req.Topics = some(h, func() kmsg.MetadataRequestTopic {
		t := h.anyTopic()
		for creates && t.partitions == nil && !slices.Contains(illegalNames, t.name) {
			t = h.anyTopic()
		}
		if byID {
			return kmsg.MetadataRequestTopic{TopicID: t.id, Topic: mostly(h, nil, &t.name, new(""))}
		}
		return kmsg.MetadataRequestTopic{Topic: &t.name}
	})
	if req.Version > 0 {
		req.Topics = orNull(h, req.Topics)
	}
	h.send(h.anyBroker(), req)
}

func (h *history) metadataThatCreates() {
	req := &kmsg.MetadataRequest{Version: h.version(kmsg.Metadata), AllowAutoTopicCreation: true}
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: new(h.fresh(placedFreely + "-auto"))}}
	h.provoke(creatingMetadata)
	h.send(h.anyBroker(), req)
	h.awaitCreation(req.Topics)
	h.send(h.anyBroker(), req)
}

func (h *history) awaitCreation(one []kmsg.MetadataRequestTopic) {
	h.await("the topic is created", func(s *side) error {
		resp, err := query[*kmsg.MetadataResponse](s, 1, &kmsg.MetadataRequest{Version: 12, Topics: one})
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	})
	h.settleMetadata()
}

func (h *history) describeTopicPartitions() {
	req := &kmsg.DescribeTopicPartitionsRequest{
		Version: h.version(kmsg.DescribeTopicPartitions), ResponsePartitionLimit: pick[int32](h, 2000, 2000, 1, 2, 3, 4, 0, -1, math.MaxInt32),
		Topics: some(h, func() kmsg.DescribeTopicPartitionsRequestTopic {
			return kmsg.DescribeTopicPartitionsRequestTopic{Topic: cmp.Or(h.anyTopicName(), "absent")}
		}),
	}
	if h.oneIn(3) {
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: cmp.Or(h.anyTopicName(), "absent"), Partition: mostly(h, h.Int32N(4), -1, 1000)}
		if len(req.Topics) > 0 && !h.oneIn(4) {
			req.Cursor.Topic = pick(h, req.Topics...).Topic
		}
	}
	h.send(h.anyBroker(), req)
}

func (h *history) describeLogDirs() {
	all, broker := h.selections()
	req := &kmsg.DescribeLogDirsRequest{Version: h.version(kmsg.DescribeLogDirs), Topics: []kmsg.DescribeLogDirsRequestTopic{}}
	for _, s := range all {
		req.Topics = append(req.Topics, kmsg.DescribeLogDirsRequestTopic{Topic: s.name, Partitions: s.indexes()})
	}
	req.Topics = orNull(h, req.Topics)
	h.send(broker, req)
}

func (h *history) alterReplicaLogDirs() {
	all, broker := h.selections()
	dir := kmsg.AlterReplicaLogDirsRequestDir{Dir: mostly(h, logDirOf(broker), "", "relative", fmt.Sprint("/absent/", broker))}
	for _, s := range all {
		dir.Topics = append(dir.Topics, kmsg.AlterReplicaLogDirsRequestDirTopic{Topic: s.name, Partitions: s.indexes()})
	}
	h.send(broker, &kmsg.AlterReplicaLogDirsRequest{Version: h.version(kmsg.AlterReplicaLogDirs), Dirs: []kmsg.AlterReplicaLogDirsRequestDir{dir}})
}
