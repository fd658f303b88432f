// DescribeLogDirs, versions 0 to 5.

package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/replica"
)

// describeLogDirs gives the size of each partition on disk. As in Kafka, that
// leaves out what is only in the bucket.
func (c *call) describeLogDirs(_ context.Context, req *kmsg.DescribeLogDirsRequest, resp *kmsg.DescribeLogDirsResponse) {
	if c.denies(acl.Describe, acl.Cluster, &resp.ErrorCode) || !c.hold(describedBytes*c.replicas.Count()) {
		return
	}
	wanted := make(map[topicPartition]bool)
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			wanted[topicPartition{t.Topic, index}] = true
		}
	}
	reports := slices.DeleteFunc(c.replicas.Reports(), func(r replica.Report) bool {
		return req.Topics != nil && !wanted[topicPartition{r.Topic, r.Index}]
	})
	slices.SortFunc(reports, func(a, b replica.Report) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	for _, disk := range c.replicas.Disks() {
		resp.Dirs = append(resp.Dirs, kmsg.DescribeLogDirsResponseDir{
			Dir: disk.Path, TotalBytes: disk.Total, UsableBytes: disk.Free, Topics: topicsIn(disk.Path, reports),
		})
	}
}

// topicsIn groups the reports of one log dir, which are in order of topic.
func topicsIn(dir string, reports []replica.Report) []kmsg.DescribeLogDirsResponseDirTopic {
	var topics []kmsg.DescribeLogDirsResponseDirTopic
	for _, r := range reports {
		if r.Dir != dir {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != r.Topic {
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: r.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: r.Index, Size: r.Local.Bytes})
	}
	return topics
}
